#include "actors/log/log_feed.hpp"

#include <algorithm>

#include "cdc/log/log_reads.hpp"

namespace millrace {
namespace {

constexpr std::size_t max_recent_bytes = 4 * log_chunk_bytes;

}  // namespace

log_feed::log_feed(actor_group& group, owner& writes, store_reader& reads, notifier& commits)
    : reads_{reads}, commits_{commits}, file_reader_{group, "log reader", 1} {
  writes.on_commit([this](const commit_result& commit) { publish(commit); });
}

void log_feed::request(reader_id reader, log_position after, receiver deliver) {
  const std::lock_guard lock{mutex_};
  if (closed_) return;
  if (!foreign_commits_)
    foreign_commits_ = commits_.listen(topic::foreign_commit, [this] { read_head_soon(); });
  waiting_.erase(reader);
  if (after < head_) return serve({after, std::move(deliver)});
  waiting_.emplace(reader, waiter{after, std::move(deliver)});
}

void log_feed::forget(reader_id reader) {
  const std::lock_guard lock{mutex_};
  waiting_.erase(reader);
}

void log_feed::publish(const commit_result& commit) {
  const std::lock_guard lock{mutex_};
  if (commit.last_chunk && foreign_commits_) {
    if (!recent_.empty() && recent_.back()->last + 1 != commit.last_chunk->first) {
      recent_.clear();
      recent_bytes_ = 0;
    }
    recent_bytes_ += commit.last_chunk->bytes.size();
    recent_.push_back(commit.last_chunk);
    for (; recent_bytes_ > max_recent_bytes; recent_.pop_front())
      recent_bytes_ -= recent_.front()->bytes.size();
  }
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
  file_reader_.post([this, next = std::move(next)] {
    std::vector<chunk_ptr> chunks;
    try {
      reads_.read_snapshot(
          [&](sqlite::connection& db) { chunks = change_log{db}.read(next.after); });
    } catch (...) {
      return next.deliver({}, std::current_exception());
    }
    next.deliver(std::move(chunks), nullptr);
  });
}

void log_feed::read_head_soon() {
  const std::lock_guard lock{mutex_};
  if (closed_ || head_is_wanted_.exchange(true)) return;
  file_reader_.post([this] {
    head_is_wanted_ = false;
    try {
      advance_to(reads_.read_snapshot(read_head));
    } catch (const error&) {
      return;  // The file is busy or failing. The notifier calls again within a second.
    }
  });
}

void log_feed::close() {
  std::unique_lock lock{mutex_};
  closed_ = true;
  foreign_commits_ = nullptr;
  waiting_.clear();
  recent_.clear();
  lock.unlock();
  file_reader_.drain();
}

}  // namespace millrace
