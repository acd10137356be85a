#pragma once

#include <algorithm>

#include "engine/storage/sqlite/statement.hpp"
#include "millrace/change.hpp"
#include "millrace/options.hpp"

namespace millrace {

/// A time as the file holds it, and back.
constexpr std::int64_t millis(timestamp time) {
  return time.time_since_epoch().count();
}

inline timestamp time_at(const sqlite::statement& row, int column) {
  return timestamp{std::chrono::milliseconds{row.integer(column)}};
}

constexpr std::chrono::milliseconds clamp_span(std::chrono::milliseconds span) {
  return std::clamp(span, {}, longest_span);
}

/// The wait after some failures: `base` after the first, and then doubling up to `cap`.
std::chrono::milliseconds doubling_wait(std::chrono::milliseconds base,
                                        std::chrono::milliseconds cap, std::uint64_t failures);

}  // namespace millrace
