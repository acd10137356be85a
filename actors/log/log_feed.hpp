#pragma once

#include <atomic>
#include <deque>
#include <vector>

#include "actors/notifier.hpp"
#include "actors/reads/store_reader.hpp"

namespace millrace {

/// Where shards get their chunks: the latest commits from memory, and the rest from the file.
class log_feed {
public:
  /// Given the chunks, the first of which holds the position asked for, or else why there are none.
  using receiver = std::function<void(std::vector<chunk_ptr>, std::exception_ptr)>;

  log_feed(actor_group& group, owner& writes, store_reader& reads, notifier& commits);

  enum class reader_id : std::uint64_t {};
  reader_id new_reader() { return reader_id{++last_reader_}; }

  /// Calls `deliver` once, as soon as there is anything past `after`, and perhaps from this call.
  /// It must not block. A later request by the same `reader` replaces one that is still waiting.
  void request(reader_id reader, log_position after, receiver deliver);
  void forget(reader_id reader);

  /// Says that the log has got this far, which a read has seen before the notifier said so.
  void advance_to(log_position head) { publish({head}); }

  void close();

private:
  struct waiter {
    log_position after;
    receiver deliver;
  };

  void serve(waiter next);
  void publish(const commit_result& commit);
  void read_head_soon();

  store_reader& reads_;
  notifier& commits_;
  worker_pool file_reader_;
  std::atomic<bool> head_is_wanted_ = false;
  std::atomic<std::uint64_t> last_reader_ = 0;

  std::mutex mutex_;
  log_position head_ = 0;
  std::deque<chunk_ptr> recent_;  // Consecutive.
  std::size_t recent_bytes_ = 0;
  std::map<reader_id, waiter> waiting_;
  notifier::listener foreign_commits_;  // From the first request on.
  bool closed_ = false;
};

}  // namespace millrace
