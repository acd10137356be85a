#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "millrace/error.hpp"
#include "millrace/future.hpp"
#include "millrace/operation.hpp"
#include "millrace/query.hpp"

namespace millrace {

/// Bounds on all of a store's live queries.
struct live_limits {
  std::size_t max_queries = 1'000'000;             ///< Over all watchers: JD0052.
  std::size_t max_bytes = std::size_t{256} << 20;  ///< Of one query's rows, as JSON: JD2060.
};

enum class live_kind {
  query,  ///< `query` is a SELECT or a document, over the collection `from` or else the store.
  view,   ///< The rows of the view `from`.
  load,   ///< `query` is a load specification for the entity `from`.
};

struct live_query {
  std::string id;  ///< Names its updates. It must be unique within a watcher.
  json::value query;
  std::string from;
  json::object externals;
  live_kind kind = live_kind::query;
  bool incremental = false;  ///< Refuses, with JD0051, a query that would have to be re-run.
};

struct live_options {
  /// Applies on top of the store's profile, which it can only tighten.
  std::optional<millrace::profile> profile;
  /// How much JSON may wait unread. Past it, a fresh snapshot replaces all that was waiting.
  std::size_t max_backlog_bytes = std::size_t{1} << 20;
};

/// What has changed in one query's answer. Exactly one of the last three is set. Watchers share
/// what they point to.
struct live_update {
  std::string id;
  std::shared_ptr<const json::array> rows;   ///< A snapshot, which replaces all earlier rows.
  std::shared_ptr<const json::array> patch;  ///< RFC 6902 operations on `{"rows": [...]}`.
  std::optional<error> failure;              ///< A snapshot follows once the query works again.

  /// Brings the caller's copy of the rows up to date. Throws `failure`, if that is set.
  void apply_to(json::array& copy) const;
};

/// With these updates applied, each of the watcher's queries has its answer at `position`, which is
/// the end of a transaction. One event may cover many transactions.
struct live_event {
  log_position position = 0;
  std::vector<live_update> updates;
};

/// Follows some queries for as long as it lives. The first event has a snapshot of each. Events
/// wait here until they are asked for, so a slow reader delays nobody. Callable from any thread.
class [[nodiscard]] watcher {
public:
  struct impl;
  explicit watcher(std::shared_ptr<impl> state);
  watcher(watcher&&) noexcept = default;
  watcher& operator=(watcher&& other) noexcept;
  ~watcher();

  /// The next event. Ask for one at a time (MR0001). Fails with MR2012 after `cancel`, and with
  /// MR2005 once the store is closing. To ask or to wait inside a transaction throws MR2006.
  future<live_event> next() const;

  /// The next event, if one is waiting.
  std::optional<live_event> poll() const;

  /// Ready once the events so far cover every commit acknowledged before the call.
  future<void> catch_up() const;

  void cancel() const;

private:
  detail::handle<impl> impl_;
};

}  // namespace millrace
