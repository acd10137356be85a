#include "cdc/log/log_reads.hpp"

#include <fmt/format.h>

#include "cdc/log/shard.hpp"
#include "engine/catalog/catalog.hpp"
#include "engine/storage/change_log.hpp"

namespace millrace {

log_position read_head(sqlite::connection& db) {
  const sqlite::snapshot one_state{db};
  return catalog{db}.installed() ? change_log{db}.head() : 0;
}

void require_captured(sqlite::connection& db, const table_set& tables,
                      const std::vector<std::string>& from) {
  catalog definitions{db};
  if (!definitions.installed() || definitions.all(kind::capture).empty())
    throw error{errc::capture_off, "no collection is captured; open the store with capture on"};
  for (const auto& name : from)
    if (!definitions.generation(kind::capture, name) && !definitions.generation(kind::view, name))
      throw error{errc::capture_off,
                  fmt::format("\"{}\" is not captured; add it to capture", tables.at(name).name()),
                  {.collection = name}};
}

void require_kept(sqlite::connection& db, log_position after) {
  change_log log{db};
  if (const auto head = log.head(); after > head)
    throw error{errc::log_trimmed,
                fmt::format("position {} is past the end of this log, which is {}", after, head)};
  if (log.is_lost(after))
    throw error{errc::log_trimmed,
                fmt::format("position {} was lost when the file was restored or set back; read "
                            "the documents again, and go on from the current position",
                            after)};
  if (after < log.trimmed()) log.read(after);
}

change_page read_changes(sqlite::connection& db, const table_set& tables,
                         const planner::predicate_set& predicates, const change_query& query) {
  if (query.limit == 0) throw error{errc::bad_option, "limit must be at least 1"};
  const sqlite::snapshot one_state{db};
  require_captured(db, tables, query.from);
  change_log log{db};
  change_page page{.position = query.after.value_or(log.trimmed()), .head = log.head()};
  require_kept(db, page.position);

  const shard_filter wanted{.collections = query.from};
  std::size_t bytes = 0;
  log.scan(page.position, [&](const log_record& record) {
    page.position = record.position;
    if (!wanted.accepts(record)) return true;
    auto next = to_change(record);
    if (!predicates.restrict(next)) return true;
    page.changes.push_back(std::move(next));
    bytes += record.old_image.size() + record.new_image.size();
    return page.changes.size() < query.limit && bytes < 4 * log_chunk_bytes;
  });
  return page;
}

}  // namespace millrace
