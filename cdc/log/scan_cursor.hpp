#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>

namespace millrace {

/// How far a scan of several tables has got: all earlier sources, and this one's rows before
/// `rowid`.
struct scan_cursor {
  std::size_t source = 0;
  std::int64_t rowid = 0;

  auto operator<=>(const scan_cursor&) const = default;
};

}  // namespace millrace
