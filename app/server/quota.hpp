#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>

#include "app/server/caller.hpp"
#include "app/server/http.hpp"

namespace millrace::server {

/// Shares out something scarce. An admin is bound only by the total.
class quota : public std::enable_shared_from_this<quota> {
public:
  /// Gives its share back when the last copy goes.
  using ticket = std::shared_ptr<void>;

  quota(std::string what, std::size_t total, std::size_t each)
      : what_{std::move(what)}, total_{total}, each_{each} {}

  /// Throws a `refusal`: 429 if the caller has had its share, and 503 if nothing is left.
  ticket take(const caller& who, std::size_t count = 1) {
    const std::lock_guard lock{mutex_};
    const auto held = by_caller_.find(who.id());
    if (!who.is_admin() && (held == by_caller_.end() ? 0 : held->second) + count > each_)
      throw refusal{429, {errc::overloaded, "this token has too many " + what_}};
    if (used_ + count > total_)
      throw refusal{503, {errc::overloaded, "the server has too many " + what_}};
    used_ += count;
    by_caller_[who.id()] += count;
    return {nullptr,
            [self = shared_from_this(), id = who.id(), count](void*) { self->give(id, count); }};
  }

  std::size_t used() const {
    const std::lock_guard lock{mutex_};
    return used_;
  }

private:
  void give(const std::string& id, std::size_t count) {
    const std::lock_guard lock{mutex_};
    used_ -= count;
    by_caller_[id] -= count;
    if (by_caller_[id] == 0) by_caller_.erase(id);
  }

  std::string what_;
  std::size_t total_;
  std::size_t each_;
  mutable std::mutex mutex_;
  std::size_t used_ = 0;
  std::unordered_map<std::string, std::size_t> by_caller_;
};

}  // namespace millrace::server
