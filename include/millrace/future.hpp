#pragma once

#include <condition_variable>
#include <coroutine>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <type_traits>
#include <utility>
#include <variant>

#include "millrace/handle.hpp"

namespace millrace {

template <class T>
class future;

namespace detail {

/// Where a store's continuations run, and how its callers wait.
class dispatcher {
public:
  virtual ~dispatcher() = default;
  virtual void post(std::function<void()> continuation) = 0;
  virtual void wait(std::unique_lock<std::mutex>& lock, std::condition_variable& signal,
                    const std::function<bool()>& done) = 0;
};

/// The part of a future's shared state that does not depend on its type.
class completion {
public:
  explicit completion(std::shared_ptr<dispatcher> via) : via_{std::move(via)} {}

  bool ready() const;
  /// Waits, then rethrows the failure if there was one.
  void wait();
  /// Returns false, and leaves `continuation` alone, if the result is already there.
  bool defer(std::function<void()>& continuation);
  void finish(std::exception_ptr failure = {});
  /// Makes this one wait and continue as `other` does.
  void follow(const completion& other);

private:
  mutable std::mutex mutex_;
  std::condition_variable signal_;
  std::shared_ptr<dispatcher> via_;
  std::function<void()> continuation_;
  std::exception_ptr failure_;
  bool ready_ = false;
};

template <class T>
struct future_state : completion {
  using completion::completion;

  /// Finishes with what `produce` returns or throws.
  template <class F>
  void settle(F&& produce) {
    std::exception_ptr failure;
    try {
      if constexpr (std::is_void_v<T>)
        std::forward<F>(produce)();
      else
        value.emplace(std::forward<F>(produce)());
    } catch (...) {
      failure = std::current_exception();
    }
    finish(std::move(failure));
  }

  std::optional<std::conditional_t<std::is_void_v<T>, std::monostate, T>> value;
};

template <class T>
struct coroutine_state {
  std::shared_ptr<future_state<T>> state = std::make_shared<future_state<T>>(nullptr);
  std::exception_ptr failure;
};

template <class T>
struct coroutine_return : coroutine_state<T> {
  void return_value(T value) { this->state->value.emplace(std::move(value)); }
};

template <>
struct coroutine_return<void> : coroutine_state<void> {
  void return_void() {}
};

[[noreturn]] void throw_taken_twice();

}  // namespace detail

/// A result that is on its way. Take it once: with `get`, `then`, `when_ready` or `co_await`.
/// Another attempt throws MR2005. Dropping a future does not cancel its work.
///
/// Continuations run one at a time on a thread of the store's, or at once if the result is
/// already there. They must not block: a call that would wait there throws MR2006.
template <class T>
class [[nodiscard]] future {
public:
  explicit future(std::shared_ptr<detail::future_state<T>> state) : state_{std::move(state)} {}
  future(future&&) noexcept = default;
  future& operator=(future&&) noexcept = default;

  bool ready() const { return state_->ready(); }

  /// Waits for the result, and returns or throws it.
  T get() {
    if (taken_) detail::throw_taken_twice();
    state_->wait();
    taken_ = true;
    if constexpr (!std::is_void_v<T>) return std::move(*state_->value);
  }

  /// Calls `next` with this future once it is ready, whether it holds a value or an error.
  template <class F>
  auto when_ready(F next) {
    using result = std::invoke_result_t<F&, future>;
    if (std::exchange(taken_, true)) detail::throw_taken_twice();
    auto following = std::make_shared<detail::future_state<result>>(nullptr);
    following->follow(*state_);
    std::function<void()> continuation = [state = state_, following,
                                          call = std::make_shared<F>(std::move(next))] {
      following->settle([&] { return (*call)(future{state}); });
    };
    if (!state_->defer(continuation)) continuation();
    return future<result>{std::move(following)};
  }

  /// Calls `next` with the value. An error skips it, and goes to the returned future.
  template <class F>
  auto then(F next) {
    return when_ready([next = std::move(next)](future done) mutable {
      if constexpr (std::is_void_v<T>) {
        done.get();
        return next();
      } else {
        return next(done.get());
      }
    });
  }

  /// Lets a coroutine return a future. It starts at once, on its caller's thread.
  struct promise_type : detail::coroutine_return<T> {
    future get_return_object() { return future{this->state}; }
    std::suspend_never initial_suspend() noexcept { return {}; }
    void unhandled_exception() { this->failure = std::current_exception(); }
    std::suspend_never final_suspend() noexcept {
      this->state->finish(this->failure);
      return {};
    }
  };

  bool await_ready() const { return taken_ || ready(); }
  T await_resume() { return get(); }

  template <class Promise>
  bool await_suspend(std::coroutine_handle<Promise> waiter) {
    if constexpr (requires { waiter.promise().state->follow(*state_); })
      waiter.promise().state->follow(*state_);
    std::function<void()> resume = [waiter] { waiter.resume(); };
    const auto state = state_;  // The coroutine, and this future in it, may end before we return.
    return state->defer(resume);
  }

private:
  detail::handle<detail::future_state<T>> state_;
  bool taken_ = false;
};

}  // namespace millrace
