#pragma once

#include "millrace/json.hpp"

namespace millrace::app {

/// Where a command sends its result, an item at a time. Either call may throw to end the command.
class output {
public:
  virtual ~output() = default;

  /// May hold the item back, to send several together.
  virtual void write(const json::value& item) = 0;

  /// Sends what is held back. A command calls it before it waits, and its caller at the end.
  virtual void flush() = 0;
};

}  // namespace millrace::app
