#include "engine/storage/sqlite/dialect.hpp"

#include <algorithm>

#include <boost/algorithm/string/replace.hpp>
#include <fmt/format.h>

#include "engine/model/columns.hpp"
#include "engine/storage/sqlite/image.hpp"
#include "engine/storage/sqlite/query_dialect.hpp"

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

// SQL text ends at a NUL.
std::string text_literal(std::string_view text) {
  return boost::replace_all_copy(quote_text(text), std::string(1, '\0'), "' || char(0) || '");
}

// What the column holds for one of its allowed values, or nothing if it holds no such value.
std::optional<std::string> literal(const column_model& column, const json::value& allowed) {
  if (column.source == column_source::text) return quote_text(to_json(allowed));
  if (column.source == column_source::epoch) {
    const auto epoch = epoch_in(column, allowed);
    return epoch ? std::optional{std::to_string(*epoch)} : std::nullopt;
  }
  if (allowed.is_bool()) return allowed.get_bool() ? "1" : "0";
  return allowed.is_string() ? text_literal(allowed.get_string()) : to_json(allowed);
}

std::string column_definition(const collection_model& table, std::size_t position) {
  static constexpr std::array rules{"CASCADE", "RESTRICT", "SET NULL"};
  const auto& column = table.columns[position];
  auto text = fmt::format("{} {}", quote_column(column.name), type_name(column.type));
  if (const auto& parent = column.references)
    text +=
        fmt::format(" REFERENCES {} ({}) ON DELETE {}", quote_name(parent->table),
                    quote_column(parent->column), rules.at(static_cast<std::size_t>(parent->rule)));
  else if (std::ranges::count(table.keys, position) > 0)
    text += table.keys.size() == 1 ? " PRIMARY KEY" : " NOT NULL";
  if (column.allowed.empty()) return text;
  std::vector<std::string> values;
  for (const auto& one : column.allowed)
    if (auto held = literal(column, one)) values.push_back(*std::move(held));
  return text +
         fmt::format(" CHECK ({} IN ({}))", quote_column(column.name), fmt::join(values, ", "));
}

std::vector<std::string> key_names(const collection_model& table) {
  if (table.is_collection()) return {key_column};
  std::vector<std::string> names;
  names.reserve(table.keys.size());
  for (const auto key : table.keys) names.push_back(quote_column(table.columns[key].name));
  return names;
}

std::string has_key(const collection_model& table) {
  return fmt::format("{} = ?", fmt::join(key_names(table), " = ? AND "));
}

std::string create_entity_table(const collection_model& table) {
  std::vector<std::string> clauses;
  for (const bool foreign : {false, true})
    for (std::size_t i = 0; i < table.columns.size(); ++i)
      if (table.columns[i].references.has_value() == foreign)
        clauses.push_back(column_definition(table, i));
  if (table.has_doc_column()) clauses.emplace_back(R"("doc" BLOB NOT NULL)");
  if (table.keys.size() > 1)
    clauses.push_back(fmt::format("PRIMARY KEY ({})", fmt::join(key_names(table), ", ")));
  return fmt::format("CREATE TABLE {} ({}) STRICT", quote_name(table.name),
                     fmt::join(clauses, ", "));
}

std::string insert_values(const collection_model& table, std::size_t count) {
  auto names = table.is_collection() ? key_names(table) : std::vector<std::string>{};
  for (const auto& column : table.columns)
    if (column.source != column_source::generated) names.push_back(quote_column(column.name));
  std::vector<std::string_view> values(names.size(), "?");
  if (table.has_doc_column()) {
    names.emplace_back(doc_column);
    values.emplace_back("jsonb(?)");
  }
  const std::vector rows(count, fmt::format("({})", fmt::join(values, ", ")));
  return fmt::format("INSERT INTO {} ({}) VALUES {}", quote_name(table.name),
                     fmt::join(names, ", "), fmt::join(rows, ", "));
}

std::string on_key_conflict(const collection_model& table) {
  return fmt::format(" ON CONFLICT ({}) DO ", fmt::join(key_names(table), ", "));
}

std::string image_of(const collection_model& table) {
  if (table.is_collection()) return doc_column;
  auto text = fmt::format("millrace_object({}", table.has_doc_column() ? doc_column : "NULL");
  for (const auto& column : table.columns) {
    if (column.source != column_source::member) continue;
    auto value = quote_column(column.name);
    if (column.boolean)
      value = fmt::format("CASE {0} WHEN 1 THEN {1} WHEN 0 THEN {2} ELSE {0} END", value,
                          sqlite::true_image, sqlite::false_image);
    text += fmt::format(", {}, {}", quote_text(column.name), value);
  }
  return text + ')';
}

std::string edited_doc(std::span<const edit_verb> edits) {
  std::string value = doc_column;
  for (const auto verb : edits)
    value = verb == edit_verb::set ? "jsonb_set(" + value + ", ?, jsonb(?))"
                                   : "jsonb_remove(" + value + ", ?)";
  return value;
}

}  // namespace

std::string quote_name(std::string_view name) {
  return quote(name, '"');
}

std::string quote_text(std::string_view text) {
  return quote(text, '\'');
}

std::string quote_column(std::string_view name) {
  return quote_name(stored_name(name));
}

bool can_name(std::string_view member) {
  return std::ranges::none_of(member, [](unsigned char c) { return c < 0x20 || c == '"'; });
}

std::string json_path(const member_path& path) {
  std::string text = "$";
  for (const auto& step : path) {
    if (const auto* index = std::get_if<std::int64_t>(&step))
      text += fmt::format("[{}{}]", *index < 0 ? "#" : "", *index);
    else
      text += ".\"" + boost::replace_all_copy(std::get<std::string>(step), "\\", "\\\\") + '"';
  }
  return text;
}

std::string create_table(const collection_model& collection) {
  if (!collection.is_collection()) return create_entity_table(collection);
  auto text = fmt::format(R"(CREATE TABLE {} ("key" {} PRIMARY KEY, "doc" BLOB NOT NULL)",
                          quote_name(collection.name), type_name(collection.key_type));
  for (const auto& column : collection.columns)
    text += fmt::format(R"(, {} {} GENERATED ALWAYS AS (jsonb_extract("doc", {})) VIRTUAL)",
                        quote_column(column.name), type_name(column.type),
                        quote_text(json_path(column.path)));
  return text + ") STRICT";
}

std::string create_index(const collection_model& collection, const index_model& index) {
  std::vector<std::string> columns;
  columns.reserve(index.columns.size());
  for (const auto column : index.columns)
    columns.push_back(quote_column(collection.columns[column].name));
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

collection_statements::collection_statements(const collection_model& table) {
  const auto name = quote_name(table.name);
  const auto add = insert_values(table, 1) + on_key_conflict(table);
  insert = add + "NOTHING";
  upsert = add + R"(UPDATE SET "doc" = excluded."doc" )"
                 R"(WHERE NOT millrace_same("doc", excluded."doc"))";
  update = fmt::format(R"(UPDATE {} SET "doc" = jsonb(?) WHERE rowid = ?)", name);
  remove = fmt::format("DELETE FROM {} WHERE {}", name, has_key(table));
  select = fmt::format("SELECT {}, rowid FROM {} WHERE {}", image_of(table), name, has_key(table));
  scan = fmt::format("SELECT {}, rowid, {} FROM {} WHERE rowid >= ? ORDER BY rowid",
                     image_of(table), key_names(table).front(), name);
}

std::string insert_rows(const collection_model& table, std::size_t count) {
  return insert_values(table, count) +
         (table.kind == table_kind::join ? on_key_conflict(table) + "NOTHING" : "");
}

std::string select_where(std::string_view table, std::string_view result, std::string_view column) {
  return fmt::format("SELECT {} FROM {} WHERE {} = ?", result, quote_name(table),
                     quote_column(column));
}

std::string edit_in_place(std::string_view table, std::span<const edit_verb> edits) {
  return "UPDATE " + quote_name(table) + R"( SET "doc" = )" + edited_doc(edits) +
         " WHERE rowid = ?";
}

std::string update_row(const collection_model& table, std::span<const std::size_t> columns,
                       const std::vector<edit_verb>* edits) {
  std::vector<std::string> assignments;
  for (const auto column : columns)
    assignments.push_back(quote_column(table.columns[column].name) + " = ?");
  if (edits == nullptr || !edits->empty())
    assignments.push_back(R"("doc" = )" + (edits != nullptr ? edited_doc(*edits) : "jsonb(?)"));
  return fmt::format("UPDATE {} SET {} WHERE {}", quote_name(table.name),
                     fmt::join(assignments, ", "), has_key(table));
}

}  // namespace millrace::sql
