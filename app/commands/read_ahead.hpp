#pragma once

#include <condition_variable>
#include <deque>
#include <exception>
#include <functional>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>

#include "app/input/text_input.hpp"
#include "millrace/error.hpp"

namespace millrace::app {

/// Turns an input into items on another thread, at most twice `capacity` items ahead of its owner.
/// Destroying it stops that thread, even while it waits for input.
template <class Item>
class read_ahead {
public:
  using sender = std::function<void(Item)>;

  read_ahead(text_input& input, std::size_t capacity, std::function<void(const sender&)> produce)
      : input_{input}, capacity_{capacity}, thread_{&read_ahead::run, this, std::move(produce)} {}

  ~read_ahead() {
    end(nullptr);
    input_.interrupt();
    thread_.join();
  }

  /// Whether `next` would return without waiting.
  bool ready() const {
    if (!taken_.empty()) return true;
    const std::lock_guard lock{mutex_};
    return !waiting_.empty() || ended_;
  }

  /// The next item. After the last, returns nothing or throws what ended the producer.
  std::optional<Item> next() {
    if (taken_.empty()) take_waiting();
    if (taken_.empty()) return std::nullopt;
    auto item = std::move(taken_.front());
    taken_.pop_front();
    return item;
  }

private:
  void run(const std::function<void(const sender&)>& produce) {
    try {
      produce([this](Item item) { send(std::move(item)); });
      end(nullptr);
    } catch (...) {
      end(std::current_exception());
    }
  }

  void send(Item item) {
    std::unique_lock lock{mutex_};
    changed_.wait(lock, [&] { return ended_ || waiting_.size() < capacity_; });
    if (ended_) throw error{errc::cancelled, "reading was interrupted"};
    waiting_.push_back(std::move(item));
    changed_.notify_one();
  }

  // Takes all the waiting items at once, so that the threads need not synchronise for each.
  void take_waiting() {
    std::unique_lock lock{mutex_};
    changed_.wait(lock, [&] { return ended_ || !waiting_.empty(); });
    if (waiting_.empty() && failure_) std::rethrow_exception(failure_);
    taken_.swap(waiting_);
    changed_.notify_one();
  }

  void end(std::exception_ptr failure) {
    const std::lock_guard lock{mutex_};
    ended_ = true;
    failure_ = std::move(failure);
    changed_.notify_one();
  }

  text_input& input_;
  std::size_t capacity_;
  std::deque<Item> taken_;  // Only the owner's thread uses it.
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Item> waiting_;
  std::exception_ptr failure_;
  bool ended_ = false;
  std::thread thread_;  // Last, so that it starts with the rest in place.
};

}  // namespace millrace::app
