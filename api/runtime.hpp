#pragma once

#include <spdlog/fwd.h>

#include "actors/call_counter.hpp"
#include "actors/callbacks.hpp"
#include "actors/consumers/consumer_set.hpp"
#include "actors/jobs/hub.hpp"
#include "actors/live/live_set.hpp"
#include "actors/log/log_feed.hpp"
#include "actors/log/subscriber.hpp"
#include "actors/views/view_set.hpp"
#include "actors/writes/expirer.hpp"
#include "actors/writes/owner.hpp"
#include "engine/catalog/registration.hpp"
#include "engine/query/planner/query_engine.hpp"

namespace millrace {

/// One open store: its file and its actors. Every public handle shares it.
class runtime {
public:
  runtime(std::shared_ptr<actor_host> host, const json::value& model, const options& settings);

  /// Throws MR2006 from code that the store is running, which it would wait for. Returns how many
  /// job handlers it left running.
  std::size_t close();
  bool may_close() const;

  /// Every public call holds a pass, so that `close` waits for it. Throws MR2005.
  call_counter::guard enter() {
    host_->begin_call();
    return in_transaction() ? nullptr : gate_.enter();
  }

  /// As `enter`, for a call that would see uncommitted writes or wait for them. Throws MR2006.
  call_counter::guard enter_between_transactions(std::string_view call) {
    require_between_transactions(call);
    return enter();
  }

  void require_between_transactions(std::string_view call) const {
    if (in_transaction())
      throw error{errc::would_deadlock,
                  std::string{call} + " cannot be called inside a transaction"};
  }

  /// As `enter`, for a call that returns a future. Waits while continuations lag (JD0012).
  call_counter::guard enter_async() {
    auto pass = enter();
    if (pass) callbacks_->admit();
    return pass;
  }

  /// Marks a stretch of a call that can run a user's validator or function.
  task_flag::scope calling_out() const { return task_flag::scope{calling_out_}; }

  /// Throws MR2010 if the file has been migrated since it was opened.
  void require_current(sqlite::connection& db) const {
    if (const auto seen = registration_.migrations_seen()) catalog{db}.require_migrations(*seen);
  }

  /// Throws JD0011 if the store's profile has predicates, which `what` cannot honour.
  void require_unrestricted(std::string_view what) const;

  bool in_transaction() const { return owner_.in_transaction(); }
  void require_may_block() const { callbacks_->require_may_block(); }

  /// Calls `action` on this thread with a connection that sees every acknowledged write, and this
  /// thread's open transaction.
  template <class Read>
  auto read(Read&& action) {
    const auto inside = calling_out();
    if (in_transaction()) {
      owner_.held().require_open();
      return action(owner_.held().db());
    }
    if (!file_.has_readers()) return owner_.borrow_for(action);
    return action(*file_.borrow_reader());
  }

  /// As `read`, with all of `action`'s statements seeing one state of the file.
  template <class Read>
  auto read_snapshot(Read&& action) {
    return read([&](sqlite::connection& db) {
      const sqlite::snapshot one_state{db};
      return action(db);
    });
  }

  /// As `read`, for an action that reads the tables `names`. The views among them are current.
  template <class Read>
  auto read_from(const std::set<std::string>& names, bool under_profile, Read&& action) {
    const auto is_view = [&](const std::string& name) {
      return tables_.at(name).model().is_view();
    };
    if (std::ranges::none_of(names, is_view)) return read(action);
    std::optional<std::invoke_result_t<Read&, sqlite::connection&>> result;
    views_.read_together(names, [&](sqlite::connection& db) {
      for (const auto& name : names)
        if (is_view(name)) views_.require_readable(db, name, under_profile);
      result.emplace(action(db));
    });
    return *std::move(result);
  }

  /// Runs `action` on a query actor, or here inside a transaction. One that `waits` for a view
  /// gets other actors, so that it holds up no query.
  template <class Action>
  auto query_async(Action action, bool waits = false) {
    using result = std::invoke_result_t<Action&>;
    const auto answer = make_promise<result>();
    try {
      start_read(waits ? view_reads_ : queries_,
                 [answer, action = std::move(action),
                  pass = std::shared_ptr<call_counter>{enter_async()}]() mutable {
                   answer->settle(action);
                 });
    } catch (const error&) {
      answer->finish(std::current_exception());
    }
    return future<result>{answer};
  }

  template <class T>
  promise<T> make_promise() {
    return callbacks_->make_state<T>();
  }

  std::shared_ptr<detail::dispatcher> dispatcher() const { return callbacks_; }

  std::shared_ptr<subscriber> subscribe(change_handler handler, subscribe_options settings);

  /// Whether it has a subscription or a live query.
  bool is_followed();

  const table_set& tables() const { return tables_; }
  const json::object& capabilities() const { return capabilities_; }
  const planner::query_engine& queries() const { return planner_; }
  std::span<const fetch_hook> after_fetch() const { return after_fetch_; }
  steady_time steady_now() { return host_->steady_now(); }
  log_position last_logged() const { return last_logged_; }
  bool read_only() const { return file_.read_only(); }
  actor_host& host() { return *host_; }
  owner& writes() { return owner_; }
  log_feed& feed() { return feed_; }
  expirer& expiry() { return expiry_; }
  job_hub& jobs() { return jobs_; }
  view_set& views() { return views_; }
  consumer_set& consumers() { return consumers_; }
  live_set& live() { return live_; }
  view_services for_views() { return {group_, timers_, feed_, owner_, *logger_}; }
  spdlog::logger& logger() { return *logger_; }

private:
  void start_read(worker_pool& pool, std::function<void()> task);
  void cancel_subscribers();
  void stop_actors();

  // In the order of opening. All that can refuse the open comes before the first actor.
  std::shared_ptr<actor_host> host_;
  std::shared_ptr<spdlog::logger> logger_;
  table_set tables_;
  std::vector<fetch_hook> after_fetch_;
  registration registration_;
  database_file file_;
  json::object capabilities_;
  planner::query_engine planner_;

  std::size_t max_pending_reads_;
  std::chrono::milliseconds queue_timeout_;
  task_flag calling_out_;
  call_counter gate_;
  actor_group group_{*host_, *logger_};
  scheduler timers_{group_};
  std::shared_ptr<callbacks> callbacks_;
  worker_pool queries_{group_, "query", 4};
  worker_pool view_reads_{group_, "view read", 4};
  worker_pool handlers_{group_, "handler"};  // Each shard has one call in flight.
  worker_pool log_reader_{group_, "log reader", 1};
  log_feed feed_;
  consumer_set consumers_;
  std::atomic<log_position> last_logged_ = 0;  // By this store.
  job_hub jobs_{*this, group_, timers_, file_.reopen().path};
  expirer expiry_;
  owner owner_;
  view_set views_;
  live_set live_;

  std::mutex subscribers_mutex_;
  std::vector<std::weak_ptr<subscriber>> subscribers_;
  task_mutex closing_{*host_};
  bool closed_ = false;
};

}  // namespace millrace
