#pragma once

#include <cstdint>
#include <vector>

#include "app/input/csv_rows.hpp"

namespace millrace::app {

/// Notices a spreadsheet's row of totals, which as a document would double every sum.
class totals_detector {
public:
  /// Takes each row in turn. Returns whether this one has a label such as "Total", and a number
  /// that is the sum of two or more above it.
  bool is_total(const csv_row& row);

private:
  std::vector<double> sums_;
  std::uint64_t rows_ = 0;
  // The subtotal of one row passes for data. Below such rows, the sum is twice the total.
  bool has_subtotals_ = false;
};

}  // namespace millrace::app
