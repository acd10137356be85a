#include "actors/log/log_feed.hpp"

#include <algorithm>

namespace millrace {
namespace {

constexpr std::size_t max_recent_bytes = 4 * log_chunk_bytes;
constexpr std::chrono::milliseconds poll_interval{50};
constexpr int polls_until_idle = 20;  // From then on it looks half as often.

}  // namespace

log_feed::log_feed(const scheduler& timers, std::function<void(std::function<void()>)> post,
                   log_reader read, bool other_writers)
    : timers_{timers},
      post_{std::move(post)},
      read_{std::move(read)},
      other_writers_{other_writers} {}

void log_feed::request(reader_id reader, log_position after, receiver deliver) {
  const std::lock_guard lock{mutex_};
  if (closed_) return;
  requested_ = true;
  waiting_.erase(reader);
  if (after < head_) return serve({after, std::move(deliver)});
  waiting_.emplace(reader, waiter{after, std::move(deliver)});
  poll_later();
}

void log_feed::forget(reader_id reader) {
  const std::lock_guard lock{mutex_};
  waiting_.erase(reader);
}

void log_feed::publish(commit_result commit) {
  const std::lock_guard lock{mutex_};
  if (commit.last_chunk && requested_) {
    if (!recent_.empty() && recent_.back()->last + 1 != commit.last_chunk->first) {
      recent_.clear();
      recent_bytes_ = 0;
    }
    recent_bytes_ += commit.last_chunk->bytes.size();
    recent_.push_back(std::move(commit.last_chunk));
    for (; recent_bytes_ > max_recent_bytes; recent_.pop_front())
      recent_bytes_ -= recent_.front()->bytes.size();
  }
  if (commit.head > head_) quiet_polls_ = 0;
  head_ = std::max(head_, commit.head);
  std::erase_if(waiting_, [&](auto& entry) {
    if (entry.second.after >= head_) return false;
    serve(entry.second);
    return true;
  });
}

void log_feed::serve(waiter next) {
  const auto first = std::ranges::upper_bound(recent_, next.after, {}, &log_chunk::last);
  if (first != recent_.end() && (*first)->first <= next.after + 1)
    return next.deliver({first, recent_.end()}, nullptr);
  post_([this, next = std::move(next)] {
    std::vector<chunk_ptr> chunks;
    try {
      read_([&](change_log log) { chunks = log.read(next.after); });
    } catch (...) {
      return next.deliver({}, std::current_exception());
    }
    next.deliver(std::move(chunks), nullptr);
  });
}

// Another process's commit sends no signal, so while anyone waits the file has to be asked.
void log_feed::poll_later() {
  if (!other_writers_ || waiting_.empty() || std::exchange(polling_, true)) return;
  timers_.after(++quiet_polls_ > polls_until_idle ? 2 * poll_interval : poll_interval, [this] {
    const std::lock_guard lock{mutex_};
    if (!closed_) post_([this] { poll(); });
  });
}

void log_feed::poll() {
  commit_result found;
  try {
    read_([&](change_log log) { found.head = log.head(); });
  } catch (const error&) {
    found.head = 0;  // The file is busy or failing. The next poll tries again.
  }
  publish(found);
  const std::lock_guard lock{mutex_};
  polling_ = false;
  poll_later();
}

void log_feed::close() {
  const std::lock_guard lock{mutex_};
  closed_ = true;
  waiting_.clear();
  recent_.clear();
}

}  // namespace millrace
