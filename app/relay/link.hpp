#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <stop_token>
#include <string>

#include "config/config.hpp"
#include "millrace/store.hpp"

namespace millrace::relay {

using clock = std::chrono::steady_clock;
using warner = std::function<void(std::string_view)>;

/// One store's end of a stream: its relay or its follower. It is for one thread.
class link {
public:
  link(std::string name, warner warn) : name_{std::move(name)}, warn_{std::move(warn)} {}
  link(const link&) = delete;
  link& operator=(const link&) = delete;
  virtual ~link() = default;

  /// Works until `stop`. It retries after a transient failure, such as an outage, and throws any
  /// other.
  void run(const std::stop_token& stop) { work(stop, false); }

  /// Works until it has caught up. Throws a failure that has lasted for 20 seconds.
  void drain(const std::stop_token& stop) { work(stop, true); }

protected:
  /// Does one bounded piece of work. Returns whether it has caught up, which it need only find out
  /// if `draining`. If it throws, `recover` is called before the next step.
  virtual bool step(bool draining) = 0;
  virtual void recover(const error& failure) = 0;
  /// Comes after the last step.
  virtual void settle() {}

  void warn(std::string_view matter) const;

private:
  void work(const std::stop_token& stop, bool draining);

  std::string name_;
  warner warn_;
};

/// Each throws MR0001 for settings that can never work, and does not connect yet.
std::unique_ptr<link> make_relay(const store& db, const config& settings, warner warn);
std::unique_ptr<link> make_follower(const store& db, const config& settings, warner warn);

}  // namespace millrace::relay
