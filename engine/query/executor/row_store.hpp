#pragma once

#include "engine/query/functions/aggregates.hpp"

namespace millrace::relational {

/// The selection of rows 0 to `count` - 1 of a batch.
selection first_rows(std::size_t count);

/// Rows that outlive their batch, kept by column.
class row_store {
public:
  row_store(std::size_t width, memory_budget* budget) : memory_{budget}, columns_(width) {}

  void append(std::span<const column_view> views, selection rows);

  std::size_t size() const { return size_; }
  std::size_t width() const { return columns_.size(); }
  std::size_t bytes() const { return memory_.bytes(); }

  value at(std::size_t column, std::size_t row) const { return columns_[column][row]; }
  /// A column, in which row `first` counts as row 0. It lasts until the next `append`.
  column_view view(std::size_t column, std::size_t first = 0) const {
    return {columns_[column].data() + first};
  }
  std::vector<column_view> views(std::size_t first = 0) const;

private:
  arena memory_;
  std::vector<std::vector<value>> columns_;
  std::size_t size_ = 0;
  std::size_t capacity_ = 0;
};

}  // namespace millrace::relational
