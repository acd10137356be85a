#include "engine/select/declared.hpp"

#include <algorithm>
#include <set>

namespace millrace::select {

declared::declared(const json::value* schema) : root_{schema} {
  if (schema != nullptr) gather(*schema);
}

void declared::gather(const json::value& schema) {
  std::vector<const json::value*> pending{&schema};
  for (std::size_t i = 0; i < pending.size(); ++i) {
    const auto* keywords = pending[i]->if_object();
    if (keywords == nullptr || std::ranges::count(schemas_, keywords) > 0) continue;
    schemas_.push_back(keywords);
    for (const auto& [keyword, value] : *keywords) {
      if (keyword == "then" || keyword == "else") pending.push_back(&value);
      if ((keyword == "allOf" || keyword == "anyOf" || keyword == "oneOf") && value.is_array())
        for (const auto& branch : value.get_array()) pending.push_back(&branch);
      if (keyword != "$ref" || !value.is_string()) continue;
      const std::string_view uri = value.get_string();
      json::error_code failure;
      const auto* target =
          uri.starts_with('#') ? root_->find_pointer(uri.substr(1), failure) : nullptr;
      if (target != nullptr) pending.push_back(target);
      partial_ = partial_ || target == nullptr;
    }
  }
}

std::vector<const json::value*> declared::each(std::string_view keyword) const {
  std::vector<const json::value*> values;
  for (const auto* keywords : schemas_)
    if (const auto* value = keywords->if_contains(keyword)) values.push_back(value);
  return values;
}

declared declared::nothing() const {
  declared none;
  none.root_ = root_;
  return none;
}

std::vector<std::string> declared::names() const {
  std::vector<std::string> names;
  std::set<std::string_view> seen;
  for (const auto* properties : each("properties"))
    if (properties->is_object())
      for (const auto& property : properties->get_object())
        if (seen.insert(property.key()).second) names.emplace_back(property.key());
  return names;
}

bool declared::has(std::string_view name) const {
  return std::ranges::any_of(each("properties"), [&](const json::value* properties) {
    return properties->is_object() && properties->get_object().contains(name);
  });
}

bool declared::takes_any_name() const {
  const auto is_filled = [](const json::value* value) {
    return value->is_object() && !value->get_object().empty();
  };
  return partial_ || std::ranges::none_of(each("properties"), is_filled) ||
         std::ranges::any_of(each("patternProperties"), is_filled) ||
         std::ranges::any_of(each("additionalProperties"), is_filled);
}

bool declared::is_closed() const {
  const auto* more =
      schemas_.empty() ? nullptr : schemas_.front()->if_contains("additionalProperties");
  return more != nullptr && *more == false && !takes_any_name();
}

declared declared::member(std::string_view name) const {
  auto inner = nothing();
  for (const auto* properties : each("properties"))
    if (properties->is_object() && properties->get_object().contains(name))
      inner.gather(properties->at(name));
  return inner;
}

declared declared::element() const {
  auto inner = nothing();
  if (each("prefixItems").empty())
    for (const auto* items : each("items")) inner.gather(*items);
  return inner;
}

value_kind declared::kind() const {
  std::set<std::string_view> types;
  const auto add = [&](const json::value& type) {
    if (type.is_string() && type != "null") types.insert(type.get_string());
  };
  for (const auto* type : each("type")) {
    add(*type);
    if (type->is_array()) std::ranges::for_each(type->get_array(), add);
  }
  // With a branch that names no type, the others say nothing certain.
  const bool branches = !each("anyOf").empty() || !each("oneOf").empty() || !each("if").empty();
  const bool certain = !branches || std::ranges::all_of(schemas_, [](const json::object* one) {
    return std::ranges::any_of(std::array{"type", "anyOf", "oneOf", "allOf", "$ref"},
                               [&](const char* keyword) { return one->contains(keyword); });
  });
  if (types.empty() || partial_ || !certain) return value_kind::unknown;
  if (types.size() == 1 && types.contains("string")) return value_kind::text;
  types.erase("integer");
  types.erase("boolean");
  if (types.empty()) return value_kind::integer;
  return types.size() == 1 && types.contains("number") ? value_kind::real : value_kind::unknown;
}

}  // namespace millrace::select
