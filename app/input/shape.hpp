#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "millrace/json.hpp"

namespace millrace::app {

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
  explicit shape(const json::value& schema) : shape{schema, {&schema}} {}

  value_types types() const;
  std::vector<std::string> member_names() const;
  bool requires_member(std::string_view name) const;
  shape member(std::string_view name) const;

private:
  shape(const json::value& root, std::vector<const json::value*> pending);

  const json::value* root_;
  std::vector<const json::object*> schemas_;
};

}  // namespace millrace::app
