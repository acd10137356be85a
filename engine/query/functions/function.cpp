#include "engine/query/functions/function.hpp"

#include <map>

#include "engine/invariant.hpp"
#include "engine/query/values/json_form.hpp"
#include "engine/text.hpp"

namespace millrace::relational {
namespace {

const auto& functions_by_name() {
  static const auto table = [] {
    std::map<std::string_view, const function*> by_name;
    for (const auto part : {arithmetic_functions(), cast_functions(), format_functions(),
                            json_functions(), like_functions(), logic_functions(), math_functions(),
                            regex_functions(), text_functions(), time_functions()})
      for (const auto& one : part) by_name.emplace(one.name, &one);
    return by_name;
  }();
  return table;
}

type common_of(type a, type b) {
  if (a == b || b == type::null) return a;
  if (a == type::null) return b;
  if ((is_numeric(a) && is_numeric(b)) || (is_time(a) && is_time(b))) return std::max(a, b);
  const auto [lower, higher] = std::minmax(a, b);
  const bool may_be_text = lower == type::any || lower == type::text;
  if (may_be_text && (is_time(higher) || higher == type::interval)) return higher;
  return lower == type::any && higher == type::number ? type::number : type::any;
}

std::string_view shown_name(const function& callee) {
  return callee.name.starts_with('#') ? "CAST" : callee.name;
}

}  // namespace

type common_type(type_list types) {
  auto common = type::null;
  for (const auto next : types) common = common_of(common, next);
  return common;
}

value call::number(std::size_t i) const {
  return to_number(args[i], shown_name(callee), memory);
}

value call::time(std::size_t i) const {
  return to_time(args[i], shown_name(callee));
}

interval call::length(std::size_t i) const {
  return to_interval(args[i], shown_name(callee)).as_interval();
}

value call::give(std::string_view result) const {
  require_size(result.size());
  return value::text(memory.copy(result));
}

void call::refuse(std::size_t i, std::string_view wanted) const {
  refuse_value(shown_name(callee), wanted, args[i]);
}

const function* find_function(std::string_view name) {
  const auto found = functions_by_name().find(name);
  return found == functions_by_name().end() ? nullptr : found->second;
}

const function& builtin(std::string_view name) {
  const auto* found = find_function(name);
  INVARIANT(found != nullptr);
  return *found;
}

std::vector<std::string> function_names() {
  std::vector<std::string> names;
  for (const auto& [name, entry] : functions_by_name())
    if (is_identifier(name)) names.emplace_back(name);
  return names;
}

}  // namespace millrace::relational
