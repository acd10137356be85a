#pragma once

#include <span>
#include <string>
#include <string_view>

#include "engine/model/model.hpp"

// The SQL text for a model's tables. It matches @jarenjs/db's, so that its files open here.
namespace millrace::sql {

std::string quote_name(std::string_view name);
std::string quote_text(std::string_view text);

/// The column that holds a member, or an indexed path.
std::string quote_column(std::string_view name);

/// Whether SQLite's JSON paths can name this member.
bool can_name(std::string_view member);

/// A SQLite JSON path, such as `$."items"[0]`. Every name must pass `can_name`.
std::string json_path(const member_path& path);

std::string create_table(const collection_model& collection);
std::string create_index(const collection_model& collection, const index_model& index);

/// Triggers that refuse every write to `table`. Millrace's own connections do not run them.
std::string create_guards(std::string_view table);
inline constexpr std::string_view guard_prefix = "_millrace_guard_";

/// One table's statements. A key is a parameter for each of its columns. A row is a collection's
/// key, or each column of an entity, and then `doc` as JSON text.
struct collection_statements {
  explicit collection_statements(const collection_model& table);

  std::string insert;  ///< (row). Changes no row if the key is taken.
  std::string upsert;  ///< (row) of a collection. Changes no row if the stored document is equal.
  std::string update;  ///< (doc, rowid) of a collection
  std::string remove;  ///< (key)
  std::string select;  ///< (key) gives image, rowid
  std::string scan;    ///< (first rowid) gives image, rowid, key in rowid order
};

/// Inserts `count` rows of an entity, and fails if a key is taken. A join table skips such a row.
std::string insert_rows(const collection_model& table, std::size_t count);

/// Gives `result` for the rows whose `column` equals the one parameter.
std::string select_where(std::string_view table, std::string_view result, std::string_view column);

enum class edit_verb { set, remove };

/// Edits a document in place. It takes a path for each edit, then a value if that is a `set`, and
/// last the rowid.
std::string edit_in_place(std::string_view table, std::span<const edit_verb> edits);

/// Updates an entity's row. It takes a value for each of `columns`; then the edits' parameters, or
/// the whole `doc` if `edits` is null; then the key.
std::string update_row(const collection_model& table, std::span<const std::size_t> columns,
                       const std::vector<edit_verb>* edits);

}  // namespace millrace::sql
