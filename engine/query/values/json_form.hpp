#pragma once

#include "engine/model/model.hpp"
#include "engine/query/values/value.hpp"
#include "engine/storage/sqlite/jsonb.hpp"

// SQL values to and from JSON. Arrays and objects stay in JSONB until they leave as a result.
namespace millrace::relational {

/// A number is rounded here, once. A time becomes its text.
json::value as_json(value one);

/// A JSON null is NULL, and a whole number is an integer.
value from_json(const json::value& given, arena& memory);

/// The same for an element of JSONB, whose bytes it may borrow.
value from_element(const jsonb::element& stored, arena& memory);

/// `one` is an array or an object.
jsonb::element element_of(value one);

/// What lies at `step` within `parent`, or NULL.
value child_of(value parent, const member_path::value_type& step, arena& memory);

/// Calls `visit` with each element of an array.
void each_element(value array, arena& memory, const auto& visit) {
  for (auto rest = array.bytes(); !rest.empty();) visit(from_element(jsonb::take(rest), memory));
}

/// Calls `visit` with the name and the value of each member of an object.
void each_member(value object, arena& memory, const auto& visit) {
  for (auto rest = object.bytes(); !rest.empty();) {
    const auto name = from_element(jsonb::take(rest), memory);
    visit(name, from_element(jsonb::take(rest), memory));
  }
}

/// Puts an array or an object together. An object is given its names and values in turn.
class json_builder {
public:
  /// Throws JQ2009 once it outgrows a document.
  void add(value next);
  bool empty() const { return bytes_.empty(); }
  value finish(kind which, arena& memory) const {
    return value::borrowing(which, memory.copy(bytes_));
  }

private:
  std::string bytes_;
};

/// Throws JQ2009 for a text or a JSON value that outgrows a document. That bound keeps one pass
/// over any value short.
void require_size(std::size_t bytes);

}  // namespace millrace::relational
