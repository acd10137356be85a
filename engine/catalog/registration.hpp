#pragma once

#include "cdc/views/define.hpp"
#include "engine/catalog/catalog.hpp"
#include "engine/storage/database_file.hpp"

namespace millrace {

/// All that one open asks of the file. It is checked before the file is touched.
class registration {
public:
  using definer = std::function<void(sqlite::connection&)>;

  /// Throws for a capture list or a view that does not fit the model.
  registration(table_set& tables, const options& settings, environment& env);

  /// Creates what is missing, verifies the rest and records the definitions, in one transaction. It
  /// takes the write lock only if there is something to write. A read-only file is only verified.
  /// The tables then include those of the views. `define_more` is part of that transaction, and
  /// must write only what differs.
  void apply(database_file& file, const definer& define_more = {});

  /// How many migrations the file had had then, unless it has no catalog.
  std::optional<std::int64_t> migrations_seen() const { return migrations_seen_; }

  /// Whether to record `wanted`. One that the file has replaced is left out, and the store behaves
  /// like one that was open when that happened. A migration reinstates it instead.
  bool admit(sqlite::connection& db, std::string_view kind, const definition& wanted);
  /// Those that `admit` found to have been replaced.
  const std::vector<replaced_definition>& replaced() const { return replaced_; }

  /// For a migration, once it has the write lock: brings the file to the current format.
  void begin_migration(database_file& file);
  /// Then, in its transaction: records all that reads the tables, which are in place.
  std::vector<restarted_view> define_readers(sqlite::connection& db,
                                             const former_definitions& redefined);
  /// After that, why each view in the file that does not compile does not.
  const std::map<std::string, error>& unfit_views() const { return views_->refused(); }

private:
  void prepare(database_file& file, const definer& define_more);
  std::vector<const stored_view*> compile_views(
      std::vector<definition> stored, const std::map<std::string, view_definition>& declared);
  void set_up(database_file& file, std::optional<high_water_mark::reading> mark);
  void define_all(sqlite::connection& db);
  void define_consumers(sqlite::connection& db);
  void install(sqlite::connection& db);
  void require_migrated(sqlite::connection& db);
  void verify_only(sqlite::connection& db);

  table_set& tables_;
  environment& env_;
  std::vector<std::string> captured_;
  std::vector<std::function<void(sqlite::connection&)>> define_consumers_;
  std::map<std::string, view_definition> declared_;
  std::vector<definition> retained_;
  std::vector<migration> migrations_;
  std::optional<std::int64_t> migrations_seen_;
  bool is_migrating_ = false;
  std::vector<replaced_definition> replaced_;
  std::optional<view_schema> views_;  // Those declared, and the others in the file.
};

}  // namespace millrace
