#include "actors/live/live_actor.hpp"

#include <spdlog/logger.h>

#include "actors/caf.hpp"

namespace millrace {
struct watcher_joined {
  watcher_group::subscriber watcher;
};
struct watcher_left {
  watcher_group::subscriber watcher;
};
struct catch_up_wanted {
  promise<void> done;
};
struct close_wanted {
  promise<void> done;
};
struct changes_arrived {
  std::vector<chunk_ptr> chunks;
  bool failed = false;
};
struct file_changed {};
struct read_due {};
struct step_due {};
}  // namespace millrace

MILLRACE_MESSAGE(watcher_joined)
MILLRACE_MESSAGE(watcher_left)
MILLRACE_MESSAGE(catch_up_wanted)
MILLRACE_MESSAGE(close_wanted)
MILLRACE_MESSAGE(changes_arrived)
MILLRACE_MESSAGE(file_changed)
MILLRACE_MESSAGE(read_due)
MILLRACE_MESSAGE(step_due)

namespace millrace {
namespace {

using live_handle = accepts<watcher_joined, watcher_left, catch_up_wanted, close_wanted,
                            changes_arrived, file_changed, read_due, step_due>;

constexpr std::chrono::milliseconds view_interval{100};
constexpr std::chrono::seconds reread_delay{1};

error store_closed() {
  return {errc::closed, "the store is closed"};
}

// A message only notes what there is to do. The step that follows serves all that came before it,
// so that many new watchers share one snapshot.
class live_shell final : public actor<live_handle> {
public:
  live_shell(caf::actor_config& config, const live_services& services, live_planner* planner,
             live_traits traits, std::size_t max_bytes)
      : actor{config, "live"},
        services_{services},
        planner_{*planner},
        traits_{traits},
        watchers_{max_bytes, [this] { return now(); }} {}

  behavior_type make_behavior() override {
    return {[this](const watcher_joined& joined) {
              if (closed_) return joined.watcher->mailbox.end(store_closed());
              watchers_.join(joined.watcher);
              planned_for_ = nullptr;  // It may have been planned before the last change.
              step_soon();
            },
            [this](const watcher_left& left) {
              watchers_.leave(*left.watcher);
              if (watchers_.empty()) commits_ = nullptr;
            },
            [this](catch_up_wanted& wanted) {
              if (closed_) return wanted.done->finish(std::make_exception_ptr(store_closed()));
              waits_.push_back(std::move(wanted.done));
              step_soon();
            },
            [this](const close_wanted& wanted) {
              close();
              wanted.done->finish();
            },
            [this](changes_arrived& arrived) {
              must_read_file_ = must_read_file_ || arrived.failed;
              std::ranges::move(arrived.chunks, back_inserter(chunks_));
              step();
            },
            [this](const file_changed&) { read_timer_.start_within(view_interval); },
            [this](const read_due&) {
              must_read_file_ = true;
              step();
            },
            [this](const step_due&) {
              step_is_due_ = false;
              step();
            }};
  }

private:
  void restart(const std::exception_ptr& cause) override {
    if (std::exchange(is_stepping_, false)) return recover({errc::database, message_of(cause)});
    watchers_.restart();
    step_soon();
  }

  steady_time now() const { return member_of.host().steady_now(); }

  void step_soon() {
    if (!std::exchange(step_is_due_, true)) tell(self(), step_due{});
  }

  void step() {
    if (closed_) return;
    const auto began = now();
    is_stepping_ = true;
    try {
      advance();
      follow(now() - began);
      finish_waits(nullptr);
    } catch (const error& failure) {
      recover(failure);
    }
    is_stepping_ = false;
  }

  void advance() {
    for (const auto& chunk : std::exchange(chunks_, {})) watchers_.add_changes(*chunk);
    const bool is_awaited = watchers_.owes_snapshots() || !waits_.empty();
    const bool must_read = std::exchange(must_read_file_, false) || is_awaited;
    if (watchers_.empty() || (!must_read && !watchers_.ends_transaction())) return;
    if (must_read || traits_.reads_views || !watchers_.settle()) {
      while (!settle_from_file()) continue;
    } else if (watchers_.position() > services_.writes.last_logged()) {
      // Another store's commit may be a migration.
      services_.reads.read([&](auto& db) { services_.reads.require_unmigrated(db); });
    }
    watchers_.publish();
  }

  // Returns false if the definitions have changed, so that the queries need new plans first.
  bool settle_from_file() {
    if (traits_.reads_views) replan();
    auto together = watchers_.mixed_sources();
    // A snapshot and a wait each promise every acknowledged commit, in the views too.
    if (watchers_.owes_snapshots() || !waits_.empty()) together.merge(watchers_.views());

    std::optional<error> lagging;
    std::optional<bool> settled;
    const auto settle = [&](sqlite::connection& db) {
      settled = false;
      settled = settle_from(db, lagging);
    };
    try {
      services_.views.read_together(together, settle);
    } catch (const error& failure) {
      if (settled.has_value()) throw;
      lagging = failure;
      services_.reads.read(settle);
    }
    return *settled;
  }

  bool settle_from(sqlite::connection& db, const std::optional<error>& lagging) {
    const sqlite::snapshot one_state{db};
    services_.reads.require_unmigrated(db);
    const auto version = traits_.reads_views ? services_.views.current(db)->version : 0;
    if (traits_.reads_views && services_.catalog.pin() != planned_for_) return false;
    const auto mixed = lagging ? watchers_.mixed_sources() : std::set<std::string>{};
    watchers_.settle_from(db, version, [&](const std::string& view) -> watcher_group::view_state {
      try {
        services_.views.require_readable(db, *planned_for_, view);
        return {mixed.contains(view) ? lagging : std::nullopt, read_progress(db, view).position};
      } catch (const error& failure) {
        return {failure};
      }
    });
    return true;
  }

  void replan() {
    const auto latest = services_.catalog.pin();
    if (std::exchange(planned_for_, latest) == latest) return;
    watchers_.replan_views(
        [&](const live_subscriber& watcher, const live_subscriber::query& query) {
          return planner_.replan(query.plan, latest, *query.wanted,
                                 watcher.bounds ? std::optional{*watcher.bounds} : std::nullopt);
        });
  }

  void follow(std::chrono::nanoseconds worked) {
    const auto position = watchers_.position();
    if (!position) return;
    if (traits_.reads_views && !commits_)
      commits_ = services_.commits.listen(topic::any_commit, reminder(file_changed{}));
    // Resting for as long as the reruns took leaves them half of a core at most.
    if (traits_.reruns && worked > std::chrono::milliseconds{1})
      return read_timer_.start_within(worked);
    services_.feed.request(reader_, *position, [to = self()](auto chunks, const auto& failure) {
      tell(to, changes_arrived{std::move(chunks), failure != nullptr});
    });
  }

  // No state can be trusted, so every query reports the failure, and starts again later.
  void recover(const error& failure) {
    member_of.logger().warn("live queries could not advance: {}", failure.what());
    if (failure.code() == errc::superseded) {
      watchers_.end_all(failure);  // Only a new store can go on.
    } else {
      watchers_.report(failure);
      watchers_.restart();
      read_timer_.start_within(reread_delay);
    }
    finish_waits(std::make_exception_ptr(failure));
  }

  void finish_waits(const std::exception_ptr& failure) {
    for (const auto& wait : std::exchange(waits_, {})) wait->finish(failure);
  }

  void close() {
    closed_ = true;
    commits_ = nullptr;
    watchers_.end_all(store_closed());
    finish_waits(std::make_exception_ptr(store_closed()));
  }

  live_services services_;
  live_planner& planner_;
  live_traits traits_;
  watcher_group watchers_;
  pinned_catalog planned_for_;
  log_feed::reader_id reader_ = services_.feed.new_reader();
  notifier::listener commits_;
  timer read_timer_{member_of, reminder(read_due{})};

  std::vector<chunk_ptr> chunks_;
  std::vector<promise<void>> waits_;
  bool must_read_file_ = false;
  bool step_is_due_ = false;
  bool is_stepping_ = false;
  bool closed_ = false;
};

}  // namespace

struct live_actor::address {
  live_handle handle;
};

live_actor::live_actor(const live_services& services, live_planner& planner, live_traits traits,
                       std::size_t max_bytes)
    : address_{std::make_unique<address>(
          spawn<live_shell>(services.group, true, services, &planner, traits, max_bytes))} {}

live_actor::~live_actor() = default;

void live_actor::join(watcher_group::subscriber watcher) const {
  tell(address_->handle, watcher_joined{std::move(watcher)});
}

void live_actor::leave(watcher_group::subscriber watcher) const {
  tell(address_->handle, watcher_left{std::move(watcher)});
}

void live_actor::catch_up(promise<void> done) const {
  tell(address_->handle, catch_up_wanted{std::move(done)});
}

void live_actor::close(promise<void> done) const {
  tell(address_->handle, close_wanted{std::move(done)});
}

}  // namespace millrace
