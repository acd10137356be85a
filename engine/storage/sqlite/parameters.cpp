#include "engine/storage/sqlite/parameters.hpp"

#include <ranges>

#include <sqlite3.h>

namespace millrace::sqlite {

statement parameters::prepare(connection& db, std::string_view text) {
  auto prepared = db.query(text);
  for (auto& one : values_ | std::views::take(sqlite3_bind_parameter_count(prepared.handle()))) {
    if (const auto* value = std::get_if<json::value>(&one)) prepared.bind(*value);
    if (const auto* bytes = std::get_if<std::string>(&one)) prepared.bind(sqlite::blob{*bytes});
    if (auto* function = std::get_if<callback>(&one)) prepared.bind(function);
  }
  return prepared;
}

std::vector<std::string> parameters::narrative(connection& db, std::string_view text) {
  std::vector<std::string> lines;
  for (auto row = prepare(db, sql::explain(text)); row.step();)
    lines.emplace_back(row.bytes(sql::narrative_column));
  return lines;
}

}  // namespace millrace::sqlite
