#pragma once

#include "engine/model/model.hpp"

// Reads an entity's schema, following `$ref` and `allOf`.
namespace millrace::reading {

/// A top-level property.
class property {
public:
  property(const json::value& root, const json::value& schema, std::string at);

  /// The keyword's first value, or null.
  const json::value& operator[](std::string_view keyword) const;

  /// Each subschema, and its place in the entity's schema. The property's own is the first.
  const auto& parts() const { return parts_; }

  /// The one type that it has beside null, or nothing.
  std::string_view type() const;

  bool nullable() const;

private:
  void add(const json::value* schema, std::string at);

  std::vector<std::pair<const json::object*, std::string>> parts_;
};

/// Takes the member out of what a stored document requires, and returns whether it was there.
bool make_optional(collection_model& table, const std::string& member);

}  // namespace millrace::reading
