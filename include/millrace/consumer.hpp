#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "millrace/change.hpp"
#include "millrace/handle.hpp"

// Durable consumers. docs/consumers.md describes the delivery contract.
namespace millrace {

class store_parts;

enum class starting_position {
  trim_horizon,  ///< The oldest change that the log keeps.
  latest,        ///< The next change.
  snapshot,      ///< Each existing document as an insert, and every change to it from then on.
};

/// The wait before a retry doubles from `base`, up to `cap`.
struct retry_backoff {
  std::chrono::milliseconds base{200};
  std::chrono::milliseconds cap{60'000};
};

/// Lives in the file, from the first writable open that has it in `options::consumers`.
struct consumer_definition {
  /// The collections and views to read, which are then captured. By default, every collection.
  std::vector<std::string> from;
  /// Some of "INSERT", "MODIFY" and "REMOVE". By default, all.
  std::vector<std::string> events;
  /// A condition, in SQL or as a query document, over `old`, `new` and `it`, the later of the two.
  std::optional<json::value> where;
  /// Takes only changes that make `where` true: it fails for the old document, or there is none.
  bool enters = false;
  /// Shards run in parallel, each in order. All changes to one key share a shard.
  std::size_t shard_count = default_shard_count;
  /// Counts only when the consumer is first registered.
  starting_position start = starting_position::trim_horizon;
  std::size_t batch_size = 100;
  /// A record that fails once more than this becomes a dead letter. Empty retries for ever.
  /// With the default backoff, 20 retries ride out an outage of 12 minutes.
  std::optional<std::size_t> max_retries = 20;
  retry_backoff backoff;
  /// How long after its process dies a shard is taken over.
  std::chrono::milliseconds lease{10'000};
  /// Cuts the consumer off (MR2009) once it holds back this much log. By default, never.
  std::optional<std::uint64_t> max_lag_bytes;
};

/// A change as a handler gets it.
struct change_record : change {
  /// `position` in 20 digits, or DynamoDB's number in 40. Within a stream, these sort as text.
  std::string sequence_number;
  bool snapshot = false;  ///< An existing document, as of `position`, which others may share.
  bool redriven = false;  ///< A former dead letter: newer changes to its key may have gone before.
  std::size_t shard_count = default_shard_count;  ///< Its consumer's, which decides `shardId`.
};

change_record to_record(change source);

/// The change's event, with `"snapshot": true` or `"redriven": true` where that holds.
json::object to_event(const change_record& source);
/// Deleted, since this would treat the record as a plain change, and lose those marks. A record has
/// its own `shard_count`.
json::object to_event(const change_record& source, std::size_t shard_count) = delete;

/// One shard's next records, in order, and what the handler makes of them. A record succeeds unless
/// it is failed. The first failure, and every record after it, is delivered again.
class record_batch {
public:
  struct staged_write {
    std::optional<std::size_t> record;  ///< Its index, unless the write is for the whole batch.
    operation write;
  };

  explicit record_batch(std::vector<change_record> records, std::size_t shard = 0);

  const std::vector<change_record>& records() const { return records_; }
  auto begin() const { return records_.cbegin(); }
  auto end() const { return records_.cend(); }
  std::size_t shard() const { return shard_; }

  void fail(const change_record& record, std::string reason = "the handler failed it");
  /// A number that names no one record of this batch fails it all.
  void fail(std::string_view sequence_number, std::string reason = "the handler failed it");
  /// As `fail`, for a record that can never succeed: it becomes a dead letter with no retry.
  void give_up(const change_record& record, std::string reason);
  /// As throwing does: the batch is halved until the record at fault is alone.
  void fail_all(std::string reason);
  /// Has the whole batch delivered again after `delay`, and spends no retry. This is for when no
  /// record is at fault, as in an outage or a shutdown. It overrides failures and staged writes.
  void defer(std::chrono::milliseconds delay) { deferral_ = delay; }

  /// Stages a write that commits with the checkpoint past `record`, and so happens exactly once.
  /// If the store refuses it, that record fails.
  void stage(const change_record& record, operation write);
  /// Stages a write that stands for every record here. It commits only if they all succeed.
  void stage(operation write);

  /// The reasons, by index of record.
  const std::map<std::size_t, std::string>& failures() const { return failures_; }
  bool has_given_up(std::size_t index) const { return given_up_.contains(index); }
  const std::optional<std::string>& whole_failure() const { return whole_failure_; }
  const std::optional<std::chrono::milliseconds>& deferral() const { return deferral_; }
  const std::vector<staged_write>& staged() const { return staged_; }

private:
  std::optional<std::size_t> index_of(const change_record& record);

  std::vector<change_record> records_;
  std::size_t shard_;
  std::map<std::size_t, std::string> failures_;
  std::set<std::size_t> given_up_;
  std::optional<std::string> whole_failure_;
  std::optional<std::chrono::milliseconds> deferral_;
  std::vector<staged_write> staged_;
};

/// Runs on a pool thread, for several shards at once. It may block, and may use the store.
using batch_handler = std::function<void(record_batch&)>;

enum class delivery_fault { duplicate, reorder, delay, drop_then_redeliver, partial_batch_failure };

/// In the order of `delivery_fault`.
inline constexpr std::array<std::string_view, 5> delivery_fault_names{
    "duplicate", "reorder", "delay", "dropThenRedeliver", "partialBatchFailure"};

/// Faults to test a handler with. Each number is a probability for each record.
struct delivery_faults {
  struct delay_range {
    std::chrono::milliseconds min{0};
    std::chrono::milliseconds max{0};
  };

  double duplicate = 0;              ///< It is delivered again although it succeeded.
  bool reorder = false;              ///< Each batch is shuffled, which breaks the contract.
  delay_range delay;                 ///< It waits this long, as do those behind it.
  double drop_then_redeliver = 0;    ///< It is missing from its first batch.
  double partial_batch_failure = 0;  ///< It counts as failed, whatever the handler says.
};

struct consume_options {
  /// Told why delivery ended: the consumer was redefined or dropped (MR2010), was cut off (MR2009),
  /// or met a damaged log (JD2050). That is also logged.
  std::function<void(std::exception_ptr)> on_error;
  delivery_faults faults;
  std::uint64_t fault_seed = 1;
};

/// Delivers a consumer's records for as long as it lives.
class [[nodiscard]] running_consumer {
public:
  struct impl;
  explicit running_consumer(std::shared_ptr<impl> state);
  running_consumer(running_consumer&&) noexcept = default;
  running_consumer& operator=(running_consumer&& other) noexcept;
  ~running_consumer();

  /// Waits until every change committed before the call, the snapshot and every redriven letter
  /// has succeeded or is a dead letter, in whichever process. Throws what keeps that from
  /// happening, and MR2012 if it is stopped first.
  void drain() const;

  /// Lets calls in progress finish, commits their results and hands the shards over. It waits for
  /// that, except in a handler, a continuation or a transaction. The destructor stops too.
  void stop() const;

  /// How often the fault has been injected.
  std::uint64_t times_fired(delivery_fault fault) const;

private:
  detail::handle<impl> impl_;
};

struct consumer_status {
  std::string name;
  /// "active"; "snapshot" until that is delivered; "abandoned" while nobody runs it and it holds
  /// the log past its retention; or "cut off".
  std::string state;
  log_position position = 0;              ///< The lowest checkpoint.
  std::uint64_t lag = 0;                  ///< Changes in the log past `position`.
  std::vector<log_position> checkpoints;  ///< By shard. None if it is cut off.
  std::uint64_t dead_letters = 0;
};

struct dead_letter {
  std::int64_t id = 0;
  change_record record;
  std::size_t attempts = 0;
  std::string reason;
  timestamp time;
  bool redriving = false;  ///< Whether it waits to be delivered again.
};

/// A durable consumer in the file. A cheap handle, callable from any thread outside a transaction.
class consumer {
public:
  /// Runs it here. Other processes may too: each shard is in one of them at a time.
  running_consumer start(batch_handler handler, consume_options settings = {}) const;

  consumer_status status() const;

  /// Oldest first. For the next page, pass the last id as `after`.
  std::vector<dead_letter> dead_letters(std::int64_t after = 0, std::size_t limit = 1000) const;
  /// Has one dead letter, or all, delivered again with fresh retries. Returns how many.
  std::size_t redrive(std::optional<std::int64_t> id = std::nullopt) const;
  /// Deletes one dead letter, or all. Returns how many.
  std::size_t discard(std::optional<std::int64_t> id = std::nullopt) const;

  /// Moves every shard, running or not, and revives a consumer that was cut off.
  void reset(starting_position start) const;
  /// Throws MR2009 unless the log can go on from `after`.
  void reset(log_position after) const;

  /// Removes it from the file with its checkpoints and dead letters.
  void drop() const;

private:
  friend class job_queue;
  friend class store;
  consumer(std::shared_ptr<store_parts> store, std::string name);

  detail::handle<store_parts> parts_;
  std::string name_;
};

}  // namespace millrace
