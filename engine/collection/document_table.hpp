#pragma once

#include <atomic>
#include <limits>
#include <optional>
#include <variant>

#include "engine/environment.hpp"
#include "engine/json/patch.hpp"
#include "engine/model/model.hpp"
#include "engine/sqlite/connection.hpp"
#include "engine/sqlite/dialect.hpp"
#include "millrace/collection.hpp"
#include "millrace/validation.hpp"

namespace millrace {

/// What storing a document does if its key is taken.
enum class if_exists { fail, ignore, replace };

/// A write that has been checked and encoded as far as it can be without the database. That work
/// is the caller's, since the thread that holds the write connection is the scarce one.
struct row_write {
  struct store {
    std::string text;
    if_exists conflict;
  };
  struct patch {
    std::vector<patch_step> steps;
  };
  struct increment {
    pointer path;
    json::value by;
  };
  struct remove {};

  const document_table* target;
  json::value key;  ///< Null if SQLite is to allocate it.
  std::variant<store, patch, increment, remove> action;
  std::size_t bytes = 0;  ///< Roughly the memory that it holds.
};

struct write_result {
  json::value value;     ///< As in `receipt::results`.
  bool changed = false;  ///< Whether a row was written or removed.
};

inline constexpr std::int64_t first_rowid = std::numeric_limits<std::int64_t>::min();

/// One collection's reads and writes. It holds no connection, and any thread may use it.
class document_table {
public:
  /// An empty `compile_schema` turns validation off. Throws JD0005 if it refuses the schema.
  document_table(collection_model model, const schema_compiler& compile_schema, environment& world);

  const collection_model& model() const { return model_; }
  const std::string& name() const { return model_.name; }
  collection_stats stats() const { return {patch_translated_, patch_fallback_}; }

  row_write prepare_store(const json::value& document, if_exists conflict,
                          const std::optional<json::value>& key = std::nullopt) const;
  row_write prepare_patch(const json::value& key, const json::value& steps) const;
  row_write prepare_increment(const json::value& key, std::string_view path,
                              const json::value& by) const;
  row_write prepare_remove(const json::value& key) const;

  /// Runs at most one writing statement, so a throw leaves nothing behind.
  write_result apply(sqlite::connection& db, const row_write& write) const;

  std::optional<json::value> get(sqlite::connection& db, const json::value& key) const;

  /// The rows from `from_rowid` on, in rowid order, as the columns JSONB, rowid and key.
  sqlite::statement scan(sqlite::connection& db, std::int64_t from_rowid = first_rowid) const;

  /// Throws JD2003 unless `document` matches the schema.
  void validate(const json::value& document) const;

private:
  json::value key_to_store(const json::value& document,
                           const std::optional<json::value>& key) const;
  write_result store(sqlite::connection& db, const json::value& key,
                     const row_write::store& action) const;
  write_result edit(sqlite::connection& db, const row_write& write) const;
  error about(const json::value& key, const error& cause) const;

  collection_model model_;
  sql::collection_statements sql_;
  validator validator_;
  environment& world_;
  mutable std::atomic<std::uint64_t> patch_translated_ = 0;
  mutable std::atomic<std::uint64_t> patch_fallback_ = 0;
};

}  // namespace millrace
