// The public query calls, each once for both faces.
#include <fmt/format.h>

#include "api/runtime.hpp"
#include "engine/query/planner/plan.hpp"
#include "millrace/store.hpp"

namespace millrace {
namespace {

// One call, from the moment at which its time starts to count.
class query_call {
public:
  query_call(runtime& store, std::string_view collection)
      : store_{store}, collection_{collection}, start_{store.steady_now()} {}

  template <class Action>
  auto perform(Action& action, const json::value& query, const query_options& options) const {
    const auto timeout = store_.queries().timeout(options);
    const auto interrupt = [&] { check(timeout, options.cancel); };
    planner::countdown time_left;
    if (timeout) time_left = [&] { return *timeout - elapsed(); };
    const auto plan = store_.queries().prepare(query, collection_, options.profile);
    return store_.read_from(plan->unplanned.collections, plan->bounds.has_value(),
                            [&](sqlite::connection& db) {
                              interrupt();
                              store_.require_current(db);
                              return action(*plan, db, options, std::cref(interrupt), time_left);
                            });
  }

  future<cursor> start(json::value query, query_options options) const {
    return store_.query_async([*this, query = std::move(query), options = std::move(options)] {
      return perform(planner::run, query, options);
    });
  }

private:
  std::chrono::milliseconds elapsed() const {
    return duration_cast<std::chrono::milliseconds>(store_.steady_now() - start_);
  }

  void check(std::optional<std::chrono::milliseconds> timeout, const std::stop_token& token) const {
    if (token.stop_requested()) throw error{errc::cancelled, "the query was cancelled"};
    if (timeout && elapsed() >= *timeout)
      throw error{errc::timeout,
                  fmt::format("the query ran past its {} ms; narrow it, add an index, or allow it "
                              "more time",
                              timeout->count())};
  }

  runtime& store_;
  std::string_view collection_;
  steady_time start_;
};

}  // namespace

cursor store::query(const json::value& query, const query_options& options) const {
  const auto pass = runtime_->enter();
  return query_call{*runtime_, ""}.perform(planner::run, query, options);
}

future<cursor> store::query_async(json::value query, query_options options) const {
  return query_call{*runtime_, ""}.start(std::move(query), std::move(options));
}

json::object store::explain(const json::value& query, const query_options& options) const {
  const auto pass = runtime_->enter();
  return query_call{*runtime_, ""}.perform(planner::explain, query, options);
}

cursor collection::query(const json::value& query, const query_options& options) const {
  const auto pass = runtime_->enter();
  return query_call{*runtime_, name()}.perform(planner::run, query, options);
}

json::object collection::explain(const json::value& query, const query_options& options) const {
  const auto pass = runtime_->enter();
  return query_call{*runtime_, name()}.perform(planner::explain, query, options);
}

future<cursor> async_collection::query(json::value query, query_options options) const {
  return query_call{*runtime_, table_->name()}.start(std::move(query), std::move(options));
}

}  // namespace millrace
