#include "engine/model/offset_index.hpp"

#include <fmt/format.h>

#include "engine/schema/shape.hpp"
#include "engine/storage/sqlite/dialect.hpp"

namespace millrace {
namespace {

bool holds_indexed_times(const collection_model& table, std::size_t position) {
  const auto& column = table.columns[position];
  const auto has_it = [&](const index_model& index) {
    return std::ranges::count(index.columns, position) > 0;
  };
  if (column.type != column_type::text || std::ranges::none_of(table.indexes, has_it)) return false;
  shape reached{table.schema()};
  for (const auto& step : column.path) {
    const auto* name = std::get_if<std::string>(&step);
    reached = name != nullptr ? reached.member(*name) : reached.element();
  }
  return reached.has_format("date-time");
}

std::string offset_index_name(const collection_model& table, const column_model& column) {
  return fmt::format("_millrace_offsets {}.{}", table.name, column.name);
}

std::string rows_with_offsets(const column_model& column) {
  return fmt::format("WHERE {} NOT GLOB '??????????T*Z'", sql::quote_column(column.name));
}

}  // namespace

void ensure_offset_indexes(sqlite::connection& db, const collection_model& table) {
  for (std::size_t i = 0; i < table.columns.size(); ++i)
    if (const auto& column = table.columns[i]; holds_indexed_times(table, i))
      db.execute(fmt::format("CREATE INDEX IF NOT EXISTS {} ON {} ({}) {}",
                             sql::quote_name(offset_index_name(table, column)),
                             sql::quote_name(table.name), sql::quote_column(column.name),
                             rows_with_offsets(column)));
}

std::optional<std::string> offset_probe(sqlite::connection& db, const collection_model& table,
                                        const member_path& path) {
  const auto column = std::ranges::find(table.columns, path, &column_model::path);
  const auto name = column != table.columns.end() ? offset_index_name(table, *column) : "";
  if (!db.query("SELECT 1 FROM sqlite_schema WHERE name = ?", name).step()) return std::nullopt;
  return fmt::format("SELECT 1 FROM {} INDEXED BY {} {}", sql::quote_name(table.name),
                     sql::quote_name(name), rows_with_offsets(*column));
}

}  // namespace millrace
