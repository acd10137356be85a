#pragma once

#include "cdc/delivery/delivery_machine.hpp"
#include "cdc/delivery/stall.hpp"
#include "engine/catalog/catalog.hpp"
#include "millrace/options.hpp"

// What the file holds about consumers. Callers hold a transaction or a snapshot.
namespace millrace {

namespace kind {
inline constexpr std::string_view consumer = "consumer";
}

/// One shard's row.
struct shard_state {
  /// Rises with every write. A write must name the version that it last saw, which fences both the
  /// lease and the checkpoint.
  std::int64_t version = 0;
  checkpoint reached;
  std::size_t attempts = 0;
  std::string holder;  ///< Empty if there is no lease.
  timestamp renewed;
  timestamp expires;
  bool has_redrives = false;

  /// A lease that was renewed in the future dates from before the clock was set back, and is void.
  bool is_leased(timestamp now) const { return !holder.empty() && renewed <= now && now < expires; }
};

/// Where a consumer last started from: set by a reset, or by a change in the number of shards.
struct consumer_origin {
  std::vector<std::string> snapshot_sources;
  /// The checkpoints under each earlier shard count. Records before them are not delivered again.
  std::vector<std::vector<log_position>> handled;
};

/// One consumer's rows. It remembers the generation of the consumer's definition, and its reads
/// throw MR2010 once the file has another.
class consumer_table {
public:
  /// Throws JD2004 if there is no such consumer.
  consumer_table(sqlite::connection& db, std::string_view name);

  /// Registers `wanted`, writing only if it differs. `sources` are the collections that it reads.
  static void define(sqlite::connection& db, const std::string& name,
                     const consumer_definition& wanted, const std::vector<std::string>& sources);
  static std::vector<std::string> names(sqlite::connection& db);

  const std::string& name() const { return name_; }
  const consumer_definition& defined() const { return defined_; }
  /// Whether `other` would select and shard the same records.
  bool matches(const consumer_definition& other) const;

  /// These throw MR2009 if the consumer is cut off.
  std::vector<shard_state> shards(sqlite::connection& db) const;
  shard_state shard(sqlite::connection& db, std::size_t index) const;
  consumer_origin origin(sqlite::connection& db) const;

  /// Replaces the shard's row, whose version must be that of `next`, and applies the verdict's
  /// changes to dead letters. Returns the row with its new version.
  shard_state store(sqlite::connection& db, std::size_t index, shard_state next,
                    const verdict& outcome) const;

  /// Gives each lease back the time that the stall took. Versions stay the same, so that each
  /// holder's next write is still accepted.
  void extend_leases(sqlite::connection& db, const stall& waited) const;

  /// The `state` of `status`, without the cost of counting dead letters.
  std::string_view state(sqlite::connection& db, const log_retention& keep, timestamp now) const;
  consumer_status status(sqlite::connection& db, const log_retention& keep, timestamp now) const;

  std::vector<dead_letter> dead_letters(sqlite::connection& db, std::int64_t after,
                                        std::size_t limit) const;
  /// The shard's next batch of letters that wait to be delivered again.
  record_range redriven(sqlite::connection& db, std::size_t index) const;
  std::size_t redrive(sqlite::connection& db, std::optional<std::int64_t> id) const;
  std::size_t discard(sqlite::connection& db, std::optional<std::int64_t> id) const;

  void reset(sqlite::connection& db, starting_position start,
             const std::vector<std::string>& sources) const;
  void reset(sqlite::connection& db, const checkpoint& to, const consumer_origin& from = {}) const;
  void drop(sqlite::connection& db) const;

  /// Lets the log be trimmed past the consumer if it holds back more than its cap.
  void enforce_cap(sqlite::connection& db) const;

private:
  void require_current(sqlite::connection& db) const;
  std::vector<shard_state> read_shards(sqlite::connection& db,
                                       std::optional<std::size_t> only = std::nullopt) const;
  void write_shard(sqlite::connection& db, std::size_t index, const shard_state& row) const;
  void reshard(sqlite::connection& db, const std::vector<shard_state>& before) const;
  [[noreturn]] void refuse_cut_off() const;

  std::string name_;
  std::int64_t generation_;
  consumer_definition defined_;
};

/// A sentence, with the remedy, for each consumer that is abandoned or cut off.
std::vector<std::string> consumer_warnings(sqlite::connection& db, const log_retention& keep,
                                           timestamp now);

}  // namespace millrace
