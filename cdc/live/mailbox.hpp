#pragma once

#include <deque>
#include <mutex>

#include "engine/promise.hpp"
#include "millrace/live.hpp"

namespace millrace {

/// The events that wait for one watcher. Past its bound it drops them all, and takes no more until
/// it gets a fresh snapshot. Callable from any thread.
class live_mailbox {
public:
  explicit live_mailbox(std::size_t max_bytes) : max_bytes_{max_bytes} {}

  /// `is_whole` says that the event replaces all earlier ones.
  void push(live_event event, std::size_t bytes, bool is_whole);

  /// Gives the next event to `answer`, now or when there is one.
  void take(promise<live_event> answer);
  std::optional<live_event> try_take();

  /// Whether it has dropped events, and nobody has been told so yet.
  bool take_overflow();

  /// Drops what waits, and fails every `take` with `why`.
  void end(const error& why);
  bool has_ended();

private:
  enum class state { open, overflowed, awaiting_snapshot };

  std::optional<live_event> pop();

  std::size_t max_bytes_;
  std::mutex mutex_;
  std::deque<std::pair<live_event, std::size_t>> events_;
  std::size_t bytes_ = 0;
  state state_ = state::open;
  promise<live_event> waiting_;
  std::exception_ptr ended_;
};

}  // namespace millrace
