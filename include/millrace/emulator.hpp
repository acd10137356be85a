#pragma once

#include <filesystem>
#include <limits>

#include "millrace/store.hpp"

// A change stream for unit tests, driven by hand. docs/emulator.md describes it.
namespace millrace {

enum class emulator_mode {
  immediate,  ///< Delivers each change once it is committed. `flush` waits for that.
  queued,     ///< Delivers only in `pump` and `advance_clock`.
  record,     ///< Only records.
  replay,     ///< Delivers only what `replay` is given.
};

enum class emulator_clock { real, simulated };

enum class redelivery {
  failed_only,         ///< This can apply a key's older image after a newer one.
  from_first_failure,  ///< As durable consumers and AWS Lambda do.
};

struct emulator_options {
  /// The collections whose changes it streams. By default, none.
  std::vector<std::string> models;
  emulator_mode mode = emulator_mode::immediate;
  /// By default it is simulated in queued mode, and real in the others.
  std::optional<emulator_clock> clock;
  std::size_t batch_size = 100;
  std::size_t max_retries = 3;
  /// With `latest`, a subscriber misses what was written before it subscribed.
  starting_position start = starting_position::trim_horizon;
  std::uint64_t seed = 1;
  std::size_t shard_count = default_shard_count;
  millrace::redelivery redelivery = millrace::redelivery::failed_only;
  /// For its store, which is always in memory.
  options store;
};

/// The members of `delivery_faults` to change. Those left out stay as they are.
struct fault_spec {
  std::optional<double> duplicate;
  std::optional<bool> reorder;
  std::optional<delivery_faults::delay_range> delay;
  std::optional<double> drop_then_redeliver;
  std::optional<double> partial_batch_failure;
};

struct event_log {
  std::uint64_t seed = 1;
  std::vector<change_record> events;

  /// As JSON Lines. Both throw MR2004, and `load` does for a file that has been cut short.
  void save(const std::filesystem::path& file) const;
  static event_log load(const std::filesystem::path& file);
};

struct replay_options {
  bool shuffle = false;  ///< Interleaves the shards at random. Each stays in order.
  double duplicate = 0;  ///< The probability that a record comes twice.
};

using recompute_hook = std::function<void(const std::string& ref, const change_record& next)>;

/// A store, and a consumer of it on the production actors. They run on the caller's thread whenever
/// it waits for either, in an order that the seed picks, so use both from one thread.
class emulator {
public:
  explicit emulator(const json::value& model, const emulator_options& settings = {});
  emulator(const emulator&) = delete;
  emulator& operator=(const emulator&) = delete;
  ~emulator();

  const store& db() const;

  /// Sets the one handler, in place of any other. It resumes from the checkpoints.
  void subscribe(batch_handler handler) const;
  void unsubscribe() const;

  /// Waits for the deliveries that need no `pump`.
  void flush() const;
  /// Delivers what is due, retries included, until none is left or `max_batches` have gone.
  void pump(std::size_t max_batches = std::numeric_limits<std::size_t>::max()) const;
  /// Moves the clock, and then pumps. Throws MR0001 if the clock is real.
  void advance_clock(std::chrono::milliseconds span) const;
  /// The time since 2020-01-01T00:00:00Z, where the simulated clock starts.
  std::chrono::milliseconds now() const;

  /// Throws MR0001 for a value out of range, and for a delay outside queued mode.
  void fault(const fault_spec& changes) const;

  /// Once both are set, `hook` is called with `ref` for each record that is about to be delivered.
  void inject_concurrent_recompute(std::string ref) const;
  void on_concurrent_recompute(recompute_hook hook) const;

  /// Every change that has been streamed, in any mode.
  event_log record() const;
  /// Delivers the log's events to the subscriber, in this emulator's shards.
  void replay(const event_log& log, const replay_options& settings = {}) const;

  /// By shard id, the sequence number up to which every record is settled, if there is one.
  std::map<std::string, std::string> checkpoints() const;
  std::vector<dead_letter> dead_letters() const;

  /// Starts afresh from the seed, with only the documents, the models and the subscriber kept.
  void reset() const;
  /// Stops streaming, and capturing what only it needed. The store stays open.
  void close() const;

private:
  class impl;
  static store_parts& parts_of(const store& db) { return *db.parts_; }

  std::unique_ptr<impl> impl_;
};

}  // namespace millrace
