#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>

#include "millrace/cursor.hpp"
#include "millrace/future.hpp"
#include "millrace/operation.hpp"

namespace millrace {

class runtime;

struct view_definition {
  /// A query document over the store, which reaches a collection as `$.name[*]`.
  json::value query;
  /// The least time between two updates of the stored rows. A waiting read overrides it.
  std::chrono::milliseconds throttle{0};
};

struct view_read_options {
  /// Returns the stored rows at once, however far behind. Required inside a transaction.
  bool stale = false;
  /// How long to wait for the view to catch up before MR2008. By default, as long as it takes.
  std::optional<std::chrono::milliseconds> timeout;
};

struct view_rows {
  log_position position = 0;  ///< The rows are the query's answer at exactly this position.
  cursor rows;
};

struct view_status {
  std::string name;
  log_position position = 0;
  std::uint64_t lag = 0;  ///< Changes in the log that the stored rows do not reflect yet.
  std::string mode;       ///< "incremental", or "backfilling" until it has rows.
};

/// A stored query result that follows every write. A cheap handle, callable from any thread.
class view {
public:
  /// The rows, including every commit acknowledged before the call. Throws MR2008 if the view
  /// cannot catch up, and the query's own error while a document makes it fail.
  view_rows read(const view_read_options& options = {}) const;
  future<view_rows> read_async(const view_read_options& options = {}) const;

  /// `read().rows.to_array()`.
  json::array rows() const;

private:
  friend class store;
  view(std::shared_ptr<runtime> store, std::string name);

  detail::handle<runtime> runtime_;
  std::string name_;
};

}  // namespace millrace
