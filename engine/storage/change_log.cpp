#include "engine/storage/change_log.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "engine/invariant.hpp"
#include "engine/storage/times.hpp"

namespace millrace {
namespace {

std::uint64_t count_at(const sqlite::statement& row, int column) {
  return static_cast<std::uint64_t>(row.integer(column));
}

bool has_checkpoint_before(sqlite::connection& db, log_position position) {
  return db.query("SELECT 1 FROM _millrace_checkpoints WHERE position < ?", position).step();
}

}  // namespace

log_end change_log::end() {
  auto row = db_.query("SELECT last, end_bytes FROM _millrace_log ORDER BY last DESC LIMIT 1");
  return row.step() ? log_end{count_at(row, 0), count_at(row, 1)} : log_end{trimmed(), 0};
}

log_position change_log::trimmed() {
  return db_.scalar("SELECT value FROM _millrace_meta WHERE name = 'trimmed'")
      .to_number<log_position>();
}

// Gaps are also listed in `_millrace_meta`, so that finding them does not read the whole log.
std::vector<std::pair<log_position, log_position>> change_log::gaps() {
  std::vector<std::pair<log_position, log_position>> all;
  for (auto row = db_.query("SELECT CAST(substr(name, 5) AS INTEGER), value FROM _millrace_meta "
                            "WHERE name GLOB 'gap:*'");
       row.step();)
    all.emplace_back(count_at(row, 0), count_at(row, 1));
  return all;
}

void change_log::skip_to(log_position position, timestamp now) {
  const auto first = head() + 1;
  INVARIANT(position >= first);
  append({first, position, now, gap_chunk_bytes()});
  db_.run("INSERT INTO _millrace_meta VALUES (?, ?)", fmt::format("gap:{}", first), position);
}

std::uint64_t change_log::count_after(log_position position) {
  auto count = std::max(head(), position) - position;
  for (const auto& [first, last] : gaps())
    if (position < last) count -= last - std::max(position, first - 1);
  return count;
}

bool change_log::is_lost(log_position position) {
  return std::ranges::any_of(
      gaps(), [&](const auto& gap) { return gap.first <= position && position < gap.second; });
}

std::optional<log_backlog> change_log::backlog_after(log_position position) {
  auto row = db_.query(
      "SELECT time, end_bytes - length(changes) FROM _millrace_log WHERE last > ? ORDER BY last",
      position);
  if (!row.step()) return std::nullopt;
  return log_backlog{time_at(row, 0), end().bytes - count_at(row, 1)};
}

std::vector<chunk_ptr> change_log::read(log_position after) {
  std::vector<chunk_ptr> chunks;
  auto row =
      db_.query("SELECT first, last, time, changes FROM _millrace_log WHERE last > ? ORDER BY last",
                std::min<log_position>(after, std::numeric_limits<std::int64_t>::max()));
  for (std::size_t bytes = 0; bytes < log_chunk_bytes && row.step();) {
    if (count_at(row, 0) - 1 > (chunks.empty() ? after : chunks.back()->last)) break;
    chunks.push_back(std::make_shared<log_chunk>(
        log_chunk{count_at(row, 0), count_at(row, 1), time_at(row, 2), std::string{row.bytes(3)}}));
    bytes += chunks.back()->bytes.size();
  }
  if (!chunks.empty() || after >= head()) return chunks;
  if (const auto gone = trimmed(); after < gone)
    throw error{errc::log_trimmed,
                fmt::format("the change after position {} is no longer kept; the oldest is {}",
                            after, gone + 1)};
  throw error{errc::corrupt_log, fmt::format("the change log lacks position {}", after + 1)};
}

log_end change_log::append(const log_chunk& chunk) {
  const auto before = end();
  INVARIANT(chunk.first == before.position + 1);
  INVARIANT(chunk.last >= chunk.first);
  const log_end after{chunk.last, before.bytes + chunk.bytes.size()};
  db_.run("INSERT INTO _millrace_log VALUES (?, ?, ?, ?, ?)", chunk.last, chunk.first,
          millis(chunk.time), after.bytes, sqlite::blob{chunk.bytes});
  return after;
}

bool change_log::trim(const log_retention& keep, timestamp now, log_position limit,
                      std::uint64_t max_bytes) {
  const auto [head, total] = end();
  INVARIANT(limit <= head);
  log_position through = 0;
  std::uint64_t removed = 0;
  for (auto row = db_.query("SELECT last, time, end_bytes, length(changes) FROM _millrace_log");
       removed < max_bytes && row.step() && count_at(row, 0) <= limit;) {
    const auto kept_bytes = total - count_at(row, 2) + count_at(row, 3);
    if (now - time_at(row, 1) < keep.age && kept_bytes <= keep.bytes) break;
    through = count_at(row, 0);
    removed += count_at(row, 3);
  }
  if (through == 0) return false;
  INVARIANT(!has_checkpoint_before(db_, through));
  db_.run("DELETE FROM _millrace_log WHERE last <= ?", through);
  db_.run("UPDATE _millrace_meta SET value = ? WHERE name = 'trimmed'", through);
  return removed >= max_bytes;
}

}  // namespace millrace
