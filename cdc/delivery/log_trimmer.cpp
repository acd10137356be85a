#include "cdc/delivery/log_trimmer.hpp"

#include <algorithm>

#include "cdc/delivery/consumer_table.hpp"
#include "engine/catalog/catalog.hpp"

namespace millrace {

bool log_trimmer::is_due(timestamp now, std::uint64_t log_bytes) const {
  const auto added = log_bytes - std::min(log_bytes, log_bytes_then_);
  return is_unfinished_ || added >= std::min<std::uint64_t>(log_chunk_bytes, retention_.bytes) ||
         abs(now - trimmed_at_) >=
             std::min<std::chrono::milliseconds>(std::chrono::minutes{1}, retention_.age);
}

std::vector<std::string> log_trimmer::trim_if_due(writer& out) {
  out.flush_log();
  const auto before = out.committed_end();
  const auto after = out.flushed_end();
  if (after.position == before.position || !is_due(out.now(), after.bytes)) return {};
  auto& db = out.db();
  for (const auto& name : consumer_table::names(db)) consumer_table{db, name}.enforce_cap(db);
  auto warnings = new_warnings(db, out.now());
  const auto consumed = catalog{db}.consumed().value_or(after.position);
  // The last commit always stays, so that a reader who is caught up can never miss it.
  const auto limit = std::min(consumed, before.position);
  const auto budget = 2 * (log_chunk_bytes + after.bytes - before.bytes);
  is_unfinished_ = change_log{db}.trim(retention_, out.now(), limit, budget);
  trimmed_at_ = out.now();
  log_bytes_then_ = after.bytes;
  return warnings;
}

std::vector<std::string> log_trimmer::new_warnings(sqlite::connection& db, timestamp now) {
  auto current = consumer_warnings(db, retention_, now);
  const auto before = std::exchange(warned_, current);
  std::erase_if(current, [&](const auto& one) { return std::ranges::count(before, one) > 0; });
  return current;
}

}  // namespace millrace
