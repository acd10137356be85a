#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "millrace/store.hpp"

namespace millrace {

/// Runs stores' production actors on this thread, on CAF's test coordinator and a virtual clock.
/// The seed fixes which actor runs next and every random id. Actors run whenever a caller waits.
class simulation {
public:
  /// `vfs` names a registered SQLite VFS for the stores' files.
  explicit simulation(std::uint64_t seed, const char* vfs = nullptr);

  store open(const json::value& model, const options& settings = {}) const;

  /// Runs every actor that has work, and every timer that falls due, until `span` has passed.
  void advance(std::chrono::nanoseconds span) const;

  /// A line for each step so far: the virtual time in microseconds, and the actor that ran.
  const std::vector<std::string>& trace() const;

private:
  class stepping_host;
  std::shared_ptr<stepping_host> host_;
};

}  // namespace millrace
