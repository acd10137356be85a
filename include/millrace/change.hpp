#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "millrace/error.hpp"
#include "millrace/operation.hpp"

namespace millrace {

inline constexpr std::size_t default_shard_count = 8;

/// The time in UTC, such as "2027-03-14T07:00:00Z", and back. Parsing takes any RFC 3339 time, and
/// throws MR2004 for other text.
std::string to_text(timestamp time);
timestamp parse_time(std::string_view text);

/// One committed change to one document.
struct change {
  log_position position = 0;
  timestamp time;
  std::string collection;
  json::value key;
  std::optional<json::value> old_image;  ///< Absent for an insert.
  std::optional<json::value> new_image;  ///< Absent for a removal.
  bool ends_transaction = false;         ///< Whether it is the last change of its transaction.
  bool expired = false;                  ///< Whether it is a removal by `options::retain`.
};

/// The change as an event: `{"eventName", "table", "model", "keys": {"pk", "sk"}, "oldImage",
/// "newImage", "approximateCreationTime", "sequenceNumber", "shardId"}`, and `"expired": true` for
/// an expiry.
json::object to_event(change source, std::size_t shard_count = default_shard_count);

struct change_query {
  /// Read what follows this position (MR2009 if that is gone). By default, from the oldest kept.
  std::optional<log_position> after;
  /// The collections and views to read. By default, all the collections that are captured.
  std::vector<std::string> from;
  /// The most changes in a page. A page also ends once it holds a few MiB.
  std::size_t limit = 1000;
};

struct change_page {
  std::vector<change> changes;
  log_position position = 0;  ///< Pass it as `after` for the next page.
  log_position head = 0;      ///< The log's last position. There is more if `position` is less.
};

struct subscribe_options {
  /// Deliver what follows this position. By default, what is committed after the call.
  std::optional<log_position> after;
  std::vector<std::string> from;
  std::size_t batch_size = 100;
  /// Shards run in parallel, each in order. All changes to one key share a shard.
  std::size_t shard_count = 1;
  /// Told why the subscription ended: the handler threw, or it fell behind the log (MR2009).
  /// By default that is logged.
  std::function<void(std::exception_ptr)> on_error;
};

/// Takes one shard's next changes. It runs on a pool thread, and may block and use the store.
using change_handler = std::function<void(std::span<const change>)>;

/// Delivers changes for as long as it lives. It keeps no checkpoint in the file.
class [[nodiscard]] subscription {
public:
  struct impl;
  explicit subscription(std::shared_ptr<impl> state);
  subscription(subscription&&) noexcept = default;
  subscription& operator=(subscription&& other) noexcept;
  ~subscription();

  /// Ends delivery, and waits for handler calls in progress. In a handler, a continuation, a
  /// transaction or a validator it does not wait: those calls may be waiting for the caller. The
  /// destructor cancels too.
  void cancel();

private:
  std::shared_ptr<impl> impl_;
};

}  // namespace millrace
