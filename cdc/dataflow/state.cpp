#include "cdc/dataflow/state.hpp"

#include <boost/endian/conversion.hpp>

#include "engine/query/functions/aggregates.hpp"

namespace millrace::relational::dataflow {
namespace {

using sqlite::blob;

constexpr std::size_t length_bytes = 4;

state_entry entry_in(const sqlite::statement& row) {
  return {row.integer(0), row.integer(1), std::string{row.bytes(2)}};
}

// `row` and the changes from `next` to `end` both run in the direction that `sign` gives.
template <class Iterator>
circuit_state::entries merge_entries(sqlite::statement row, Iterator next, const Iterator& end,
                                     int sign, std::size_t most) {
  circuit_state::entries found;
  for (bool has_row = row.step(); found.size() < most && (has_row || next != end);) {
    const int order = !has_row ? 1 : next == end ? -1 : sign * row.bytes(3).compare(next->first);
    auto entry = order <= 0 ? entry_in(row) : state_entry{};
    if (order >= 0) entry.add(next->second);
    if (entry.weight != 0)
      found.emplace_back(order <= 0 ? row.bytes(3) : next->first, std::move(entry));
    if (order <= 0) has_row = row.step();
    if (order >= 0) ++next;
  }
  return found;
}

}  // namespace

void state_entry::add(const state_entry& change) {
  weight += change.weight;
  matches += change.matches;
  if (!change.value.empty()) value = change.value;
}

void state_table::install(sqlite::connection& db) {
  db.execute(R"(
    CREATE TABLE _millrace_view_state (
      view INTEGER, key BLOB, weight INTEGER NOT NULL, matches INTEGER NOT NULL, value BLOB,
      PRIMARY KEY (view, key)) STRICT, WITHOUT ROWID)");
}

state_entry state_table::find(std::string_view key) const {
  auto row = db_.query(
      "SELECT weight, matches, value FROM _millrace_view_state WHERE view = ? AND key = ?", view_,
      blob{key});
  return row.step() ? entry_in(row) : state_entry{};
}

void state_table::apply(const state_changes& changes) const {
  for (const auto& [key, change] : changes) {
    const auto& [weight, matches, value] = change;
    const auto replacement = value.empty() ? std::nullopt : std::optional{blob{value}};
    if (weight > 0)
      db_.run(
          "INSERT INTO _millrace_view_state VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT DO UPDATE "
          "SET weight = weight + ?3, matches = matches + ?4, value = coalesce(?5, value)",
          view_, blob{key}, weight, matches, replacement);
    else if (weight == 0 ||
             db_.run("DELETE FROM _millrace_view_state WHERE view = ? AND key = ? AND weight = ?",
                     view_, blob{key}, -weight) == 0)
      db_.run(
          "UPDATE _millrace_view_state SET weight = weight + ?3, matches = matches + ?4, "
          "value = coalesce(?5, value) WHERE view = ?1 AND key = ?2",
          view_, blob{key}, weight, matches, replacement);
  }
}

state_entry circuit_state::find(const std::string& key) const {
  auto entry = stored_.find(key);
  if (const auto change = pending_.find(key); change != pending_.end()) entry.add(change->second);
  return entry.weight != 0 ? entry : state_entry{};
}

void circuit_state::add(std::string key, const state_entry& change) {
  constexpr std::size_t overhead = 128;
  const auto [place, is_new] = pending_.try_emplace(std::move(key));
  if (is_new) bytes_ += overhead + place->first.size() + change.value.size();
  auto& sum = place->second;
  sum.add(change);
  if (sum.weight == 0 && sum.matches == 0 && sum.value.empty()) pending_.erase(place);
}

circuit_state::entries circuit_state::read(const key_range& range, std::size_t most,
                                           bool backwards) const {
  if (range.from >= range.to) return {};
  auto rows =
      stored_.db_.query(backwards ? "SELECT weight, matches, value, key FROM _millrace_view_state "
                                    "WHERE view = ? AND key >= ? AND key < ? ORDER BY key DESC"
                                  : "SELECT weight, matches, value, key FROM _millrace_view_state "
                                    "WHERE view = ? AND key >= ? AND key < ? ORDER BY key",
                        stored_.view_, blob{range.from}, blob{range.to});
  const auto first = pending_.lower_bound(range.from);
  const auto end = pending_.lower_bound(range.to);
  if (!backwards) return merge_entries(std::move(rows), first, end, 1, most);
  return merge_entries(std::move(rows), std::reverse_iterator{end}, std::reverse_iterator{first},
                       -1, most);
}

void circuit_state::each_batch(key_range range,
                               query::function_ref<void(const entries&)> visit) const {
  for (;;) {
    const auto batch = read(range, batch_rows);
    if (!batch.empty()) visit(batch);
    if (batch.size() < batch_rows) return;
    range.from = batch.back().first + '\0';
  }
}

std::string key_of_row(std::string prefix, std::string_view row) {
  std::array<unsigned char, length_bytes> length{};
  boost::endian::store_big_u32(length.data(), static_cast<std::uint32_t>(row.size()));
  prefix += row;
  prefix.append(length.begin(), length.end());
  return prefix;
}

std::string_view row_in(std::string_view key) {
  key.remove_suffix(length_bytes);
  return key.substr(
      key.size() -
      boost::endian::load_big_u32(reinterpret_cast<const unsigned char*>(key.data()) + key.size()));
}

}  // namespace millrace::relational::dataflow
