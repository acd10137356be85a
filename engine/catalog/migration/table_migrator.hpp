#pragma once

#include "engine/catalog/collections.hpp"
#include "engine/catalog/migration/report.hpp"
#include "engine/catalog/migration/steps.hpp"
#include "engine/storage/log_buffer.hpp"

namespace millrace::migrating {

/// What became of the tables, for those who read them.
struct table_changes {
  former_definitions redefined;
  std::set<std::string> gone;    ///< The names that tables gave up. Another may have taken one.
  std::set<std::string> edited;  ///< The tables in which a document changed.
  bool made_mirror = false;      ///< Whether a mirror was created or rebuilt.
};

/// Whether the table is dropped or renamed on the way to the model `wanted`.
bool gives_up_name(const lineage& table, const table_set& wanted);

/// Brings the file's tables to a new model, and logs the documents that change. It knows nothing of
/// views or consumers. The caller holds the transaction, set up as rebuild.hpp says.
class table_migrator {
public:
  table_migrator(sqlite::connection& db, const table_set& wanted, const options& settings,
                 environment& env, report& done)
      : db_{db}, tables_{wanted}, settings_{settings}, env_{env}, done_{done} {}

  /// Records the declared migrations that the file has yet to have, and returns what they ask for.
  /// Throws MR0005.
  declared_work plan();

  /// Keeps, rebuilds or drops each of the `known` tables, and creates the new ones. Call it once.
  table_changes run(const std::vector<lineage>& known);

private:
  struct moving_table {
    const lineage* from;
    collection_model set_aside;
    bool captured;
  };

  std::uint64_t count_rows(const std::string& table);
  void drop_stray_links(const std::vector<lineage>& known);
  void change_tables(const std::vector<lineage>& known);
  bool can_stay(const lineage& table);
  const std::string& keep(const lineage& from);
  bool define(const document_table& table, const json::value& former);
  moving_table release(const lineage& table);
  void rename_retention(const std::vector<moving_table>& moving);
  void drop(const std::string& table, const std::string& name);
  void create(const document_table& table, const moving_table* source);
  void rebuild(const document_table& table, const moving_table& source);
  void note_foreign_columns(const collection_model& former);
  void require_references();

  sqlite::connection& db_;
  const table_set& tables_;
  const options& settings_;
  environment& env_;
  report& done_;
  catalog definitions_{db_};
  log_buffer log_;
  table_changes changes_;
};

}  // namespace millrace::migrating
