#include "cdc/views/progress.hpp"

#include <fmt/format.h>

namespace millrace {

view_progress read_progress(sqlite::connection& db, std::string_view view) {
  auto row = db.query(
      "SELECT position, backfill_input, backfill_rowid FROM _millrace_checkpoints "
      "WHERE kind = ? AND name = ? AND shard = 0",
      kind::view, view);
  if (!row.step())
    throw error{errc::database, fmt::format("the view \"{}\" has no checkpoint", view)};
  view_progress stored{static_cast<log_position>(row.integer(0))};
  if (!row.is_null(1)) stored.backfill = {static_cast<std::size_t>(row.integer(1)), row.integer(2)};
  return stored;
}

void write_progress(sqlite::connection& db, std::string_view view, const view_progress& progress) {
  const auto& cursor = progress.backfill;
  db.run(
      "INSERT OR REPLACE INTO _millrace_checkpoints "
      "(kind, name, shard, position, backfill_input, backfill_rowid) VALUES (?, ?, 0, ?, ?, ?)",
      kind::view, view, progress.position, cursor ? std::optional{cursor->source} : std::nullopt,
      cursor ? std::optional{cursor->rowid} : std::nullopt);
}

}  // namespace millrace
