#include "engine/query/executor/row_store.hpp"

#include <numeric>

namespace millrace::relational {

selection first_rows(std::size_t count) {
  static constexpr auto numbers = [] {
    std::array<std::uint32_t, batch_rows> all{};
    std::iota(all.begin(), all.end(), 0);
    return all;
  }();
  return selection{numbers}.first(count);
}

void row_store::append(std::span<const column_view> views, selection rows) {
  if (size_ + rows.size() > capacity_) {
    const auto grown = std::max(size_ + rows.size(), 2 * capacity_);
    // Whoever sorts or chains the rows holds about one more value for each.
    memory_.charge((grown - capacity_) * (width() + 1) * sizeof(value));
    capacity_ = grown;
    for (auto& column : columns_) column.reserve(grown);
  }
  for (std::size_t i = 0; i < width(); ++i)
    for (const auto row : rows) columns_[i].push_back(views[i][row].kept_in(memory_));
  size_ += rows.size();
}

std::vector<column_view> row_store::views(std::size_t first) const {
  std::vector<column_view> all(width());
  for (std::size_t i = 0; i < width(); ++i) all[i] = view(i, first);
  return all;
}

}  // namespace millrace::relational
