#include "engine/query/operators/operator.hpp"

#include <cmath>
#include <map>

#include <fmt/format.h>
#include <re2/re2.h>

#include "engine/invariant.hpp"
#include "engine/json/writer.hpp"
#include "engine/query/real.hpp"

namespace millrace::query {
namespace {

const auto& operators_by_name() {
  static const auto table = [] {
    std::map<std::string_view, const operator_def*> by_name;
    for (const auto part :
         {aggregate_operators(), arithmetic_operators(), date_operators(), logic_operators(),
          pattern_operators(), sequence_operators(), string_operators()})
      for (const auto& op : part) by_name.emplace(op.name, &op);
    return by_name;
  }();
  return table;
}

std::size_t clamped_position(double value) {
  if (value >= 0x1p63) return SIZE_MAX;
  return value > 0 ? static_cast<std::size_t>(value) : 0;
}

}  // namespace

item operands::number(std::size_t i) const {
  auto value = any(i);
  if (value && !value->is_number()) refuse(i, "a number", value);
  return value;
}

item operands::string(std::size_t i) const {
  static const json::value empty = "";
  auto value = any(i);
  if (!value) return item::borrow(empty);
  if (!value->is_string()) refuse(i, "a string", value);
  run.tick_over(*value);
  return value;
}

double operands::real(std::size_t i) const {
  const auto value = number(i);
  if (!value) refuse(i, "a number", value);
  return real_of(*value);
}

void operands::refuse(std::size_t i, std::string_view wanted, const item& got) const {
  const auto written = spelling((*this)[i]);
  auto reason = fmt::format("{} needs {}, but got {}", applied.op->name, wanted,
                            got ? excerpt(*got) : "nothing");
  if (!got)
    reason += fmt::format(R"(; supply a value with {{"$default": [{}, ...]}})", written);
  else if (got->is_null())
    reason += fmt::format(
        R"(; to treat null as missing, use {{"$if": [{{"$ne": [{0}, null]}}, {0}]}})", written);
  fail(errc::query_type, std::move(reason), (*this)[i].doc_path);
}

const operator_def* find_operator(std::string_view name) {
  const auto found = operators_by_name().find(name);
  return found == operators_by_name().end() ? nullptr : found->second;
}

const operator_def& builtin(std::string_view name) {
  const auto* op = find_operator(name);
  INVARIANT(op != nullptr);
  return *op;
}

std::vector<std::string> operator_names() {
  std::vector<std::string> names;
  for (const auto& entry : operators_by_name()) names.emplace_back(entry.first);
  return names;
}

expr make_call(const operator_def& op, std::vector<expr> args, std::string doc_path) {
  auto prepared = op.prepare != nullptr ? op.prepare(args) : std::any{};
  return make_node(call{&op, std::move(args), std::move(prepared)}, std::move(doc_path));
}

std::partial_ordering compare_items(const json::value& a, const json::value& b) {
  if (a.is_number() && b.is_number()) return compare_numbers(a, b);
  if (a.is_string() && b.is_string())
    return std::string_view{a.get_string()} <=> std::string_view{b.get_string()};
  return std::partial_ordering::unordered;
}

std::size_t code_points(std::string_view text) {
  return static_cast<std::size_t>(std::ranges::count_if(text, starts_code_point));
}

std::size_t json_number_length(std::string_view text) {
  static const RE2 grammar{R"(-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][-+]?\d+)?)"};
  re2::StringPiece rest{text};
  return RE2::Consume(&rest, grammar) ? text.size() - rest.size() : 0;
}

std::optional<std::string_view> literal_text(const node& what) {
  const auto* constant = what.as<literal>();
  if (constant == nullptr || !constant->value.is_string()) return std::nullopt;
  return constant->value.get_string();
}

positions selected_positions(const operands& args) {
  const double first = round_half_up(args.real(1));
  const double end = args.size() > 2 ? first + round_half_up(args.real(2)) : HUGE_VAL;
  if (!(first < end)) return {0, 0};
  return {clamped_position(first), clamped_position(end)};
}

}  // namespace millrace::query
