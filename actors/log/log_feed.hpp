#pragma once

#include <atomic>
#include <deque>
#include <vector>

#include "actors/scheduler.hpp"
#include "engine/storage/writer.hpp"

namespace millrace {

/// Where shards get their chunks: the latest commits from memory, and the rest from the file.
class log_feed {
public:
  /// Given the chunks, the first of which holds the position asked for, or else why there are none.
  using receiver = std::function<void(std::vector<chunk_ptr>, std::exception_ptr)>;

  /// `read_later` calls its argument on a thread that may block, with a way to read the log.
  using log_reader = std::function<void(const std::function<void(change_log)>&)>;
  log_feed(const scheduler& timers, std::function<void(std::function<void()>)> post,
           log_reader read, bool other_writers);

  enum class reader_id : std::uint64_t {};
  reader_id new_reader() { return reader_id{++last_reader_}; }

  /// Calls `deliver` once, as soon as there is anything past `after`, and perhaps from this call.
  /// It must not block. A later request by the same `reader` replaces one that is still waiting.
  void request(reader_id reader, log_position after, receiver deliver);
  void forget(reader_id reader);

  /// Announces a durable commit: this process's, or with no chunk one that was found in the file.
  void publish(commit_result commit);

  void close();

private:
  struct waiter {
    log_position after;
    receiver deliver;
  };

  void serve(waiter next);
  void poll_later();
  void poll();

  const scheduler& timers_;
  std::function<void(std::function<void()>)> post_;
  log_reader read_;
  bool other_writers_;
  std::atomic<std::uint64_t> last_reader_ = 0;

  std::mutex mutex_;
  log_position head_ = 0;
  std::deque<chunk_ptr> recent_;  // Consecutive.
  std::size_t recent_bytes_ = 0;
  std::map<reader_id, waiter> waiting_;
  bool requested_ = false;
  bool polling_ = false;
  std::int64_t quiet_polls_ = 0;
  bool closed_ = false;
};

}  // namespace millrace
