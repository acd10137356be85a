#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>

namespace millrace::planner {

/// The plans that were used last. Both bounds limit its memory. Any thread may use it.
template <class Plan>
class plan_cache {
public:
  /// The plan under `key`, or else what `make` returns, which is then kept.
  template <class Make>
  std::shared_ptr<const Plan> find_or(std::string key, const Make& make) {
    std::unique_lock lock{mutex_};
    if (const auto found = by_key_.find(key); found != by_key_.end()) {
      by_use_.splice(by_use_.begin(), by_use_, found->second);
      return found->second->second;
    }
    lock.unlock();
    std::shared_ptr<const Plan> made{new Plan(make())};  // A plan need not be movable.
    lock.lock();
    if (key.size() <= most_key_bytes && !by_key_.contains(key)) add(std::move(key), made);
    return made;
  }

private:
  static constexpr std::size_t most_plans = 256;
  static constexpr std::size_t most_key_bytes = std::size_t{16} << 10;

  void add(std::string key, std::shared_ptr<const Plan> made) {
    by_use_.emplace_front(std::move(key), std::move(made));
    by_key_[by_use_.front().first] = by_use_.begin();
    if (by_use_.size() <= most_plans) return;
    by_key_.erase(by_use_.back().first);
    by_use_.pop_back();
  }

  std::mutex mutex_;
  std::list<std::pair<std::string, std::shared_ptr<const Plan>>> by_use_;
  std::unordered_map<std::string_view, typename decltype(by_use_)::iterator> by_key_;
};

}  // namespace millrace::planner
