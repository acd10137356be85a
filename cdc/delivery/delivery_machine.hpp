#pragma once

#include <deque>
#include <random>

#include "cdc/delivery/record.hpp"

namespace millrace {

struct delivery_policy {
  std::size_t batch_size = 100;
  std::optional<std::size_t> max_retries;  ///< If empty, a record is retried for ever.
  retry_backoff backoff;
  /// Redelivers only what failed, and not all that follows it, at the cost of order.
  bool failed_only = false;
};

/// The faults to inject.
struct fault_plan {
  delivery_faults faults;
  bool spends_retries = true;  ///< Whether an injected failure counts as an attempt.
  /// Called with each fault that is drawn. Returns whether to inject it.
  std::function<bool(delivery_fault, log_position)> fires;
};

/// Throws MR0001 for a probability or a delay that is out of range.
void validate(const delivery_faults& faults);

/// Returns true with that probability, and gives the same results with every standard library.
bool happens(double probability, std::mt19937_64& random);

/// What to commit for one batch. The machine accepts it only once it is committed.
struct verdict {
  enum class disposition {
    again,  ///< It is delivered again at once, and spends no attempt.
    done,
    failed_uncounted,  ///< It is delivered again after a backoff, and spends no attempt.
    failed,            ///< It is delivered again after a backoff.
    dead,              ///< It becomes a dead letter.
  };
  struct new_dead_letter {
    pending_record source;
    std::size_t attempts;
    std::string reason;
  };

  checkpoint reached;
  std::size_t attempts = 0;           ///< Those spent by the first record after `reached`.
  std::vector<std::size_t> writes;    ///< The indexes of the staged writes to commit.
  std::vector<std::int64_t> letters;  ///< The redriven letters that succeeded.
  std::vector<new_dead_letter> deaths;

  std::vector<disposition> dispositions;  ///< By pending record, up to the batch's last.
  bool bisects = false;  ///< Whether to halve the batch, to find the record at fault.
  std::optional<std::chrono::milliseconds> deferral;
};

/// One shard's delivery contract: batches, retries, bisection, dead letters and injected faults.
/// One batch is in flight at a time: `take`, then `judge`, then `accept`.
class delivery_machine {
public:
  using time = std::chrono::steady_clock::time_point;

  delivery_machine(delivery_policy policy, std::uint64_t seed) : policy_{policy}, random_{seed} {}

  /// Forgets every record and any batch in flight, and goes on from the stored checkpoint.
  void restart(const checkpoint& stored, std::size_t attempts);
  void append(record_range more, time now);

  bool empty() const { return pending_.empty(); }
  /// Where the next range of records starts.
  const checkpoint& loaded() const { return loaded_; }

  /// When the next batch may be taken. The machine must not be empty.
  time due(const fault_plan& plan);
  /// Puts the next batch in flight, and returns its records. It must be due.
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
    std::size_t pending;  // An index into `pending_`.
    bool is_copy = false;
    verdict::disposition disposition = verdict::disposition::done;  // Unless the handler fails it.
  };

  time due_of(entry& next, const fault_plan& plan);
  void fill_batch(time now, const fault_plan& plan);
  bool draws(delivery_fault fault, double probability, const entry& next, const fault_plan& plan);
  std::map<std::size_t, std::string> assign_dispositions(const record_batch& outcome,
                                                         verdict& out) const;
  void choose_writes(const record_batch& outcome, verdict& out) const;
  std::chrono::milliseconds backoff(std::size_t attempts) const;

  delivery_policy policy_;
  std::mt19937_64 random_;
  std::deque<entry> pending_;
  checkpoint loaded_;
  std::size_t stored_attempts_ = 0;  // Already spent by the first record after a restart.
  // How many of the first records include the one that fails its batch.
  std::size_t bisecting_ = 0;
  time retry_at_ = time::min();
  std::vector<slot> in_flight_;  // In the batch's order.
};

}  // namespace millrace
