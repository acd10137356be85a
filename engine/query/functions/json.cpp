// Functions of arrays and objects. A JSON scalar is the plain SQL value, and a JSON null is NULL.
#include <array>

#include "engine/json/writer.hpp"
#include "engine/query/functions/function.hpp"
#include "engine/query/values/json_form.hpp"

namespace millrace::relational {
namespace {

std::vector<value> elements_of(value array, arena& memory) {
  std::vector<value> all;
  each_element(array, memory, [&](value next) { all.push_back(next); });
  return all;
}

std::vector<value> elements_at(const call& in, std::size_t i) {
  if (in[i].is_null()) return {};
  if (in[i].type() != kind::array) in.refuse(i, "an array");
  return elements_of(in[i], in.memory);
}

value array_of(std::span<const value> items, arena& memory) {
  json_builder built;
  for (const auto next : items) built.add(next);
  return built.finish(kind::array, memory);
}

value step_into(value parent, value step, arena& memory) {
  if (step.is_text()) return child_of(parent, std::string{step.bytes()}, memory);
  return step.is_numeric() ? child_of(parent, truncated(step), memory) : value{};
}

value as_json_text(value found, arena& memory) {
  if (found.type() == kind::boolean) return value::text(found.bits() != 0 ? "true" : "false");
  return to_text(found, memory);
}

// In a path, digits also stand for a position.
value follow(value reached, std::span<const value> path, arena& memory) {
  for (auto step : path) {
    if (reached.type() == kind::array && step.is_text())
      step = parse_numeric(step.bytes(), memory).value_or(step);
    reached = step_into(reached, step, memory);
  }
  return reached;
}

template <bool AsText, bool PathIsArray>
value at_path(const call& in) {
  const auto found = PathIsArray ? follow(in[0], elements_at(in, 1), in.memory)
                                 : follow(in[0], in.args.subspan(1), in.memory);
  return AsText ? as_json_text(found, in.memory) : found;
}

value element_from_one(const call& in) {
  return in.integer(1) < 1 ? value{} : child_of(in[0], in.integer(1) - 1, in.memory);
}

bool contains_value(value whole, value part, const call& in) {
  if (!part.is_structured() || whole.type() != part.type()) return same_group(whole, part);
  bool all = true;
  if (part.type() == kind::object) {
    each_member(part, in.memory, [&](value name, value wanted) {
      const auto found = jsonb::child_of(element_of(whole), std::string{name.bytes()});
      all = all && found && contains_value(from_element(*found, in.memory), wanted, in);
    });
    return all;
  }
  const auto items = elements_of(whole, in.memory);
  each_element(part, in.memory, [&](value wanted) {
    if (items.size() > 64) in.context.interrupt();
    all = all &&
          std::ranges::any_of(items, [&](value one) { return contains_value(one, wanted, in); });
  });
  return all;
}

template <std::size_t Whole>
value contains(const call& in) {
  const auto part = in[1 - Whole];
  const bool is_element = in[Whole].type() == kind::array && !part.is_structured();
  return value::boolean(
      contains_value(in[Whole], is_element ? array_of({&part, 1}, in.memory) : part, in));
}

bool has_key(const call& in, value key) {
  if (in[0].type() == kind::object)
    return key.is_text() && jsonb::child_of(element_of(in[0]), std::string{key.bytes()});
  if (in[0].type() != kind::array) return same_group(in[0], key);
  return !key.is_null() && contains_value(in[0], array_of({&key, 1}, in.memory), in);
}

template <bool All>
value has_keys(const call& in) {
  for (const auto key : elements_at(in, 1)) {
    in.context.interrupt();
    if (has_key(in, key) != All) return value::boolean(!All);
  }
  return value::boolean(All);
}

// Of two members with one name, the later stays.
value object_of(const call& in, std::span<const value> pairs) {
  std::map<std::string_view, std::size_t> last;
  for (std::size_t i = 0; i < pairs.size(); i += 2) {
    if (pairs[i].is_null() || i + 1 == pairs.size())
      refuse_value(in.callee.name, "a name and then a value for each member", pairs[i]);
    last[to_text(pairs[i], in.memory).bytes()] = i + 1;
  }
  json_builder built;
  for (std::size_t i = 0; i < pairs.size(); i += 2)
    if (const auto name = to_text(pairs[i], in.memory); last[name.bytes()] == i + 1) {
      built.add(name);
      built.add(pairs[i + 1]);
    }
  return built.finish(kind::object, in.memory);
}

value concatenate_json(const call& in) {
  const bool merges = in[0].type() == kind::object && in[1].type() == kind::object;
  std::vector<value> all;
  for (const auto side : in.args)
    if (merges)
      each_member(side, in.memory,
                  [&](value name, value member) { all.insert(all.end(), {name, member}); });
    else if (side.type() == kind::array)
      each_element(side, in.memory, [&](value next) { all.push_back(next); });
    else
      all.push_back(side);
  return merges ? object_of(in, all) : array_of(all, in.memory);
}

value without_key(const call& in) {
  if (!in[0].is_structured()) in.refuse(0, "an array or an object");
  json_builder kept;
  if (in[0].type() == kind::object) {
    each_member(in[0], in.memory, [&](value name, value member) {
      if (equal(name, in[1])) return;
      kept.add(name);
      kept.add(member);
    });
    return kept.finish(kind::object, in.memory);
  }
  const auto items = elements_at(in, 0);
  for (std::int64_t i = 0; const auto next : items) {
    const bool goes = in[1].is_text()
                          ? equal(next, in[1])
                          : in.integer(1) == i || in.integer(1) == i - std::ssize(items);
    if (!goes) kept.add(next);
    ++i;
  }
  return kept.finish(kind::array, in.memory);
}

value json_type_name(const call& in) {
  return value::text(in[0].type() == kind::boolean ? "boolean"
                     : in[0].is_numeric()          ? "number"
                     : in[0].type() == kind::array ? "array"
                     : in[0].is_structured()       ? "object"
                                                   : "string");
}

value count_elements(const call& in) {
  return value::integer(in[0].type() == kind::array ? std::ssize(elements_at(in, 0)) : 0);
}

value array_length(const call& in) {
  const auto count = std::ssize(elements_at(in, 0));
  return count == 0 || in.integer(1) != 1 ? value{} : value::integer(count);
}

value array_to_string(const call& in) {
  if (in[0].is_null() || in[1].is_null()) return {};
  std::string joined;
  bool any = false;
  for (auto next : elements_at(in, 0)) {
    if (next.is_null() && in.size() > 2) next = in[2];
    if (next.is_null()) continue;
    if (std::exchange(any, true)) joined += in.text(1);
    require_size((joined += to_text(next, in.memory).bytes()).size());
  }
  return in.give(joined);
}

value array_position(const call& in) {
  const auto items = elements_at(in, 0);
  const auto found = std::ranges::find_if(items, [&](value one) { return equal(one, in[1]); });
  return found == items.end() ? value{} : value::integer(found - items.begin() + 1);
}

value array_append(const call& in) {
  auto items = elements_at(in, 0);
  items.push_back(in[1]);
  return array_of(items, in.memory);
}

value array_remove(const call& in) {
  auto items = elements_at(in, 0);
  std::erase_if(items, [&](value one) { return equal(one, in[1]); });
  return in[0].is_null() ? value{} : array_of(items, in.memory);
}

value concatenate_arrays(const call& in) {
  return in[0].is_null() ? in[1] : in[1].is_null() ? in[0] : concatenate_json(in);
}

// `x < ANY (array)` and its kin. The third argument is the comparison's orders.
value holds_for_some(const call& in) {
  if (in[1].is_null()) return {};
  auto result = value::boolean(false);
  for (auto next : elements_at(in, 1)) {
    if (in[0].is_time()) next = to_time(next, "a comparison with a time");
    if (in[0].type() == kind::interval) next = to_interval(next, "a comparison with an interval");
    if (in[0].is_numeric() && next.is_text())
      next = to_number(next, "a comparison with a number", in.memory);
    if (in[0].is_null() || next.is_null())
      result = {};
    else if (holds_for(static_cast<std::uint8_t>(in[2].bits()), compare(in[0], next)))
      return value::boolean(true);
  }
  return result;
}

// Names and values as two arrays, for the table functions that loop over an object.
template <bool Names>
value members_as_array(const call& in) {
  if (in[0].type() != kind::object) in.refuse(0, "an object");
  json_builder all;
  each_member(in[0], in.memory, [&](value name, value member) { all.add(Names ? name : member); });
  return all.finish(kind::array, in.memory);
}

constexpr auto some_json = always<type::json>;
constexpr auto json_text = always<type::text>;
constexpr auto json_test = always<type::boolean>;
constexpr auto an_array = always<type::array>;

// The binder reads a name that starts with `jsonb_` as its twin with `json_`.
constexpr auto json_table = std::to_array<function>({
    {"->", {2}, some_json, [](const call& in) { return step_into(in[0], in[1], in.memory); }},
    {"->>",
     {2},
     json_text,
     [](const call& in) { return as_json_text(step_into(in[0], in[1], in.memory), in.memory); }},
    {"#>", {2}, some_json, at_path<false, true>},
    {"#>>", {2}, json_text, at_path<true, true>},
    {"@>", {2}, json_test, contains<0>},
    {"<@", {2}, json_test, contains<1>},
    {"?", {2}, json_test, [](const call& in) { return value::boolean(has_key(in, in[1])); }},
    {"?|", {2}, json_test, has_keys<false>},
    {"&&", {2}, json_test, has_keys<false>},
    {"?&", {2}, json_test, has_keys<true>},
    {"json ||", {2}, some_json, concatenate_json},
    {"json -", {2}, some_json, without_key},
    {"json_extract_path", {2, any_count}, some_json, at_path<false, false>},
    {"json_extract_path_text", {2, any_count}, json_text, at_path<true, false>},
    {"json_typeof", {1}, json_text, json_type_name},
    {"json_array_length", {1}, always<type::integer>, count_elements},
    {"json_build_array",
     {0, any_count},
     some_json,
     [](const call& in) { return array_of(in.args, in.memory); },
     takes_nulls},
    {"json_build_object",
     {0, any_count},
     some_json,
     [](const call& in) { return object_of(in, in.args); },
     takes_nulls},
    {"to_json", {1}, some_json, [](const call& in) { return in[0]; }},
    {"to_jsonb", {1}, some_json, [](const call& in) { return in[0]; }},
    {"#json text", {1}, json_text, [](const call& in) { return as_json_text(in[0], in.memory); }},
    {"#json source",
     {1},
     json_text,
     [](const call& in) { return in.give(to_json(as_json(in[0]))); }},
    {"#names", {1}, an_array, members_as_array<true>, 0, nullptr, 0, type::text},
    {"#members", {1}, an_array, members_as_array<false>, 0, nullptr, 0, type::json},
    {"#array of",
     {0, any_count},
     an_array,
     [](const call& in) { return array_of(in.args, in.memory); },
     takes_nulls | unifies},
    {"#holds for some", {3}, json_test, holds_for_some, takes_nulls | takes_times},
    {"#element", {2}, always<type::any>, element_from_one},
    {"cardinality", {1}, always<type::integer>, count_elements},
    {"array_length", {2}, always<type::integer>, array_length},
    {"array_position", {2}, always<type::integer>, array_position, takes_nulls},
    {"array_to_string", {2, 3}, json_text, array_to_string, takes_nulls},
    {"array_append", {2}, an_array, array_append, takes_nulls},
    {"array_remove", {2}, an_array, array_remove, takes_nulls},
    {"array_cat", {2}, an_array, concatenate_arrays, takes_nulls},
});

}  // namespace

std::span<const function> json_functions() {
  return json_table;
}

}  // namespace millrace::relational
