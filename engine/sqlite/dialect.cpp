#include "engine/sqlite/dialect.hpp"

#include <algorithm>

#include <fmt/format.h>

namespace millrace::sql {
namespace {

std::string quote(std::string_view text, char mark) {
  std::string quoted{mark};
  for (const char c : text) quoted.append(c == mark ? 2 : 1, c);
  return quoted + mark;
}

std::string_view type_name(column_type type) {
  switch (type) {
    case column_type::text: return "TEXT";
    case column_type::integer: return "INTEGER";
    case column_type::real: return "REAL";
    default: return "ANY";
  }
}

}  // namespace

std::string quote_name(std::string_view name) {
  return quote(name, '"');
}

std::string quote_text(std::string_view text) {
  return quote(text, '\'');
}

bool can_name(std::string_view member) {
  return std::ranges::none_of(member,
                              [](unsigned char c) { return c < 0x20 || c == '"' || c == '\\'; });
}

std::string json_path(const member_path& path) {
  std::string text = "$";
  for (const auto& step : path) {
    if (const auto* index = std::get_if<std::int64_t>(&step))
      text += fmt::format("[{}{}]", *index < 0 ? "#" : "", *index);
    else
      text += ".\"" + std::get<std::string>(step) + '"';
  }
  return text;
}

std::string create_table(const collection_model& collection) {
  auto text = fmt::format(R"(CREATE TABLE {} ("key" {} PRIMARY KEY, "doc" BLOB NOT NULL)",
                          quote_name(collection.name), type_name(collection.key_type));
  for (const auto& column : collection.columns)
    text += fmt::format(R"(, {} {} GENERATED ALWAYS AS (jsonb_extract("doc", {})) VIRTUAL)",
                        quote_name(column.name), type_name(column.type),
                        quote_text(json_path(column.path)));
  return text + ") STRICT";
}

std::string create_index(const collection_model& collection, const index_model& index) {
  std::vector<std::string> columns;
  columns.reserve(index.columns.size());
  for (const auto column : index.columns)
    columns.push_back(quote_name(collection.columns[column].name));
  return fmt::format("CREATE {}INDEX {} ON {} ({})", index.unique ? "UNIQUE " : "",
                     quote_name(index.name), quote_name(collection.name), fmt::join(columns, ", "));
}

std::string create_guards(std::string_view table) {
  const auto refusal = quote_text(fmt::format(
      "Millrace would miss this change to {}; write through its API or `millrace apply`", table));
  std::string text;
  for (const auto* event : {"insert", "update", "delete"})
    text += fmt::format(
        "CREATE TRIGGER IF NOT EXISTS {} BEFORE {} ON {} BEGIN SELECT RAISE(ABORT, {}); END;",
        quote_name(fmt::format("{}{}_{}", guard_prefix, table, event)), event, quote_name(table),
        refusal);
  return text;
}

collection_statements::collection_statements(std::string_view table) {
  const auto name = quote_name(table);
  const auto add = fmt::format(
      R"(INSERT INTO {} ("key", "doc") VALUES (?, jsonb(?)) ON CONFLICT ("key") DO )", name);
  insert = add + "NOTHING";
  upsert = add + R"(UPDATE SET "doc" = excluded."doc" )"
                 R"(WHERE NOT millrace_same("doc", excluded."doc"))";
  update = fmt::format(R"(UPDATE {} SET "doc" = jsonb(?) WHERE rowid = ?)", name);
  remove = fmt::format(R"(DELETE FROM {} WHERE "key" = ?)", name);
  select = fmt::format(R"(SELECT "doc", rowid FROM {} WHERE "key" = ?)", name);
  scan = fmt::format(R"(SELECT "doc", rowid, "key" FROM {} WHERE rowid >= ? ORDER BY rowid)", name);
}

std::string edit_in_place(std::string_view table, std::span<const edit_verb> edits) {
  std::string value = R"("doc")";
  for (const auto verb : edits)
    value = verb == edit_verb::set ? "jsonb_set(" + value + ", ?, jsonb(?))"
                                   : "jsonb_remove(" + value + ", ?)";
  return "UPDATE " + quote_name(table) + R"( SET "doc" = )" + value + " WHERE rowid = ?";
}

}  // namespace millrace::sql
