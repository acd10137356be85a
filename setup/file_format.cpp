#include "setup/file_format.hpp"

#include "cdc/delivery/consumer_table.hpp"
#include "cdc/plain/storage.hpp"
#include "cdc/views/define.hpp"
#include "engine/catalog/catalog.hpp"
#include "engine/storage/change_log.hpp"
#include "engine/storage/lost_history.hpp"
#include "engine/storage/removals.hpp"
#include "engine/storage/sqlite/dialect.hpp"

namespace millrace {
namespace {

void install(sqlite::connection& db, const std::vector<migration>& migrations, environment& env) {
  catalog definitions{db};
  const bool is_empty = db.scalar("SELECT 1 FROM sqlite_schema").is_null();
  definitions.install();
  definitions.set_fact("identity", json::value(random_uuid(env)));
  for (const auto& table : view_storage::install(db)) db.execute(sql::create_guards(table));
  if (is_empty)
    for (const auto& one : migrations) definitions.define(kind::migration, {one.name, one.steps});
}

// In a file of format 1, only the log knows of the keys that were removed. The rowid of a table
// that allocates integers is its key, and no other table's entry is ever read.
void retire_logged_keys(sqlite::connection& db) {
  std::map<std::string, std::int64_t> highest;
  change_log log{db};
  log.scan(log.trimmed(), [&](const log_record& record) {
    if (record.from_view) return true;
    auto& key = highest[std::string{record.collection}];
    key = std::max(key, record.rowid);
    return true;
  });
  for (const auto& [table, key] : highest) removals::retire_keys(db, table, key);
}

std::set<std::string> consumed_sources(sqlite::connection& db) {
  std::set<std::string> names;
  for (const auto& consumer : consumer_table::names(db))
    std::ranges::copy(consumer_table{db, consumer}.defined().from, inserter(names, names.end()));
  return names;
}

}  // namespace

mark_reading read_mark(database_file& file) {
  return file.high_water() != nullptr ? file.high_water()->read() : std::nullopt;
}

void ensure_format(database_file& file, mark_reading mark, const std::vector<migration>& migrations,
                   environment& env) {
  catalog definitions{file.writer()};
  const bool is_new = !definitions.installed();
  if (is_new) {
    install(file.writer(), migrations, env);
    mark.reset();  // It is left from another store.
  }
  const bool had_mark = !is_new && !definitions.upgrade();
  if (!is_new && !had_mark) {
    retire_logged_keys(file.writer());
    relational::dataflow::state_table::install(file.writer());
    file.writer().execute(sql::create_guards(relational::dataflow::state_table::name));
    upgrade_views(file.writer(), consumed_sources(file.writer()));
  }
  skip_lost_history(file, mark, had_mark, env.now());
}

}  // namespace millrace
