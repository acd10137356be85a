// The public query calls, blocking and asynchronous.
#include <fmt/format.h>

#include "actors/store_parts.hpp"
#include "engine/query/planner/plan.hpp"
#include "millrace/store.hpp"

namespace millrace {
namespace {

// One call. Its timeout counts from when this is made.
class query_call {
public:
  query_call(store_parts& store, std::string_view collection)
      : views_{store.views}, reads_{store.reads}, clock_{*store.host}, collection_{collection} {}

  template <class Action>
  auto perform(Action& action, const json::value& query, const query_options& options) const {
    return views_.with_catalog([&](const pinned_catalog& catalog) {
      const auto timeout = catalog->queries.timeout(options);
      const auto interrupt = [&] { check(timeout, options.cancel); };
      planner::countdown time_left;
      if (timeout) time_left = [&] { return *timeout - elapsed(); };
      const auto plan = catalog->queries.prepare(query, collection_, options.profile);
      return views_.read_from(*catalog, plan->unplanned.collections, plan->bounds.has_value(),
                              [&](sqlite::connection& db) {
                                interrupt();
                                reads_.require_unmigrated(db);
                                return action(*plan, db, options, std::cref(interrupt), time_left);
                              });
    });
  }

  future<cursor> start(query_pool& pool, json::value query, query_options options) const {
    return pool.run([*this, query = std::move(query), options = std::move(options)] {
      return perform(planner::run, query, options);
    });
  }

private:
  std::chrono::milliseconds elapsed() const {
    return duration_cast<std::chrono::milliseconds>(clock_.steady_now() - start_);
  }

  void check(std::optional<std::chrono::milliseconds> timeout, const std::stop_token& token) const {
    if (token.stop_requested()) throw error{errc::cancelled, "the query was cancelled"};
    if (timeout && elapsed() >= *timeout)
      throw error{errc::timeout,
                  fmt::format("the query ran past its {} ms; narrow it, add an index, or allow it "
                              "more time",
                              timeout->count())};
  }

  view_set& views_;
  const store_reader& reads_;
  actor_host& clock_;
  std::string collection_;
  steady_time start_ = clock_.steady_now();
};

}  // namespace

cursor store::query(const json::value& query, const query_options& options) const {
  const auto call = parts_->calls.enter();
  return query_call{*parts_, ""}.perform(planner::run, query, options);
}

future<cursor> store::query_async(json::value query, query_options options) const {
  return query_call{*parts_, ""}.start(parts_->queries, std::move(query), std::move(options));
}

json::object store::explain(const json::value& query, const query_options& options) const {
  const auto call = parts_->calls.enter();
  return query_call{*parts_, ""}.perform(planner::explain, query, options);
}

cursor collection::query(const json::value& query, const query_options& options) const {
  const auto call = parts_->calls.enter();
  return query_call{*parts_, name()}.perform(planner::run, query, options);
}

json::object collection::explain(const json::value& query, const query_options& options) const {
  const auto call = parts_->calls.enter();
  return query_call{*parts_, name()}.perform(planner::explain, query, options);
}

future<cursor> async_collection::query(json::value query, query_options options) const {
  return query_call{*parts_, table_->name()}.start(parts_->queries, std::move(query),
                                                   std::move(options));
}

}  // namespace millrace
