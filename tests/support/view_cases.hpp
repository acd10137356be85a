#pragma once

#include <map>

#include "tests/support/setting.hpp"
#include "tests/support/support.hpp"

namespace millrace::test {

/// Calls `compare(seed, modes)` until it has compared enough answers. It returns their number, and
/// counts those with rows under their mode, so that a run which proves little fails.
template <class Compare>
void compare_view_cases(const Compare& compare) {
  const auto wanted = static_cast<int>(setting("MILLRACE_VIEW_CASES", 5000));
  std::map<std::string, int> modes;
  int cases = 0;
  for (std::uint64_t seed = 1; cases < wanted; ++seed) cases += compare(seed, modes);
  CHECK(modes["incremental"] > cases / 3);
  CHECK(modes["rerun"] > cases / 50);
}

}  // namespace millrace::test
