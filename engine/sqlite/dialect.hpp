#pragma once

#include <span>
#include <string>
#include <string_view>

#include "engine/model/model.hpp"

// The SQL text for a model's tables. It matches @jarenjs/db's, so that its files open here.
namespace millrace::sql {

std::string quote_name(std::string_view name);
std::string quote_text(std::string_view text);

/// Whether SQLite's JSON paths can name this member.
bool can_name(std::string_view member);

/// A SQLite JSON path, such as `$."items"[0]`. Every name must pass `can_name`.
std::string json_path(const member_path& path);

std::string create_table(const collection_model& collection);
std::string create_index(const collection_model& collection, const index_model& index);

/// Triggers that refuse every write to `table`. Millrace's own connections do not run them.
std::string create_guards(std::string_view table);
inline constexpr std::string_view guard_prefix = "_millrace_guard_";

/// One collection's statements. `doc` is bound as JSON text and selected as JSONB.
struct collection_statements {
  explicit collection_statements(std::string_view table);

  std::string insert;  ///< (key, doc). Changes no row if the key is taken.
  std::string upsert;  ///< (key, doc). Changes no row if the stored document is equal.
  std::string update;  ///< (doc, rowid)
  std::string remove;  ///< (key)
  std::string select;  ///< (key) gives doc, rowid
  std::string scan;    ///< (first rowid) gives doc, rowid, key in rowid order
};

enum class edit_verb { set, remove };

/// Edits a document in place. It takes a path for each edit, then a value if that is a `set`, and
/// last the rowid.
std::string edit_in_place(std::string_view table, std::span<const edit_verb> edits);

}  // namespace millrace::sql
