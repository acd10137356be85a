#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "millrace/json.hpp"

namespace millrace {

/// The JSON types that a value may have. None is set if the schema does not say.
struct value_types {
  bool null = false;
  bool boolean = false;
  bool integer = false;
  bool number = false;
  bool string = false;
  bool array = false;
  bool object = false;

  bool operator==(const value_types&) const = default;
};

/// What a schema says of one value, gathered through `$ref` pointers and every branch. It may allow
/// more than the schema does: the validator has the last word. The schema must outlive it.
class shape {
public:
  shape() = default;  ///< Says nothing.
  explicit shape(const json::value& schema) : shape{&schema, {&schema}} {}

  value_types types() const;
  std::vector<std::string> member_names() const;
  bool requires_member(std::string_view name) const;
  shape member(std::string_view name) const;
  shape element() const;

  /// Whether a branch has this `format`, such as "date".
  bool has_format(std::string_view name) const;

  bool declares(std::string_view name) const;

  /// Whether any name is as good as another: none is declared, or a rule covers the rest.
  bool takes_any_name() const;

  /// Whether a valid value can have no member but those declared.
  bool is_closed() const;

  /// Whether a valid value is sure to have one of `types`: no branch leaves its type open.
  bool is_typed() const;

private:
  shape(const json::value* root, std::vector<const json::value*> pending);
  bool has_filled(std::string_view keyword) const;

  const json::value* root_ = nullptr;
  std::vector<const json::object*> schemas_;
  bool partial_ = false;  // Whether some `$ref` could not be followed.
};

}  // namespace millrace
