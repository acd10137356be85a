#pragma once

#include <utility>

namespace millrace {

/// Runs an action when its scope ends, however it ends.
template <class Action>
class on_exit {
public:
  explicit on_exit(Action action) : action_{std::move(action)} {}
  on_exit(const on_exit&) = delete;
  on_exit& operator=(const on_exit&) = delete;
  ~on_exit() { action_(); }

private:
  Action action_;
};

}  // namespace millrace
