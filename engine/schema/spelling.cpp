#include "engine/schema/spelling.hpp"

#include <algorithm>
#include <set>

#include <fmt/format.h>

#include "engine/json/pointer.hpp"
#include "engine/json/writer.hpp"
#include "engine/text.hpp"
#include "millrace/error.hpp"

namespace millrace::schema {
namespace {

using names = std::set<std::string_view>;

// Short keywords such as "if" and "not" are not checked: too many other names are one typo away.
const names assertions{"type",
                       "enum",
                       "const",
                       "multipleOf",
                       "minimum",
                       "maximum",
                       "minLength",
                       "maxLength",
                       "exclusiveMinimum",
                       "exclusiveMaximum",
                       "pattern",
                       "format",
                       "minItems",
                       "maxItems",
                       "uniqueItems",
                       "minContains",
                       "maxContains",
                       "minProperties",
                       "maxProperties",
                       "required",
                       "dependentRequired",
                       "$ref",
                       "x-entity"};
const names with_schemas{"items",    "prefixItems",   "additionalItems", "additionalProperties",
                         "contains", "propertyNames", "allOf",           "anyOf",
                         "oneOf"};
const names with_named_schemas{"properties",   "patternProperties", "dependentSchemas",
                               "dependencies", "definitions",       "$defs"};
const names conditionals{"if", "then", "else", "not"};
const names format_names{"date-time", "email"};  // Not "uuid", since "guid" and "uuid4" are in use.

// Whether they differ only in case, and by one character or one swap of neighbours.
bool is_typo(std::string_view written, std::string_view meant) {
  const auto one = ascii_lower(written);
  const auto other = ascii_lower(meant);
  const auto start = std::ranges::mismatch(one, other).in1 - one.begin();
  auto a = std::string_view{one}.substr(start);
  auto b = std::string_view{other}.substr(start);
  while (!a.empty() && !b.empty() && a.back() == b.back()) {
    a.remove_suffix(1);
    b.remove_suffix(1);
  }
  const bool is_swap = a.size() == 2 && b.size() == 2 && a[0] == b[1] && a[1] == b[0];
  return is_swap || (a.size() <= 1 && b.size() <= 1);
}

void require_no_typo(std::string_view written, const names& known, const std::string& at) {
  if (known.contains(written)) return;
  for (const auto meant : known)
    if (is_typo(written, meant))
      throw error{errc::bad_model,
                  fmt::format(R"({} would check nothing; write "{}", or give a note of your own a )"
                              R"(name that starts with "x-")",
                              excerpt(json::value(written)), meant),
                  {.doc_path = at}};
}

}  // namespace

void require_spelling(const json::value& schema, const std::string& at) {
  if (const auto* items = schema.if_array())
    for (std::size_t i = 0; i < items->size(); ++i)
      require_spelling((*items)[i], child_pointer(at, std::to_string(i)));
  if (!schema.is_object()) return;
  for (const auto& [name, value] : schema.get_object()) {
    const auto place = child_pointer(at, name);
    if (with_schemas.contains(name) || conditionals.contains(name)) {
      require_spelling(value, place);
    } else if (with_named_schemas.contains(name) && value.is_object()) {
      for (const auto& inner : value.get_object())
        require_spelling(inner.value(), child_pointer(place, inner.key()));
    } else if (name == "format" && value.is_string()) {
      require_no_typo(value.get_string(), format_names, place);
    } else if (!assertions.contains(name)) {
      for (const auto* known : {&assertions, &with_schemas, &with_named_schemas})
        require_no_typo(name, *known, place);
    }
  }
}

}  // namespace millrace::schema
