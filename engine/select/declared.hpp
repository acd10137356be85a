#pragma once

#include <string>
#include <vector>

#include "millrace/json.hpp"

namespace millrace::select {

/// What is known of a value before a run. Arithmetic has the greatest kind of its operands.
enum class value_kind { integer, unknown, real, text };

/// What a JSON Schema says about one place in a document, through `$ref`, `allOf` and the like.
class declared {
public:
  /// With no schema nothing is declared. A schema outlives this.
  explicit declared(const json::value* schema = nullptr);

  /// The names of the members, in the schema's order.
  std::vector<std::string> names() const;
  bool has(std::string_view name) const;

  /// Whether any name is as good as another: none is declared, or a rule covers the rest.
  bool takes_any_name() const;

  /// Whether a valid document can have no member but those declared.
  bool is_closed() const;

  declared member(std::string_view name) const;
  declared element() const;
  value_kind kind() const;

private:
  void gather(const json::value& schema);
  std::vector<const json::value*> each(std::string_view keyword) const;
  declared nothing() const;

  const json::value* root_;
  std::vector<const json::object*> schemas_;
  bool partial_ = false;  // A reference leads out of sight.
};

}  // namespace millrace::select
