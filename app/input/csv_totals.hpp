#pragma once

#include <cstdint>
#include <vector>

#include "app/input/csv_rows.hpp"

namespace millrace::app {

/// Notices a spreadsheet's row of totals, which as a document would double every sum.
class totals_detector {
public:
  /// Takes each row in turn. Returns whether this one has a label such as "Total", and a number
  /// that is the sum of those above it. With a longer label, or just one row above it, it must
  /// also have an empty cell, as a spreadsheet's subtotals do.
  bool is_total(const csv_row& row);

private:
  // A column's sum, by either decimal mark.
  struct sum {
    double with_point = 0;
    double with_comma = 0;
  };

  std::vector<sum> sums_;
  std::uint64_t rows_ = 0;
};

}  // namespace millrace::app
