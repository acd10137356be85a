#pragma once

#include "cdc/views/define.hpp"
#include "engine/catalog/migration/table_migrator.hpp"

namespace millrace::migrating {

/// What a migration does to the file's views and consumers, and what it must tell of them. The
/// caller holds the transaction.
class reader_migrator {
public:
  reader_migrator(sqlite::connection& db, const table_set& wanted, report& done)
      : db_{db}, tables_{wanted}, done_{done} {}

  /// Before the tables change: drops the readers that `work` names, and reports the changes that
  /// the remaining consumers will miss. Throws MR0005.
  void prepare(const declared_work& work, const log_retention& retention, timestamp now);

  /// Once the tables have changed, and the declared views are recorded in `schema`: reports what
  /// that did to the readers. Throws MR0005 for one that no longer fits.
  void finish(const table_changes& changes, const view_schema& schema,
              const std::vector<restarted_view>& restarted);

private:
  void drop_consumer(const std::string& name);
  void drop_view(const std::string& name);
  void note_unread_changes(const std::string& collection, const log_retention& retention,
                           timestamp now);
  void note_consumers(const std::string& view);
  void note_history(const std::set<std::string>& edited);
  void require_readers_fit(const former_definitions& redefined, const view_schema& schema);
  void lose_history(const std::string& view);

  sqlite::connection& db_;
  const table_set& tables_;
  report& done_;
  catalog definitions_{db_};
  std::set<std::string> gone_;  // The names that tables and views gave up.
};

}  // namespace millrace::migrating
