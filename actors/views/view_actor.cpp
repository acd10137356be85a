#include "actors/views/view_actor.hpp"

#include <spdlog/logger.h>

#include "actors/log/delivery.hpp"
#include "cdc/views/follower.hpp"
#include "engine/storage/times.hpp"

namespace millrace {
struct view_written {
  tree_progress reached;
  std::exception_ptr failure;
};
struct view_due {};
struct gathering_over {};
struct wait_expired {
  std::uint64_t waiter;
};
}  // namespace millrace

MILLRACE_MESSAGE(await_position)
MILLRACE_MESSAGE(view_written)
MILLRACE_MESSAGE(view_due)
MILLRACE_MESSAGE(gathering_over)
MILLRACE_MESSAGE(wait_expired)

namespace millrace {
namespace {

using view_handle =
    accepts<delivery, await_position, view_written, view_due, gathering_over, wait_expired>;

// Changes gather for this long unless a reader waits. The log can replay them, so nothing is at
// risk.
constexpr std::chrono::milliseconds linger{100};
constexpr std::chrono::seconds retry_delay{1};
// Waking this actor for every commit would cost the writer more than folding the changes does.
constexpr std::chrono::milliseconds between_small_batches{5};
constexpr std::size_t small_batch = 500;
// Timers are steady, so they do not notice when the clock is set.
constexpr std::chrono::milliseconds between_looks_at_clock = std::chrono::minutes{1};

class view_write final : public write_request {
public:
  view_write(std::shared_ptr<const view_tree> tree, view_update update, view_handle consumer)
      : tree_{std::move(tree)}, update_{std::move(update)}, consumer_{std::move(consumer)} {}

  void run(writer& out) override { reached_ = tree_->advance(out, update_); }
  void succeed(log_position) noexcept override { tell(consumer_, view_written{reached_}); }
  void fail(std::exception_ptr failure) noexcept override {
    tell(consumer_, view_written{.failure = std::move(failure)});
  }

private:
  std::shared_ptr<const view_tree> tree_;
  view_update update_;
  view_handle consumer_;
  tree_progress reached_;
};

class view_actor final : public actor<view_handle> {
public:
  view_actor(caf::actor_config& config, owner* writes, std::shared_ptr<const view_tree> tree,
             const tree_progress& stored, shard_handle source, view_follower::snapshot_reader read)
      : actor{config, "view"},
        writes_{*writes},
        tree_{std::move(tree)},
        follower_{*tree_, stored, std::move(read)},
        shard_{std::move(source)} {}

  behavior_type make_behavior() override {
    step();
    return {[this](const delivery& next) {
              follower_.receive(next.after, next.batch.get());
              if (waiters_.empty() && next.batch && next.batch->records.size() < small_batch)
                gather_timer_.start_within(between_small_batches);
              step();
            },
            [this](const gathering_over&) { step(); },
            [this](await_position& waiter) {
              add_waiter(std::move(waiter));
              step();
            },
            [this](const view_written& outcome) {
              if (outcome.failure)
                failed(outcome.failure);
              else
                follower_.written(outcome.reached);
              step();
            },
            [this](const view_due&) {
              resting_ = false;
              follower_.fall_due(now());
              step();
            },
            [this](const wait_expired& expired) {
              if (const auto waiter = waiters_.extract(expired.waiter))
                waiter.mapped().wanted.done(
                    std::make_exception_ptr(error{errc::timeout, "time ran out"}));
            }};
  }

  void on_exit() override {
    const auto gone = std::make_exception_ptr(error{errc::superseded, "the view has stopped"});
    for (const auto& waiter : std::exchange(waiters_, {})) waiter.second.wanted.done(gone);
  }

private:
  void restart(const std::exception_ptr& cause) override {
    failed(std::make_exception_ptr(error{errc::view_behind, message_of(cause)}));
  }

  void step() {
    std::optional<log_position> wanted;
    auto time = now();
    std::erase_if(waiters_, [&](const auto& entry) {
      const auto& waiter = entry.second.wanted;
      const bool answered =
          superseded_ || follower_.has_stored(waiter.position, waiter.time, waiter.view);
      time = std::max(time, waiter.time);
      if (answered)
        waiter.done(superseded_);
      else
        wanted = std::min(wanted.value_or(waiter.position), waiter.position);
      return answered;
    });
    if (superseded_ || (resting_ && !wanted)) return;

    if (auto update = follower_.take_update(wanted, time))
      writes_.post(std::make_unique<view_write>(tree_, *std::move(update), self()));
    if (const auto after =
            gather_timer_.is_pending() && !wanted ? std::nullopt : follower_.take_demand())
      tell(shard_, demand{*after, self()});
    const auto pause = std::max(tree_->throttle(), linger);
    if (follower_.has_unwritten()) write_timer_.start_within(pause);
    if (const auto tick = follower_.next_tick())
      write_timer_.start_within(std::max(pause, std::min(*tick - time, between_looks_at_clock)));
  }

  timestamp now() const { return member_of.host().now(); }

  void add_waiter(await_position wanted) {
    const auto id = ++last_waiter_;
    std::unique_ptr<timer> timeout;
    if (wanted.timeout.value_or(longest_span) < longest_span) {
      timeout = std::make_unique<timer>(member_of, reminder(wait_expired{id}));
      timeout->start_within(clamp_span(*wanted.timeout));
    }
    waiters_.emplace(id, waiting_reader{std::move(wanted), std::move(timeout)});
  }

  void failed(const std::exception_ptr& failure) {
    try {
      std::rethrow_exception(failure);
    } catch (const std::exception& cause) {
      member_of.logger().warn("the view {} could not advance: {}", tree_->views().front()->name(),
                              cause.what());
      const auto* coded = dynamic_cast<const error*>(&cause);
      if (coded != nullptr && coded->code() == errc::superseded) superseded_ = failure;
    }
    for (const auto& waiter : std::exchange(waiters_, {})) waiter.second.wanted.done(failure);
    follower_.write_failed();
    resting_ = true;
    write_timer_.start_within(retry_delay);
  }

  struct waiting_reader {
    await_position wanted;
    std::unique_ptr<timer> timeout;
  };

  owner& writes_;
  std::shared_ptr<const view_tree> tree_;
  view_follower follower_;
  shard_handle shard_;

  std::map<std::uint64_t, waiting_reader> waiters_;
  std::uint64_t last_waiter_ = 0;
  std::exception_ptr superseded_;
  timer write_timer_{member_of, reminder(view_due{})};
  timer gather_timer_{member_of, reminder(gathering_over{})};
  bool resting_ = false;  // After a failure, until `write_timer_` fires.
};

}  // namespace

running_tree start_tree(actor_group& group, log_feed& feed, owner& writes, store_reader& reads,
                        std::shared_ptr<const view_tree> tree, const tree_progress& stored) {
  // Queued ahead of any caller, so that a new store's first writes are never taken for a backfill.
  if (stored.is_backfilling())
    writes.post(
        std::make_unique<view_write>(tree, view_update{.now = group.host().now()}, view_handle{}));
  const auto source = spawn_shard(group, feed, {tree->collections()});
  // A circuit reads its state, so it gets a thread of its own.
  const bool reads_state = tree->has_circuit() && reads.is_independent();
  view_follower::snapshot_reader read;
  if (reads_state) read = [&reads](auto action) { reads.read_snapshot(action); };
  const auto consumer = spawn<view_actor>(group, reads_state, &writes, std::move(tree), stored,
                                          source, std::move(read));
  return {[consumer](await_position waiter) { tell(consumer, std::move(waiter)); },
          [&group, ids = std::array{source.id(), consumer.id()}] {
            for (const auto id : ids) group.stop(id);
          }};
}

}  // namespace millrace
