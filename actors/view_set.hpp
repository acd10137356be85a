#pragma once

#include "actors/callbacks.hpp"
#include "actors/view_consumer.hpp"

namespace millrace {

class runtime;

/// A store's views: those that it declared, and any others that the file holds.
class view_set {
public:
  explicit view_set(runtime& store) : store_{store} {}

  /// Adds a view, and keeps it current if the store is writable.
  void add(sqlite::connection& db, const std::shared_ptr<const stored_view>& view);

  /// Every view that this store's model can run, including those that other processes have defined.
  std::vector<std::shared_ptr<const stored_view>> all();

  /// Throws JD2004 if there is no such view, or the reason why this store cannot run it.
  std::shared_ptr<const stored_view> at(std::string_view name);

  view_rows read(std::string_view name, const view_read_options& options);
  std::vector<view_status> statuses();

  /// Waits until every running view reflects `position`, or has failed to.
  void catch_up(log_position position);

  /// Lets go of the actors.
  void close();

private:
  struct entry {
    std::shared_ptr<const stored_view> view;
    std::function<void(await_position)> await;  // Empty in a read-only store.
  };

  std::optional<entry> find(std::string_view name);
  future<void> reach(const entry& target, log_position position,
                     std::optional<std::chrono::milliseconds> timeout);

  runtime& store_;
  std::mutex mutex_;
  std::map<std::string, entry, std::less<>> entries_;
};

}  // namespace millrace
