#include "engine/query/scan/row_reader.hpp"

#include <numeric>

#include <sqlite3.h>

#include "engine/query/values/json_form.hpp"
#include "engine/query/values/time_text.hpp"
#include "engine/schema/shape.hpp"
#include "engine/storage/sqlite/dialect.hpp"
#include "engine/storage/sqlite/functions.hpp"
#include "engine/storage/sqlite/image.hpp"

namespace millrace::relational {
namespace {

using reading = stored_column::reading;

value read_as(reading how, value stored) {
  const auto time =
      how == reading::time && stored.is_text() ? parse_time(stored.bytes()) : std::nullopt;
  return time ? time->as_value() : stored;
}

}  // namespace

row_layout::row_layout(const collection_model& table, std::vector<stored_column> wanted,
                       std::size_t tested)
    : table_{&table}, columns_{std::move(wanted)}, tested_{tested} {
  for (std::size_t i = 0; i < columns_.size(); ++i) place(i, stages_.at(i < tested ? 0 : 1));
  if (fields_.size() < columns_.size() && table.has_doc_column())
    selected_.emplace_back(sql::doc_column);
}

void row_layout::place(std::size_t column, stage& into) {
  const auto& [id, how, path] = columns_[column];
  if (how == reading::key) return add_field(column, sql::key_column, nullptr, into);
  if (how == reading::rowid) return add_field(column, sql::rowid, nullptr, into);
  if (how == reading::rest) {
    into.rest = column;
    for (auto& name : shape{table_->schema()}.member_names()) declared_.insert(std::move(name));
    return;
  }
  const auto* name = path.empty() ? nullptr : std::get_if<std::string>(path.data());
  if (name == nullptr) return into.from_root.push_back(column);
  if (const auto* own = table_->find_column(*name);
      own != nullptr && own->source == column_source::member)
    return add_field(column, sql::quote_column(*name), own, into);
  auto found = std::ranges::find(into.members, *name, &member::name);
  if (found == into.members.end()) found = into.members.insert(found, {*name});
  found->columns.push_back(column);
}

void row_layout::add_field(std::size_t column, std::string sql, const column_model* model,
                           stage& into) {
  into.from_fields.emplace_back(column, fields_.size());
  fields_.push_back(model);
  selected_.push_back(std::move(sql));
}

std::size_t row_reader::fetch(std::size_t most, arena& memory, function_ref<void()> after_each) {
  constexpr std::size_t enough_bytes = std::size_t{1} << 20;
  if (is_done_) return 0;
  const auto width = layout_.fields_.size();
  const bool has_document = layout_.selected_.size() > width;
  fields_ = memory.allocate<value>(most * width);
  documents_ = has_document ? memory.allocate<std::string_view>(most) : nullptr;
  std::size_t count = 0;
  for (std::size_t bytes = 0; count < most && bytes < enough_bytes; ++count) {
    is_done_ = !rows_.step();
    if (is_done_) break;
    for (std::size_t i = 0; i < width; ++i)
      bytes += (fields_[count * width + i] = read_field(i, memory)).bytes().size();
    if (has_document)
      bytes += (documents_[count] = memory.copy(rows_.bytes(static_cast<int>(width)))).size();
    after_each();
  }
  return count;
}

value row_reader::read_field(std::size_t field, arena& memory) const {
  auto* held = sqlite3_column_value(rows_.handle(), static_cast<int>(field));
  const auto* column = layout_.fields_[field];
  switch (sqlite3_value_type(held)) {
    case SQLITE_NULL: return {};
    case SQLITE_FLOAT: return from_json(sqlite::real_in(held), memory);
    case SQLITE_INTEGER: {
      const auto whole = sqlite3_value_int64(held);
      return column != nullptr && column->boolean && sqlite::is_bit(whole)
                 ? value::boolean(whole != 0)
                 : value::integer(whole);
    }
    default:
      // A view's column holds its keys as JSON text.
      return column == nullptr && layout_.table_->is_view()
                 ? from_json(parse_json(sqlite::bytes_of(held)), memory)
                 : value::text(memory.copy(sqlite::bytes_of(held)));
  }
}

void row_reader::decode_tested(selection rows, std::span<value* const> columns,
                               arena& memory) const {
  if (layout_.tested_ == 0) return;
  for (const auto row : rows) decode(layout_.stages_[0], row, columns, memory);
}

void row_reader::decode_others(selection rows, std::span<value* const> columns,
                               arena& memory) const {
  if (layout_.tested_ == columns.size()) return;
  for (const auto row : rows) decode(layout_.stages_[1], row, columns, memory);
}

value read_within(jsonb::element found, const stored_column& column, std::size_t steps_taken,
                  arena& memory) {
  const auto& [id, how, path] = column;
  for (auto i = steps_taken; i < path.size(); ++i) {
    const auto child = jsonb::child_of(found, path[i]);
    if (!child) return {};
    found = *child;
  }
  if (how == reading::item && found.kind == jsonb::type::null) return value::json_null();
  return read_as(how, from_element(found, memory));
}

void row_reader::decode(const row_layout::stage& stage, std::uint32_t row,
                        std::span<value* const> columns, arena& memory) const {
  for (const auto& [column, field] : stage.from_fields) {
    const auto& [id, how, path] = layout_.columns_[column];
    auto found = fields_[row * layout_.fields_.size() + field];
    for (std::size_t i = 1; i < path.size(); ++i) found = child_of(found, path[i], memory);
    columns[column][row] = read_as(how, found);
  }
  const auto root =
      documents_ != nullptr ? jsonb::root(documents_[row]) : jsonb::element{jsonb::type::null, ""};
  for (const auto column : stage.from_root)
    columns[column][row] = read_within(root, layout_.columns_[column], 0, memory);
  const std::span wanted = stage.members;
  for (const auto& each : wanted)
    for (const auto column : each.columns) columns[column][row] = {};

  json_builder undeclared;
  auto missing = wanted.size();
  std::size_t next = 0;  // Members mostly come in the order in which they are wanted.
  for (auto rest = root.kind == jsonb::type::object ? root.payload : "";
       !rest.empty() && (missing > 0 || stage.rest);) {
    const auto key = jsonb::take(rest);
    const auto name =
        key.kind == jsonb::type::text ? key.payload : from_element(key, memory).bytes();
    const auto stored = jsonb::take(rest);
    if (stage.rest && !layout_.declared_.contains(name)) {
      undeclared.add(value::text(name));
      undeclared.add(from_element(stored, memory));
    }
    for (std::size_t tried = 0; tried < wanted.size(); ++tried) {
      const auto& each = wanted[next];
      next = next + 1 == wanted.size() ? 0 : next + 1;
      if (each.name != name) continue;
      for (const auto column : each.columns)
        columns[column][row] = read_within(stored, layout_.columns_[column], 1, memory);
      --missing;
      break;
    }
  }
  if (stage.rest)
    columns[*stage.rest][row] =
        undeclared.empty() ? value{} : undeclared.finish(kind::object, memory);
}

std::vector<shared_column> decode_rows(row_reader& from, std::size_t width, std::size_t most,
                                       std::size_t most_bytes, function_ref<void()> after_each) {
  std::vector<std::shared_ptr<decoded_column>> made(width);
  for (auto& column : made) column = std::make_shared<decoded_column>();
  arena scratch;
  std::vector<value*> batch(width);
  for (std::size_t total = 0, bytes = 0; total < most && bytes < most_bytes;) {
    const arena::scope fetched{scratch};
    std::vector<std::uint32_t> rows(from.fetch(most - total, scratch, after_each));
    if (rows.empty()) break;
    std::iota(rows.begin(), rows.end(), 0);
    for (auto& values : batch) values = scratch.allocate<value>(rows.size());
    from.decode_others(rows, batch, scratch);
    total += rows.size();
    bytes = 0;
    for (std::size_t i = 0; i < width; ++i) {
      auto& [memory, values] = *made[i];
      values.reserve(total);
      for (const auto row : rows) values.push_back(batch[i][row].kept_in(memory).as_lasting());
      bytes += made[i]->bytes();
    }
  }
  return {made.begin(), made.end()};
}

}  // namespace millrace::relational
