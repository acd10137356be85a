#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>

#include "millrace/cursor.hpp"
#include "millrace/error.hpp"
#include "millrace/future.hpp"
#include "millrace/operation.hpp"

namespace millrace {

class store_parts;

/// What a view does about a document that makes its query fail.
enum class on_error {
  fail,  ///< Readers get the query's error until the document is fixed.
  skip,  ///< It is left out, and listed by `view::skipped`.
};

/// What a view does when a document that it has read expires.
enum class on_expiry {
  keep,     ///< It stays as if the document were still there.
  retract,  ///< It drops the document, and so is a sliding window.
};

struct view_definition {
  /// A SELECT, or a query document that reaches a collection or another view as `$.name[*]`.
  json::value query;
  /// The least time between two updates of the stored rows. A waiting read overrides it.
  std::chrono::milliseconds throttle{0};
  millrace::on_error on_error = millrace::on_error::fail;
  /// Indexes on its rows, written as a collection's are in the model.
  json::array indexes;
  /// Refuses, with JD0051, a query that would have to be run again after every change.
  bool incremental = false;
  /// Required if it reads a collection that is in `options::retain`.
  std::optional<millrace::on_expiry> on_expiry;
};

struct view_read_options {
  /// Returns the stored rows at once, however far behind. Required inside a transaction.
  bool stale = false;
  /// How long to wait for the view to catch up before MR2008. It is also MR2008 if the view
  /// cannot be written meanwhile: on a full disk, or behind a transaction that outlasts its
  /// timeout.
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
  std::string mode;       ///< "incremental", "rerun", "backfilling", or "unfit" for this model.
  std::chrono::milliseconds staleness{0};  ///< The age of the oldest change that it lacks.
};

/// A stored query result that follows every write. A cheap handle, callable from any thread. It
/// holds only the name, so it follows the view if another process redefines it.
class view {
public:
  /// The rows, including every commit acknowledged before the call. Throws MR2008 if the view
  /// cannot catch up, and the query's own error while a document makes it fail.
  view_rows read(const view_read_options& options = {}) const;
  future<view_rows> read_async(const view_read_options& options = {}) const;

  /// `read().rows.to_array()`.
  json::array rows() const;

  /// The errors of the first thousand documents or groups that `on_error::skip` leaves out.
  std::vector<error> skipped() const;

  /// `{"name", "mode", "sources"}`, and for a view that is run again the `reason` and `docPath`.
  json::object explain() const;

private:
  friend class store;
  view(std::shared_ptr<store_parts> store, std::string name);

  detail::handle<store_parts> parts_;
  std::string name_;
};

}  // namespace millrace
