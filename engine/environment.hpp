#pragma once

#include <cstddef>
#include <span>
#include <string>

#include "millrace/change.hpp"

namespace millrace {

/// All that a store takes from the world outside, so that a simulation can replace it.
/// Callable from any thread.
class environment {
public:
  virtual ~environment() = default;

  virtual timestamp now() = 0;
  virtual void fill_random(std::span<std::uint8_t> bytes) = 0;
  /// The name of the SQLite VFS to open files with, or null for the operating system's.
  virtual const char* vfs() const = 0;
};

/// A version 4 UUID.
std::string random_uuid(environment& env);

}  // namespace millrace
