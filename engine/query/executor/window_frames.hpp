#pragma once

#include "engine/query/executor/run.hpp"

namespace millrace::relational {

/// Some rows of a partition: from `first` up to `end`.
struct row_range {
  std::size_t first = 0;
  std::size_t end = 0;

  std::size_t size() const { return end > first ? end - first : 0; }
};

/// The sorted rows of one partition of a window, divided into groups of peers.
class window_partition {
public:
  /// `order` holds the values of `keys`, from the partition's first row.
  window_partition(std::span<const sort_key> keys, std::span<const column_view> order,
                   std::size_t rows);

  std::size_t size() const { return group_of_.size(); }
  std::size_t group_of(std::size_t row) const { return group_of_[row]; }
  row_range peers_of(std::size_t row) const {
    return {starts_[group_of_[row]], starts_[group_of_[row] + 1]};
  }

  /// The row's frame, in order. What it excludes can cut it in up to three parts.
  std::array<row_range, 3> frame_of(const window_frame& frame, std::size_t row, lane& in) const;

private:
  std::size_t edge(const window_frame& frame, bool is_end, std::size_t row, lane& in) const;
  std::size_t edge_by_value(value offset, bool precedes, bool is_end, std::size_t row,
                            arena& memory) const;

  std::span<const sort_key> keys_;
  std::span<const column_view> order_;
  std::vector<std::size_t> group_of_;
  std::vector<std::size_t> starts_;  // Of each group, and then the end.
};

}  // namespace millrace::relational
