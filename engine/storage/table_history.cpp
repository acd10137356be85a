#include "engine/storage/table_history.hpp"

#include "engine/catalog/catalog.hpp"
#include "engine/storage/change_log.hpp"

namespace millrace {
namespace {

using relational::table_version;

// A view is filled without the log.
std::optional<table_version> version_of(sqlite::connection& db, const collection_model& table) {
  if (db.is_writing()) return std::nullopt;
  catalog definitions{db};
  if (definitions.installed() && !table.is_view() &&
      definitions.generation(kind::capture, table.name))
    return table_version{
        {definitions.version(), definitions.migrations()}, change_log{db}.head(), true};
  return table_version{{db.serial()}, db.data_version()};
}

std::optional<std::vector<std::int64_t>> rowids_changed(sqlite::connection& db,
                                                        const collection_model& table,
                                                        const table_version& since,
                                                        std::size_t most_bytes) {
  constexpr std::size_t always_cheap = std::size_t{64} << 10;
  change_log log{db};
  if (since.position < log.trimmed() ||
      log.backlog_after(since.position).value_or(log_backlog{}).bytes >
          4 * most_bytes + always_cheap)
    return std::nullopt;
  std::optional<std::vector<std::int64_t>> rowids{std::in_place};
  log.scan(since.position, [&](const log_record& record) {
    if (record.collection == table.name) rowids->push_back(record.rowid);
    if (record.is_gap()) rowids.reset();
    return rowids.has_value();
  });
  return rowids;
}

}  // namespace

relational::table_history logged_history() {
  return {version_of, rowids_changed};
}

}  // namespace millrace
