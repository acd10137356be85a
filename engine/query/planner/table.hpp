#pragma once

#include <functional>
#include <map>
#include <memory>
#include <span>

#include "engine/documents/table_set.hpp"
#include "engine/query/planner/members.hpp"

struct sqlite3_value;

// All that the planner knows of how documents are stored.
namespace millrace::planner {

using column_values = std::span<sqlite3_value* const>;

/// How to get one JSON value out of a row.
struct reader {
  std::vector<std::string> columns;  ///< SQL expressions. There may be none.

  /// Takes the values of `columns`, and gives nothing if the document has no such value.
  std::function<std::optional<json::value>(column_values)> read;
};

/// A column that mirrors one path for an index. It holds NULL for a missing value or a null, 0 or 1
/// for a boolean, and otherwise the value as the affinity of `type` converts it.
struct index_column {
  std::string sql;
  column_type type;
  bool leads = false;       ///< Whether it is the first column of some index.
  bool mixed_keys = false;  ///< Whether it holds numbers as `number_as_key` spells them.

  /// Whether every value other than null is of the kind that `type` names, so that none has been
  /// converted. A boolean counts as an integer.
  bool typed = false;

  /// Whether it is `typed`, and no value is a null or a boolean. A value may still be missing.
  bool sortable = false;

  /// Set if it holds the instants of the texts, and so can only narrow.
  const column_model* epoch = nullptr;
};

/// A table with a rowid, whose order is that of its documents. Any thread may use it.
class table {
public:
  virtual ~table() = default;

  /// Of the collection, and of the table in SQLite.
  virtual const std::string& name() const = 0;

  /// Reads a document that has at least `members`.
  virtual reader documents(const member_set& members) const = 0;

  /// Reads exactly what the evaluator would find at `path`, which may be empty.
  virtual reader value_at(const member_path& path) const = 0;

  virtual std::optional<index_column> column_at(const member_path& path) const = 0;

  /// An SQL condition for the documents that are arrays, or "" if there can be none.
  virtual std::string is_array() const = 0;
};

using table_map = std::map<std::string, std::unique_ptr<const table>, std::less<>>;

/// `validated` says whether writes are checked against the schemas, which proves their types.
table_map map_tables(const table_set& tables, bool validated);

}  // namespace millrace::planner
