#include "actors/consumers/consumer_shard.hpp"

#include "actors/consumers/consumer_run.hpp"
#include "actors/log/delivery.hpp"
#include "engine/overloaded.hpp"
#include "engine/storage/write_error.hpp"

namespace millrace {
struct shard_signalled {
  shard_signal signal;
};
struct wakeup_due {};
struct records_read {
  std::uint64_t epoch = 0;
  record_range found;
  std::exception_ptr failure;
};
struct batch_handled {
  std::uint64_t epoch = 0;
  std::shared_ptr<handled_batch> outcome;
};
struct shard_written {
  shard_seen found;
  bool accepted = false;
  std::optional<std::string> refused_write;  // Why the store would not take a staged write.
  std::exception_ptr failure;
  bool stalled = false;  // Whether it failed after a long wait for the write lock.
};
}  // namespace millrace

MILLRACE_MESSAGE(shard_signalled)
MILLRACE_MESSAGE(wakeup_due)
MILLRACE_MESSAGE(records_read)
MILLRACE_MESSAGE(batch_handled)
MILLRACE_MESSAGE(shard_written)

namespace millrace {
namespace {

using consumer_shard_handle =
    accepts<delivery, shard_signalled, wakeup_due, records_read, batch_handled, shard_written>;

// How long to put off storing a checkpoint that has passed none of this shard's records.
constexpr std::chrono::seconds quiet_delay{1};
constexpr std::chrono::seconds retry_delay{1};
constexpr std::chrono::milliseconds restart_delay{10};

struct shard_update {
  std::int64_t version = 0;  // The write applies only if the row still has this.
  verdict outcome;
  std::shared_ptr<const handled_batch> handled;  // Null if it only moves the lease or checkpoint.
  bool releases = false;
};

// Claims or renews the lease, and commits a checkpoint with its staged writes, or does nothing.
class shard_write final : public write_request {
public:
  shard_write(std::shared_ptr<consumer_run> run, std::size_t shard,
              std::shared_ptr<const shard_update> update, consumer_shard_handle reply_to)
      : run_{std::move(run)},
        shard_{shard},
        update_{std::move(update)},
        reply_to_{std::move(reply_to)} {}

  void run(writer& out) override {
    wait_->extend_leases(out);
    auto& db = out.db();
    const auto now = run_->host().now();
    auto& row = result_.found.row = run_->table().shard(db, shard_);
    if (row.version != update_->version || (row.holder != run_->holder() && row.is_leased(now))) {
      result_.found.origin = std::make_shared<consumer_origin>(run_->table().origin(db));
      return;
    }
    const auto& outcome = update_->outcome;
    const shard_state next{.version = row.version,
                           .reached = outcome.reached,
                           .attempts = outcome.attempts,
                           .holder = update_->releases ? "" : run_->holder(),
                           .renewed = now,
                           .expires = now + run_->table().defined().lease};
    try {
      out.atomically([&] {
        for (const auto index : outcome.writes)
          for (const auto& write : update_->handled->writes[index]) run_->jobs().apply(write);
        row = run_->table().store(db, shard_, next, outcome);
      });
      result_.accepted = true;
    } catch (const error& failure) {
      if (outcome.writes.empty() || !db.in_transaction() || !blames_write(failure)) throw;
      result_.refused_write = failure.what();
    }
  }

  void succeed(log_position) noexcept override { tell(reply_to_, std::move(result_)); }
  void fail(std::exception_ptr failure) noexcept override {
    tell(reply_to_, shard_written{.failure = std::move(failure), .stalled = wait_->end()});
  }

private:
  std::shared_ptr<consumer_run> run_;
  std::size_t shard_;
  std::shared_ptr<const shard_update> update_;
  consumer_shard_handle reply_to_;
  std::shared_ptr<lease_wait> wait_ = run_->writes().begin_lease_wait();
  shard_written result_;
};

// It takes the lease only when it has something to deliver or to store, and otherwise lets it
// lapse, so an idle consumer writes nothing.
class consumer_shard final : public actor<consumer_shard_handle> {
  // Every message changes the state, and then the shard takes whatever step that allows.
  template <class Message>
  auto handler_of() {
    return [this](Message& message) {
      on(std::move(message));
      step();
    };
  }

public:
  consumer_shard(caf::actor_config& config, std::shared_ptr<consumer_run> run, std::size_t shard,
                 const shard_seen& stored, std::uint64_t seed, shard_handle source)
      : actor{config, "consumer"},
        run_{std::move(run)},
        shard_{shard},
        source_{std::move(source)},
        machine_{run_->policy(), seed} {
    adopt(stored);
  }

  behavior_type make_behavior() override {
    step();
    return {handler_of<delivery>(),     handler_of<shard_signalled>(), handler_of<wakeup_due>(),
            handler_of<records_read>(), handler_of<batch_handled>(),   handler_of<shard_written>()};
  }

private:
  void restart(const std::exception_ptr& /*cause*/) override {
    restarted_ = true;
    wakeup_.start_by(now() + restart_delay);
  }

  steady_time now() const { return run_->host().steady_now(); }

  void step() {
    if (ended_ || writing_) return;
    if (std::exchange(restarted_, false)) {
      stored_.has_redrives = true;  // The restart may have dropped some.
      adopt({stored_, origin_});
    }
    if (const auto seen = std::exchange(seen_, {}); seen && seen->row.version > stored_.version)
      adopt(*seen);
    if (stopping_ && !calling_ && !handled_) return finish();
    if (!(stopping_ && handled_) && !has_come(paused_until_)) return;
    if (handled_) return write({.outcome = machine_.judge(handled_->batch), .handled = handled_});
    if (calling_) {
      if (*calling_ == epoch_ && has_come(renew_at_)) write(unchanged());
      return;
    }
    if (machine_.empty()) {
      fetch();
      return save_quiet_progress();
    }
    if (!run_->may_deliver()) return;
    const auto faults = run_->faults();
    if (!has_come(machine_.due(faults))) return;
    if (now() >= renew_at_) return write(unchanged());
    call(faults);
  }

  // If the time has not come, arranges for another step when it has.
  bool has_come(steady_time due) {
    if (due <= now()) return true;
    wakeup_.start_by(due);
    return false;
  }

  void fetch() {
    if (reading_) return;
    const auto from = machine_.loaded();
    if (std::exchange(has_redrives_, false))
      read([run = run_, shard = shard_](auto& db) { return run->table().redriven(db, shard); });
    else if (from.snapshot)
      read([run = run_, shard = shard_, from, origin = origin_](auto& db) {
        return run->wanted().continue_snapshot(db, shard, from, *origin, run->host().now());
      });
    else if (source_ && !std::exchange(demanding_, true))
      tell(source_, demand{from.position, self()});
  }

  void read(std::function<record_range(sqlite::connection&)> action) {
    reading_ = true;
    run_->post([run = run_, action = std::move(action), to = self(), epoch = epoch_] {
      records_read result{epoch};
      try {
        result.found = run->reads().read_snapshot(action);
      } catch (...) {
        result.failure = std::current_exception();
      }
      tell(to, std::move(result));
    });
  }

  void save_quiet_progress() {
    const auto& loaded = machine_.loaded();
    if (loaded == stored_.reached) return;
    const bool is_awaited = wanted_ && loaded.position >= *wanted_ && !loaded.snapshot &&
                            (stored_.reached.position < *wanted_ || stored_.reached.snapshot);
    if (!quiet_due_) quiet_due_ = now() + quiet_delay;
    if (is_awaited || has_come(*quiet_due_)) write(unchanged());
  }

  void call(const fault_plan& faults) {
    calling_ = epoch_;
    wakeup_.start_by(renew_at_);
    run_->call(machine_.take(now(), faults), shard_,
               [to = self(), epoch = epoch_](std::shared_ptr<handled_batch> outcome) {
                 tell(to, batch_handled{epoch, std::move(outcome)});
               });
  }

  // An update that settles no record.
  shard_update unchanged() const {
    if (machine_.empty() && machine_.loaded() != stored_.reached)
      return {.outcome = {.reached = machine_.loaded()}};
    return {.outcome = {.reached = stored_.reached, .attempts = stored_.attempts}};
  }

  void write(shard_update update) {
    update.version = stored_.version;
    writing_ = std::make_shared<shard_update>(std::move(update));
    run_->writes().post(std::make_unique<shard_write>(run_, shard_, writing_, self()));
  }

  void finish() {
    auto last = unchanged();
    last.releases = true;
    const bool has_news =
        stored_.holder == run_->holder() || last.outcome.reached != stored_.reached;
    if (has_news && !std::exchange(gave_up_, true)) return write(std::move(last));
    ended_ = true;
    if (source_) run_->group().stop(source_.id());
    run_->group().stop(id());
    run_->task_ended();
  }

  // Starts again from a row that another has written. Reads and calls in flight no longer count.
  void adopt(const shard_seen& seen) {
    ++epoch_;
    stored_ = seen.row;
    origin_ = seen.origin;
    machine_.restart(stored_.reached, stored_.attempts);
    handled_ = nullptr;
    quiet_due_.reset();
    demanding_ = false;
    has_redrives_ = stored_.has_redrives;
    renew_at_ = paused_until_ = now();
    const auto wall = run_->host().now();
    if (stored_.holder != run_->holder() && stored_.is_leased(wall))
      paused_until_ += stored_.expires - wall;
  }

  void on(const wakeup_due&) {}

  void on(shard_signalled next) {
    std::visit(overloaded{[&](shard_seen& seen) {
                            has_redrives_ = has_redrives_ || seen.row.has_redrives;
                            if (!seen_ || seen.row.version > seen_->row.version) seen_ = seen;
                          },
                          [&](const checkpoint_wanted& wanted) {
                            wanted_ = std::max(wanted_.value_or(0), wanted.position);
                          },
                          [&](const stop_requested&) { stopping_ = true; },
                          [&](record_range& fed) { machine_.append(std::move(fed), now()); }},
               next.signal);
  }

  void on(const delivery& next) {
    if (!demanding_ || next.after != machine_.loaded().position) return;
    demanding_ = false;
    try {
      if (next.failure) std::rethrow_exception(next.failure);
      machine_.append(run_->wanted().pick(next.batch, *origin_), now());
    } catch (...) {
      read_failed(std::current_exception());
    }
  }

  void on(records_read read) {
    reading_ = false;
    if (read.epoch != epoch_) return;
    if (read.failure || (!read.found.through && !read.found.records.empty())) has_redrives_ = true;
    if (read.failure) return read_failed(read.failure);
    machine_.append(std::move(read.found), now());
  }

  void on(batch_handled call) {
    calling_.reset();
    if (call.epoch == epoch_) handled_ = std::move(call.outcome);
  }

  void on(const shard_written& written) {
    const auto update = std::exchange(writing_, nullptr);
    if (written.failure) {
      // Trying the same update again is safe even if this one took effect: the row's version would
      // then differ. After a stall it goes straight back in line, to be there when the lock is
      // released.
      if (!written.stalled) paused_until_ = now() + retry_delay;
      if (run_->shard_row_failed(written.failure) || stopping_) give_up();
    } else if (written.refused_write) {
      handled_->batch.fail_all(*written.refused_write);
    } else if (!written.accepted) {
      adopt(written.found);
    } else {
      stored_ = written.found.row;
      renew_at_ = now() + run_->table().defined().lease / 3;
      quiet_due_.reset();
      if (update->handled) machine_.accept(update->outcome, now());
      if (update->handled) handled_ = nullptr;
      run_->committed(update->outcome, update->handled ? &update->handled->batch : nullptr);
    }
  }

  void read_failed(const std::exception_ptr& failure) {
    paused_until_ = now() + retry_delay;
    run_->read_failed(failure);
  }

  void give_up() {
    ++epoch_;
    handled_ = nullptr;
    stopping_ = gave_up_ = true;
  }

  std::shared_ptr<consumer_run> run_;
  std::size_t shard_;
  shard_handle source_;  // Null if it is fed by hand.
  delivery_machine machine_;

  shard_state stored_;
  std::shared_ptr<const consumer_origin> origin_;
  std::optional<shard_seen> seen_;  // Held during a write, whose result it may be.
  std::uint64_t epoch_ = 0;         // Rises when the work in flight no longer counts.

  bool demanding_ = false;
  bool reading_ = false;
  bool has_redrives_ = false;
  std::optional<std::uint64_t> calling_;  // The epoch of the call in progress.
  std::shared_ptr<handled_batch> handled_;
  std::shared_ptr<const shard_update> writing_;

  steady_time paused_until_;  // After a failure, or while another process has the lease.
  steady_time renew_at_;
  std::optional<steady_time> quiet_due_;
  timer wakeup_{member_of, reminder(wakeup_due{})};
  std::optional<log_position> wanted_;

  bool restarted_ = false;
  bool stopping_ = false;
  bool gave_up_ = false;  // Whether to stop without another try at releasing the lease.
  bool ended_ = false;
};

}  // namespace

std::function<void(shard_signal)> start_consumer_shard(std::shared_ptr<consumer_run> run,
                                                       std::size_t shard, shard_seen stored,
                                                       std::uint64_t seed) {
  auto& group = run->group();
  shard_handle source;
  if (run->reads_log()) source = spawn_shard(group, run->feed(), run->wanted().filter_of(shard));
  return [to = spawn<consumer_shard>(group, false, std::move(run), shard, std::move(stored), seed,
                                     std::move(source))](shard_signal signal) {
    tell(to, shard_signalled{std::move(signal)});
  };
}

}  // namespace millrace
