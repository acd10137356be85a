#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>

#include "engine/file_system.hpp"
#include "millrace/change.hpp"

namespace millrace {

/// All that a store takes from the world outside, so that a simulation can replace it.
/// Callable from any thread.
class environment : public std::enable_shared_from_this<environment> {
public:
  virtual ~environment() = default;

  virtual timestamp now() = 0;
  virtual void fill_random(std::span<std::uint8_t> bytes) = 0;
  virtual file_system& files() const = 0;

  /// The environment of the simulated process whose code is calling, or null outside one. It is for
  /// code that is handed no environment, such as a free function of the public API.
  static environment* of_simulated_caller();
  /// For the simulator, whenever it switches tasks. Returns the one before.
  static environment* set_simulated_caller(environment* next);
};

/// Where the caller's temporary files go: its simulated disk, or else the real one.
std::shared_ptr<file_system> temporary_files();

/// A version 4 UUID.
std::string random_uuid(environment& env);

}  // namespace millrace
