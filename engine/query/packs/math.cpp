#include "engine/query/packs/pack.hpp"

namespace millrace {
namespace {

double sign(double x) {
  return x > 0 ? 1 : x < 0 ? -1 : x;
}

// Not through a double, which would round a large integer.
json::value absolute(const operator_call& call) {
  exact_sum size;
  size.add(call[0], exact_value(call[0]) < 0 ? -1 : 1);
  return size.total();
}

}  // namespace

operator_registry math_pack() {
  const std::initializer_list<std::pair<const char*, double (*)(double)>> unary{
      {"$sign", sign},     {"$sqrt", ::sqrt}, {"$cbrt", ::cbrt}, {"$exp", ::exp},
      {"$expm1", ::expm1}, {"$log", ::log},   {"$log2", ::log2}, {"$log10", ::log10},
      {"$sin", ::sin},     {"$cos", ::cos},   {"$tan", ::tan},   {"$asin", ::asin},
      {"$acos", ::acos},   {"$atan", ::atan}, {"$sinh", ::sinh}, {"$cosh", ::cosh},
      {"$tanh", ::tanh}};
  const std::initializer_list<std::pair<const char*, double (*)(double, double)>> binary{
      {"$pow", ::pow}, {"$hypot", ::hypot}, {"$atan2", ::atan2}};

  operator_registry pack;
  pack.add_operator("$abs",
                    {.operands = {operand_kind::number}, .run = absolute, .pushable = true});
  for (const auto& [name, compute] : unary) pack.add_operator(name, query::formula(compute, true));
  for (const auto& [name, compute] : binary) pack.add_operator(name, query::formula(compute, true));
  return pack;
}

}  // namespace millrace
