#include "engine/model/property.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "engine/model/reading.hpp"

namespace millrace::reading {
namespace {

constexpr std::size_t max_parts = 64;  // This also ends a cycle of references.

// The JSON Pointer in a reference to the same schema.
std::optional<std::string> local_reference(const json::object& part) {
  const auto* target = member_or_null(part, "$ref").if_string();
  if (target == nullptr || !target->starts_with('#')) return std::nullopt;
  return std::string{target->subview(1)};
}

const json::value* schema_in(const json::value& root, const std::string& at) {
  const auto path = parse_pointer(at);
  return path ? resolve(root, *path) : nullptr;
}

bool has_name(const json::value& schema) {
  if (const auto* items = schema.if_array()) return std::ranges::any_of(*items, has_name);
  return schema.is_object() && std::ranges::any_of(schema.get_object(), [](const auto& one) {
           return one.key() == "$id" || one.key() == "$anchor" || one.key() == "$dynamicAnchor" ||
                  has_name(one.value());
         });
}

struct relaxation {
  const json::value& root;
  const std::string& member;
  std::size_t parts_left = max_parts;

  bool apply_to(json::value& schema) {
    if (!schema.is_object() || parts_left == 0) return false;
    --parts_left;
    auto& part = schema.get_object();
    bool was_required = false;
    if (auto* names = list_in(part, "required")) {
      auto* const rest = std::remove(names->begin(), names->end(), json::value(member));
      was_required = rest != names->end();
      names->erase(rest, names->end());
    }
    if (auto* all = list_in(part, "allOf"))
      for (auto& one : *all) was_required = apply_to(one) || was_required;
    return apply_behind_reference(part) || was_required;
  }

  // Other values may use the referenced schema too, so a changed copy replaces the reference. A
  // schema with an `$id` or an anchor cannot be copied.
  bool apply_behind_reference(json::object& part) {
    const auto at = local_reference(part);
    const auto* target = at ? schema_in(root, *at) : nullptr;
    auto copy = target != nullptr ? *target : json::value();
    if (!apply_to(copy) || has_name(copy)) return false;
    part.stable_erase("$ref");
    part.emplace("allOf", json::array{});
    if (auto* all = list_in(part, "allOf")) all->push_back(std::move(copy));
    return true;
  }

  static json::array* list_in(json::object& part, std::string_view keyword) {
    auto* found = part.if_contains(keyword);
    return found != nullptr ? found->if_array() : nullptr;
  }
};

}  // namespace

property::property(const json::value& root, const json::value& schema, std::string at) {
  add(&schema, std::move(at));
  for (std::size_t next = 0; next < std::min(parts_.size(), max_parts); ++next) {
    const auto [part, where] = parts_[next];
    if (const auto target = local_reference(*part)) add(schema_in(root, *target), *target);
    if (const auto* all = member_or_null(*part, "allOf").if_array())
      for (std::size_t i = 0; i < all->size(); ++i)
        add(&(*all)[i], fmt::format("{}/allOf/{}", where, i));
  }
}

const json::value& property::operator[](std::string_view keyword) const {
  static const json::value null;
  const auto found =
      std::ranges::find_if(parts_, [&](const auto& part) { return part.first->contains(keyword); });
  return found != parts_.end() ? found->first->at(keyword) : null;
}

std::string_view property::type() const {
  const auto* only = &(*this)["type"];
  if (const auto* all = only->if_array()) {
    const auto is_value = [](const json::value& one) { return one != "null"; };
    if (std::ranges::count_if(*all, is_value) != 1) return {};
    only = std::ranges::find_if(*all, is_value);
  }
  return only->is_string() ? std::string_view{only->get_string()} : "";
}

bool property::nullable() const {
  const bool typed = !(*this)["type"].is_null();
  const auto* all = (*this)[typed ? "type" : "enum"].if_array();
  return all != nullptr &&
         std::ranges::count(*all, typed ? json::value("null") : json::value()) > 0;
}

void property::add(const json::value* schema, std::string at) {
  if (schema != nullptr && schema->is_object())
    parts_.emplace_back(&schema->get_object(), std::move(at));
}

bool make_optional(collection_model& table, const std::string& member) {
  return relaxation{table.definition.at("schema"), member}.apply_to(table.stored_schema);
}

}  // namespace millrace::reading
