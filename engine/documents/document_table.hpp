#pragma once

#include <atomic>
#include <functional>
#include <limits>
#include <optional>
#include <variant>

#include "engine/entities/entity_row.hpp"
#include "engine/entities/included.hpp"
#include "engine/environment.hpp"
#include "engine/json/patch.hpp"
#include "engine/model/model.hpp"
#include "engine/storage/sqlite/connection.hpp"
#include "engine/storage/sqlite/dialect.hpp"
#include "millrace/collection.hpp"
#include "millrace/validation.hpp"

namespace millrace {

/// What storing a document does if its key is taken.
enum class if_exists { fail, ignore, replace };

/// The keys to link a document to, by relation.
using link_lists = std::vector<std::pair<const relation_model*, json::array>>;

struct write_result {
  json::value value;                           ///< As in `receipt::results`.
  bool changed = false;                        ///< Whether a row was written or removed.
  std::shared_ptr<const entity_row> inserted;  ///< As stored, if the write inserted one entity.
};

/// A write that has been checked and encoded as far as it can be without the database. That work
/// is the caller's, since the thread that holds the write connection is the scarce one.
struct row_write {
  struct store {
    std::string text;
    if_exists conflict;
  };
  struct patch {
    std::vector<patch_step> steps;
    json::object listed;  ///< The many-to-many members that an update was given.
  };
  struct increment {
    pointer path;
    json::value by;
  };
  struct remove {};

  // These are for entities and join tables.
  struct store_row {
    std::shared_ptr<const entity_row> row;
    if_exists conflict;
  };
  struct insert_rows {  ///< Gives the keys if it allocates them, or else the number inserted.
    std::string sql;
    std::vector<const entity_row*> rows;
    bool allocating;
  };

  const document_table* target;
  json::value key;  ///< Null if the store is to allocate it.
  std::variant<store, patch, increment, remove, store_row, insert_rows, row_update> action;
  std::size_t bytes = 0;  ///< Roughly the memory that it holds.
  link_lists links;
  std::vector<included_row> included;  ///< Each must agree with the store before the write.

  /// The key, even if it was allocated.
  const json::value& key_after(const write_result& result) const {
    return key.is_null() ? result.value : key;
  }

  template <class Action>
  bool is() const {
    return std::holds_alternative<Action>(action);
  }
};

inline constexpr std::int64_t first_rowid = std::numeric_limits<std::int64_t>::min();

class table_set;

/// One table's reads and writes. It holds no connection, and any thread may use it.
class document_table {
public:
  /// An empty `compile_schema` turns validation off. Throws JD0005 if it refuses the schema.
  document_table(collection_model model, const schema_compiler& compile_schema, environment& env,
                 const table_set& siblings);

  const collection_model& model() const { return model_; }
  const std::string& name() const { return model_.name; }
  const table_set& siblings() const { return siblings_; }
  const sql::collection_statements& statements() const { return sql_; }
  collection_stats stats() const { return {patch_translated_, patch_fallback_}; }

  row_write prepare_store(const json::value& document, if_exists conflict,
                          const std::optional<json::value>& key = std::nullopt) const;
  row_write prepare_patch(const json::value& key, const json::value& steps) const;
  row_write prepare_increment(const json::value& key, std::string_view path,
                              const json::value& by) const;
  row_write prepare_remove(const json::value& key) const;

  /// Sets the top-level members in `changes`, and adds the links that it lists.
  row_write prepare_update(const json::value& key, json::value changes) const;

  /// Inserts a new entity, without the version that it may have been read with. The action is a
  /// `store_row`.
  row_write prepare_create(json::value document) const;

  /// Makes `after` the entity's next version of `before`, and checks it. Throws JD2040 if it has
  /// another version than `before`.
  void make_next(const json::value& before, json::value& after) const;

  /// As `make_next`, and plans the update if there is one to make.
  std::optional<row_update> revise(const json::value& before, json::value& after) const;

  /// The new `row` as it is to be inserted. Unless the caller gave a version, it gets one above
  /// that of any removed row with its key, so that no copy of that row can pass for it.
  std::shared_ptr<const entity_row> to_insert(sqlite::connection& db, const json::value& key,
                                              std::shared_ptr<const entity_row> row) const;

  /// Takes the relation members out of an entity's document. Throws JD2003 unless it is an object.
  json::object take_relations(json::value& document) const;

  /// A throw leaves nothing behind.
  write_result apply(sqlite::connection& db, const row_write& write) const;

  std::optional<json::value> get(sqlite::connection& db, const json::value& key) const;

  /// The rows from `from_rowid` on, in rowid order, as the columns image, rowid and key.
  sqlite::statement scan(sqlite::connection& db, std::int64_t from_rowid = first_rowid) const;

  /// The key in a row that `scan` gave, as callers and the change log have it.
  json::value scanned_key(const sqlite::statement& row) const;

  /// Throws JD2003 unless `document` matches the schema.
  void validate(const json::value& document) const;

  /// Throws JD2003 unless the document is valid with these many-to-many members, as they are or as
  /// keys. Those named in `parts` need not have all that the whole list must.
  void validate_links(json::value document, const json::object& listed,
                      std::span<const std::string> parts) const;

  /// `cause`, with this table and `key` among its details.
  error about(const json::value& key, const error& cause) const;

private:
  json::value key_to_store(const json::value& document,
                           const std::optional<json::value>& key) const;
  write_result store(sqlite::connection& db, const json::value& key,
                     const row_write::store& action) const;
  void require_member(const json::value& document, const std::string& member) const;
  void refuse_if_any(const json::array& findings, const json::value& document) const;
  link_lists links_in(const json::object& listed) const;
  entity_row make_row(json::value document, const json::object& listed) const;
  row_write prepare_row(json::value document, if_exists conflict,
                        const std::optional<json::value>& key) const;
  write_result store(sqlite::connection& db, const json::value& key,
                     const row_write::store_row& action) const;
  write_result apply_linked(sqlite::connection& db, const row_write& write) const;
  write_result apply_action(sqlite::connection& db, const row_write& write) const;
  write_result insert(sqlite::connection& db, const row_write::insert_rows& action) const;
  void bind_row(sqlite::statement& insert, const entity_row& row,
                const json::value& allocated_key) const;
  void raise_version(sqlite::connection& db, const json::value& key) const;
  static bool update(sqlite::connection& db, const row_update& action);
  sqlite::statement with_key(sqlite::connection& db, std::string_view sql,
                             const json::value& key) const;
  bool is_twin(const json::value& document, const json::value& key) const;
  bool is_taken_by_twin(sqlite::connection& db, const json::value& key) const;
  void require_same_key(const json::value& document, const json::value& key) const;
  [[noreturn]] void key_taken(const json::value& key) const;
  write_result edit(sqlite::connection& db, const row_write& write) const;

  collection_model model_;
  sql::collection_statements sql_;
  validator validator_;
  environment& env_;
  const table_set& siblings_;
  managed_members managed_;
  mutable std::atomic<std::uint64_t> patch_translated_ = 0;
  mutable std::atomic<std::uint64_t> patch_fallback_ = 0;
};

}  // namespace millrace
