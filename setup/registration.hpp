#pragma once

#include "setup/declared_readers.hpp"
#include "setup/file_format.hpp"

namespace millrace {

/// What an open found in the file.
struct opened_file {
  table_set tables;  ///< The model's, and those of the views: declared, or only in the file.
  std::optional<std::int64_t> migrations;     ///< How many it had had, unless it has no catalog.
  std::vector<replaced_definition> replaced;  ///< The declarations that were left out.
};

/// All that one open asks of the file. It is checked before the file is touched.
class registration {
public:
  /// Throws for a declaration that does not fit `model`. The arguments outlive this.
  registration(const table_set& model, const options& settings, environment& env)
      : model_{model}, settings_{settings}, env_{env}, readers_{model, settings, env} {}

  /// Creates what is missing, verifies the rest and records the definitions, in one transaction. It
  /// takes the write lock only if there is something to write. A read-only file is only verified.
  opened_file apply(database_file& file);

private:
  opened_file verify(sqlite::connection& db);
  opened_file define(database_file& file, const mark_reading& mark);
  void define_jobs(sqlite::connection& db, admission& admitted) const;
  std::int64_t require_migrated(sqlite::connection& db) const;
  table_set with_views() const;

  const table_set& model_;
  const options& settings_;
  environment& env_;
  declared_readers readers_;
};

}  // namespace millrace
