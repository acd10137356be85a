#include "engine/schema/shape.hpp"

#include <algorithm>
#include <set>
#include <span>

#include "engine/json/pointer.hpp"

namespace millrace {
namespace {

// A keyword's items if it holds an array, and otherwise its one value or none.
std::span<const json::value> values_of(const json::object& schema, std::string_view keyword) {
  const auto* value = schema.if_contains(keyword);
  if (value == nullptr) return {};
  if (const auto* items = value->if_array()) return {items->data(), items->size()};
  return {value, 1};
}

const json::object* properties_of(const json::object& schema) {
  const auto* properties = schema.if_contains("properties");
  return properties == nullptr ? nullptr : properties->if_object();
}

const json::value* referent(const json::value& root, const json::object& schema) {
  const auto* reference = schema.if_contains("$ref");
  const auto* text = reference == nullptr ? nullptr : reference->if_string();
  if (text == nullptr || !text->starts_with('#')) return nullptr;
  const auto path = parse_pointer(text->subview(1));
  return path ? resolve(root, *path) : nullptr;
}

void allow_named(value_types& types, const json::value& name) {
  types.null |= name == "null";
  types.boolean |= name == "boolean";
  types.integer |= name == "integer";
  types.number |= name == "number";
  types.string |= name == "string";
  types.array |= name == "array";
  types.object |= name == "object";
}

void allow_like(value_types& types, const json::value& example) {
  types.null |= example.is_null();
  types.boolean |= example.is_bool();
  types.number |= example.is_number();
  types.string |= example.is_string();
  types.array |= example.is_array();
  types.object |= example.is_object();
}

}  // namespace

shape::shape(const json::value* root, std::vector<const json::value*> pending) : root_{root} {
  while (!pending.empty()) {
    const auto* schema = pending.back() == nullptr ? nullptr : pending.back()->if_object();
    pending.pop_back();
    if (schema == nullptr || std::ranges::count(schemas_, schema) > 0) continue;
    schemas_.push_back(schema);
    pending.push_back(referent(*root, *schema));
    partial_ |= schema->contains("$ref") && pending.back() == nullptr;
    for (const auto* keyword : {"allOf", "anyOf", "oneOf", "then", "else"})
      for (const auto& branch : values_of(*schema, keyword)) pending.push_back(&branch);
  }
}

value_types shape::types() const {
  value_types types;
  for (const auto* schema : schemas_) {
    for (const auto& name : values_of(*schema, "type")) allow_named(types, name);
    if (schema->contains("type")) continue;
    for (const auto& example : values_of(*schema, "enum")) allow_like(types, example);
    if (const auto* example = schema->if_contains("const")) allow_like(types, *example);
  }
  return types;
}

std::vector<std::string> shape::member_names() const {
  std::vector<std::string> names;
  std::set<std::string_view> seen;
  const auto add = [&](std::string_view name) {
    if (seen.insert(name).second) names.emplace_back(name);
  };
  for (const auto* schema : schemas_) {
    if (const auto* properties = properties_of(*schema))
      for (const auto& property : *properties) add(property.key());
    for (const auto& name : values_of(*schema, "required"))
      if (name.is_string()) add(name.get_string());
  }
  return names;
}

bool shape::requires_member(std::string_view name) const {
  return std::ranges::any_of(schemas_, [wanted = json::value(name)](const auto* schema) {
    return std::ranges::count(values_of(*schema, "required"), wanted) > 0;
  });
}

shape shape::member(std::string_view name) const {
  std::vector<const json::value*> found;
  for (const auto* schema : schemas_) {
    const auto* properties = properties_of(*schema);
    if (properties != nullptr && properties->contains(name))
      found.push_back(&properties->at(name));
    else if (!schema->contains("patternProperties"))
      found.push_back(schema->if_contains("additionalProperties"));
  }
  return {root_, std::move(found)};
}

shape shape::element() const {
  std::vector<const json::value*> found;
  for (const auto* schema : schemas_) {
    if (schema->contains("prefixItems")) return {};
    found.push_back(schema->if_contains("items"));
  }
  return {root_, std::move(found)};
}

bool shape::has_format(std::string_view name) const {
  return std::ranges::any_of(schemas_, [wanted = json::value(name)](const auto* schema) {
    return std::ranges::count(values_of(*schema, "format"), wanted) > 0;
  });
}

bool shape::declares(std::string_view name) const {
  return requires_member(name) || std::ranges::any_of(schemas_, [&](const auto* schema) {
           const auto* properties = properties_of(*schema);
           return properties != nullptr && properties->contains(name);
         });
}

bool shape::has_filled(std::string_view keyword) const {
  return std::ranges::any_of(schemas_, [&](const auto* schema) {
    const auto* value = schema->if_contains(keyword);
    return value != nullptr && value->is_object() && !value->get_object().empty();
  });
}

bool shape::takes_any_name() const {
  return partial_ || !has_filled("properties") || has_filled("patternProperties") ||
         has_filled("additionalProperties");
}

bool shape::is_closed() const {
  if (takes_any_name()) return false;
  const auto* more = schemas_.front()->if_contains("additionalProperties");
  return more != nullptr && *more == false;
}

bool shape::is_typed() const {
  if (partial_ || schemas_.empty()) return false;
  return schemas_.front()->contains("type") || std::ranges::all_of(schemas_, [](const auto* one) {
           return std::ranges::any_of(
               std::array{"type", "enum", "const", "$ref", "allOf", "anyOf", "oneOf"},
               [&](const char* keyword) { return one->contains(keyword); });
         });
}

}  // namespace millrace
