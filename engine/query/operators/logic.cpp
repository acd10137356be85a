#include <algorithm>
#include <array>

#include "engine/query/operators/operator.hpp"

namespace millrace::query {
namespace {

using relation = bool (*)(const json::value&, const json::value&);

bool unequal(const json::value& a, const json::value& b) {
  return !json_equal(a, b);
}

template <bool (*Holds)(std::partial_ordering)>
bool ordered(const json::value& a, const json::value& b) {
  return Holds(compare_items(a, b));
}

// Whether some item of the left operand and some item of the right are in the relation.
bool some_pair(const operands& args, relation holds) {
  const auto related = [&](const item& left, const item& right) {
    if (!left || !right) return false;
    args.run.tick_over(*left);
    return holds(*left, *right);
  };
  if (args[0].count != cardinality::many) {
    const auto left = args.any(0);
    if (!left) return false;
    if (args[1].count != cardinality::many) return related(left, args.any(1));
    return !each(args[1], args.run, [&](const item& right) { return !related(left, right); });
  }
  std::optional<slot_value> rights;
  return !each(args[0], args.run, [&](const item& left) {
    if (!rights) rights = bound_value(args[1], args.run);
    return each_held(*rights, args.run, [&](const item& right) { return !related(left, right); });
  });
}

template <relation Holds>
item compare(const operands& args) {
  return item::boolean(some_pair(args, Holds));
}

template <bool Decisive>
item connect(const operands& args) {
  const bool decided = std::ranges::any_of(args.applied.args, [&](const expr& operand) {
    return truth(*operand, args.run) == Decisive;
  });
  return item::boolean(decided == Decisive);
}

template <bool (*Test)(const node&, frame&), bool Expected>
item test(const operands& args) {
  return item::boolean(Test(args[0], args.run) == Expected);
}

bool choose(const operands& args, sink out) {
  const std::size_t taken = truth(args[0], args.run) ? 1 : 2;
  return taken == args.size() || each(args[taken], args.run, out);
}

bool coalesce(const operands& args, sink out) {
  bool found = false;
  for (std::size_t i = 0; i < args.size() && !found; ++i) {
    const bool wants_more = each(args[i], args.run, [&](const item& next) {
      found = true;
      return out(next);
    });
    if (!wants_more) return false;
  }
  return true;
}

constexpr operator_def chooser(std::string_view name, arity takes,
                               bool (*stream)(const operands&, sink)) {
  return {.name = name,
          .takes = takes,
          .count = cardinality::optional,
          .stream = stream,
          .forwards = true};
}

constexpr auto logic_table = std::to_array<operator_def>({
    {.name = "$eq", .takes = {2}, .value = compare<json_equal>},
    {.name = "$ne", .takes = {2}, .value = compare<unequal>},
    {.name = "$lt", .takes = {2}, .value = compare<ordered<std::is_lt>>},
    {.name = "$le", .takes = {2}, .value = compare<ordered<std::is_lteq>>},
    {.name = "$gt", .takes = {2}, .value = compare<ordered<std::is_gt>>},
    {.name = "$ge", .takes = {2}, .value = compare<ordered<std::is_gteq>>},
    {.name = "$and", .takes = {1, any_number}, .value = connect<false>},
    {.name = "$or", .takes = {1, any_number}, .value = connect<true>},
    {.name = "$not", .takes = bare_operand, .value = test<truth, false>},
    {.name = "$boolean", .takes = bare_operand, .value = test<truth, true>},
    {.name = "$exists", .takes = bare_operand, .value = test<exists, true>},
    {.name = "$empty", .takes = bare_operand, .value = test<exists, false>},
    chooser("$if", {2, 3}, choose),
    chooser("$coalesce", {1, any_number}, coalesce),
    chooser("$default", {2}, coalesce),
});

}  // namespace

std::span<const operator_def> logic_operators() {
  return logic_table;
}

}  // namespace millrace::query
