#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "app/input/csv_rows.hpp"
#include "engine/spool.hpp"

namespace millrace::app {

/// A queue of rows that spills to a temporary file. Once one is taken, all must be taken before the
/// next `add`.
class row_queue {
public:
  bool empty() const { return size_ == 0; }

  void add(std::uint64_t line, const csv_row& row);

  /// Passes on the oldest rows, about 64 KiB of them.
  void take_some(const std::function<void(std::uint64_t line, const csv_row&)>& take);

private:
  spool added_;
  std::optional<cursor> taken_;
  std::uint64_t size_ = 0;
};

}  // namespace millrace::app
