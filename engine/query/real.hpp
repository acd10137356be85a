#pragma once

#include <cmath>

#include "engine/json/number.hpp"

namespace millrace::query {

/// The double nearest to a number. It is never -0, which would be 0 once stored.
inline double real_of(const json::value& number) {
  return (number.is_double() ? number.get_double() : static_cast<double>(exact_value(number))) +
         0.0;
}

/// Rounds halves toward positive infinity.
inline double round_half_up(double value) {
  const double below = std::floor(value);
  return value - below >= 0.5 ? below + 1 : below;
}

}  // namespace millrace::query
