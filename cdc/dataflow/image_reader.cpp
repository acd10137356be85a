#include "cdc/dataflow/image_reader.hpp"

#include "cdc/dataflow/row_bytes.hpp"
#include "engine/query/scan/row_reader.hpp"
#include "engine/query/values/json_form.hpp"
#include "engine/schema/shape.hpp"

namespace millrace::relational::dataflow {

image_reader::image_reader(const source& from, std::span<const column_id> wanted) {
  for (const auto id : wanted) columns_.push_back(*from.find(id));
  for (auto& name : shape{from.model->schema()}.member_names()) declared_.insert(std::move(name));
}

std::string image_reader::read(std::int64_t rowid, const json::value& key,
                               std::string_view image) const {
  arena memory;
  const auto root = jsonb::root(image);
  std::string row;
  for (const auto& column : columns_)
    append_value(row, column.how == stored_column::reading::rowid ? value::integer(rowid)
                      : column.how == stored_column::reading::key ? from_json(key, memory)
                      : column.how == stored_column::reading::rest
                          ? undeclared_in(from_element(root, memory), memory)
                          : read_within(root, column, 0, memory));
  return row;
}

value image_reader::undeclared_in(value document, arena& memory) const {
  json_builder rest;
  if (document.type() == kind::object)
    each_member(document, memory, [&](value name, value member) {
      if (declared_.contains(name.bytes())) return;
      rest.add(name);
      rest.add(member);
    });
  return rest.empty() ? value{} : rest.finish(kind::object, memory);
}

}  // namespace millrace::relational::dataflow
