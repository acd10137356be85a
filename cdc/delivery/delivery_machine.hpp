#pragma once

#include <deque>
#include <random>

#include "cdc/delivery/record.hpp"

namespace millrace {

struct delivery_policy {
  std::size_t batch_size = 100;
  std::optional<std::size_t> max_retries;  ///< Empty never makes a dead letter.
  retry_backoff backoff;
  /// Redelivers only what failed, and not all that follows it, at the cost of order.
  bool failed_only = false;
};

/// The faults in force.
struct fault_plan {
  delivery_faults faults;
  bool spends_retries = true;
  /// Told of each fault that is drawn, and returns whether it fires.
  std::function<bool(delivery_fault, log_position)> fires;
};

/// Throws MR0001 for a probability or a delay that is out of range.
void validate(const delivery_faults& faults);

/// Draws an event of that probability, the same way with every standard library.
bool happens(double probability, std::mt19937_64& random);

/// What one batch's outcome means, to be committed before the machine accepts it.
struct verdict {
  enum class fate { again, done, spared, failed, dead };
  struct death {
    pending_record source;
    std::size_t attempts;
    std::string reason;
  };

  checkpoint reached;
  std::size_t attempts = 0;           ///< Spent by the record that follows `reached`.
  std::vector<std::size_t> writes;    ///< Those of the batch's staged writes that commit.
  std::vector<std::int64_t> letters;  ///< The redriven letters that succeeded.
  std::vector<death> deaths;

  std::vector<fate> fates;  ///< Of the first pending records.
  bool bisects = false;
  std::optional<std::chrono::milliseconds> deferral;
};

/// One shard's delivery contract: batches, retries, bisection, dead letters and injected faults.
/// One batch is in flight at a time: `take`, then `judge`, then `accept`.
class delivery_machine {
public:
  using time = std::chrono::steady_clock::time_point;

  delivery_machine(delivery_policy policy, std::uint64_t seed) : policy_{policy}, random_{seed} {}

  /// Forgets every record, to go on from what is stored.
  void restart(const checkpoint& stored, std::size_t attempts);
  void append(record_range more, time now);

  bool empty() const { return pending_.empty(); }
  /// Where the next range of records starts.
  const checkpoint& loaded() const { return loaded_; }

  /// When the next batch may go. There must be a record.
  time due(const fault_plan& plan);
  /// The records of a batch that is due.
  std::vector<held_record> take(time now, const fault_plan& plan);
  verdict judge(const record_batch& outcome) const;
  void accept(const verdict& committed, time now);

private:
  struct entry {
    pending_record source;
    time arrived;
    std::optional<time> due;
    std::size_t attempts = 0;
    bool was_dropped = false;
    bool was_delivered = false;
  };
  struct slot {
    std::size_t pending;
    bool is_copy = false;
    verdict::fate fate = verdict::fate::done;  // Unless the handler fails it.
  };

  time due_of(entry& next, const fault_plan& plan);
  void fill_flight(time now, const fault_plan& plan);
  bool draws(delivery_fault fault, double probability, const entry& next, const fault_plan& plan);
  std::map<std::size_t, std::string> assign_fates(const record_batch& outcome, verdict& out) const;
  void choose_writes(const record_batch& outcome, verdict& out) const;
  std::chrono::milliseconds backoff(std::size_t attempts) const;

  delivery_policy policy_;
  std::mt19937_64 random_;
  std::deque<entry> pending_;
  checkpoint loaded_;
  std::size_t stored_attempts_ = 0;  // Of the first record to arrive after a restart.
  std::size_t suspects_ = 0;         // How many of the first records hide one that fails its batch.
  time retry_at_ = time::min();
  std::vector<slot> flight_;  // In the batch's order.
};

}  // namespace millrace
