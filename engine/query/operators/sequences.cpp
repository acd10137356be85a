#include <algorithm>
#include <array>
#include <ranges>

#include <boost/unordered/unordered_flat_set.hpp>
#include <fmt/format.h>

#include "engine/json/number.hpp"
#include "engine/json/pointer.hpp"
#include "engine/json/writer.hpp"
#include "engine/query/aggregate.hpp"
#include "engine/query/operators/operator.hpp"
#include "engine/query/order.hpp"
#include "engine/query/path.hpp"

namespace millrace::query {
namespace {

bool concatenate(const operands& args, sink out) {
  return std::ranges::all_of(args.applied.args,
                             [&](const expr& part) { return each(*part, args.run, out); });
}

bool each_at(const operands& args, positions window, sink out) {
  if (window.first >= window.end) return true;
  std::size_t position = 0;
  bool wants_more = true;
  each_of_first(args[0], window.end, args.run, [&](const item& next) {
    if (position++ >= window.first) wants_more = out(next);
    return wants_more && position < window.end;
  });
  return wants_more;
}

bool subsequence(const operands& args, sink out) {
  return each_at(args, selected_positions(args), out);
}

bool head(const operands& args, sink out) {
  return each_at(args, {0, 1}, out);
}

bool tail(const operands& args, sink out) {
  return each_at(args, {1, SIZE_MAX}, out);
}

bool distinct(const operands& args, sink out) {
  constexpr std::size_t bytes_per_entry = 96;
  boost::unordered_flat_set<std::string, std::hash<std::string>> seen;
  lease cost{args.run.memory()};
  std::string key;
  return each(args[0], args.run, [&](const item& next) {
    key.clear();
    append_group_key(key, next, args.run);
    if (!seen.insert(key).second) return true;
    cost.add(key.size() + bytes_per_entry);
    return out(next);
  });
}

bool each_of(const auto& items, frame& run, sink out) {
  return std::ranges::all_of(items, [&](const item& next) {
    run.tick();
    return out(next);
  });
}

bool reverse(const operands& args, sink out) {
  const auto items = collect(args[0], args.run);
  return each_of(items | std::views::reverse, args.run, out);
}

bool sort(const operands& args, sink out) {
  auto items = collect(args[0], args.run);
  for (const auto& next : items)
    if (!next->is_number() && !next->is_string())
      fail(errc::query_incomparable,
           fmt::format("$sort takes numbers or strings, but one value is {}; filter it out with "
                       "$where, or sort by a key with $orderby",
                       excerpt(*next)),
           args[0].doc_path);
  const order_spec natural{args.applied.args[0], args[0].doc_path};
  std::ranges::stable_sort(items, [&](const item& a, const item& b) {
    args.run.tick_over(*a);
    return compare_keys(natural, a.get(), b.get()) < 0;
  });
  return each_of(items, args.run, out);
}

bool index_of(const operands& args, sink out) {
  const auto wanted = args.any(1);
  if (!wanted) args.refuse(1, "a value to look for", wanted);
  std::int64_t position = -1;
  return each(args[0], args.run, [&](const item& next) {
    ++position;
    args.run.tick_over(*next);
    return !json_equal(*next, *wanted) || out(item::integer(position));
  });
}

std::int64_t range_bound(const operands& args, std::size_t i, const item& bound) {
  constexpr auto safe = (std::int64_t{1} << 53) - 1;
  const auto value = to_int64(*bound);
  if (!value || *value < -safe || *value > safe) args.refuse(i, "a whole number below 2^53", bound);
  return *value;
}

template <bool Capped>
bool range(const operands& args, sink out) {
  const auto from = args.any(0);
  const auto to = args.any(1);
  if (!from || !to) return true;
  const auto first = range_bound(args, 0, from);
  const auto last = range_bound(args, 1, to);
  const auto most =
      std::min<std::size_t>(1'000'000, args.run.limits().sequence_items.value_or(SIZE_MAX));
  if (Capped && std::cmp_greater_equal(last - first, most))
    fail(errc::query_too_large,
         fmt::format("a $range may hold {} numbers; iterate over a longer one with $for", most),
         child_pointer(args.site.doc_path, "$range"));
  for (auto next = first; next <= last; ++next) {
    args.run.tick();
    if (!out(item::integer(next))) return false;
  }
  return true;
}

item get(const operands& args) {
  const auto [target, targets] = first_of(args[0], args.run);
  const auto [key, keys] = first_of(args[1], args.run);
  if (!target || !key || targets || keys) return {};
  args.run.tick_over(*key);
  const json::value* found = nullptr;
  if (target->is_object() && key->is_string())
    found = target->get_object().if_contains(key->get_string());
  else if (const auto index = to_int64(*key))
    found = element_at(*target, *index);
  return found != nullptr ? target.part(*found) : item{};
}

bool entries(const operands& args, sink out) {
  return each(args[0], args.run, [&](const item& next) {
    if (!next->is_object()) return true;
    return std::ranges::all_of(next->get_object(), [&](const json::key_value_pair& member) {
      builder made{args.run, args.site.doc_path};
      json::object entry(2);
      entry.emplace("key", member.key());
      entry.emplace("value", made.adopt(next.part(member.value()), member.key()));
      return out(made.finish(std::move(entry)));
    });
  });
}

item from_entries(const operands& args) {
  builder made{args.run, args.site.doc_path};
  json::object members;
  each(args[0], args.run, [&](const item& next) {
    const auto* key = next->is_object() ? next->get_object().if_contains("key") : nullptr;
    if (key == nullptr || !key->is_string()) return true;
    const auto* value = next->get_object().if_contains("value");
    const std::string_view name = key->get_string();
    members.insert_or_assign(name,
                             made.adopt(value != nullptr ? next.part(*value) : item::null(), name));
    return true;
  });
  return made.finish(std::move(members));
}

item construct_map(const operands& args) {
  builder made{args.run, args.site.doc_path};
  json::object members;
  for (std::size_t i = 0; i < args.size(); i += 2) {
    const auto [key, more] = first_of(args[i], args.run);
    if (!key || more || !key->is_string())
      fail(errc::query_bad_map_key,
           fmt::format(
               R"(a $map key is exactly one string; {{"$concat": [{}]}} makes one of a scalar)",
               spelling(args[i])),
           args[i].doc_path);
    if (auto value = args.any(i + 1))
      members.insert_or_assign(text_of(key), made.adopt(std::move(value), text_of(key)));
  }
  return made.finish(std::move(members));
}

constexpr auto many = cardinality::many;

constexpr auto sequence_table = std::to_array<operator_def>({
    {.name = "$seq", .takes = {0, any_number}, .count = many, .stream = concatenate},
    {.name = "$subsequence", .takes = {2, 3}, .count = many, .stream = subsequence},
    {.name = "$head", .takes = bare_operand, .count = cardinality::optional, .stream = head},
    {.name = "$tail", .takes = bare_operand, .count = many, .stream = tail},
    {.name = "$distinct", .takes = bare_operand, .count = many, .stream = distinct},
    {.name = "$reverse", .takes = bare_operand, .count = many, .stream = reverse},
    {.name = "$sort", .takes = bare_operand, .count = many, .stream = sort},
    {.name = "$index-of", .takes = {2}, .count = many, .stream = index_of},
    {.name = "$range", .takes = {2}, .count = many, .stream = range<true>},
    {.name = "$get", .takes = {2}, .count = cardinality::optional, .value = get},
    {.name = "$entries", .takes = bare_operand, .count = many, .stream = entries},
    {.name = "$from-entries", .takes = bare_operand, .value = from_entries},
});

}  // namespace

const operator_def counting_range{
    .name = "$range", .takes = {2}, .count = many, .stream = range<false>};

const operator_def map_constructor{
    .name = "$map", .takes = {0, any_number}, .value = construct_map};

std::span<const operator_def> sequence_operators() {
  return sequence_table;
}

}  // namespace millrace::query
