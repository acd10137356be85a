#pragma once

#include <cstdint>
#include <cstdlib>
#include <string>

namespace millrace::test {

/// The number in an environment variable, by which a generated test is given a longer run.
inline std::uint64_t setting(const char* variable, std::uint64_t otherwise) {
  const auto* given = std::getenv(variable);
  return given != nullptr ? std::stoull(given) : otherwise;
}

}  // namespace millrace::test
