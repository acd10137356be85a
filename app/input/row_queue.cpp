#include "app/input/row_queue.hpp"

namespace millrace::app {

void row_queue::add(std::uint64_t line, const csv_row& row) {
  json::array cells;
  for (const auto& cell : row)
    cells.push_back(cell.bare_empty ? json::value() : json::value(cell.text));
  cells.emplace_back(line);
  added_.add(std::move(cells));
  ++size_;
}

void row_queue::take_some(const std::function<void(std::uint64_t, const csv_row&)>& take) {
  constexpr std::size_t most_bytes = std::size_t{64} << 10;
  if (!taken_) taken_ = std::exchange(added_, {}).finish();
  for (std::size_t bytes = 0; bytes < most_bytes && size_ > 0; --size_) {
    auto cells = std::move(taken_->next().value().as_array());
    const auto line = cells.back().to_number<std::uint64_t>();
    cells.pop_back();
    csv_row row;
    for (const auto& cell : cells) {
      row.push_back({cell.is_null() ? "" : std::string{cell.get_string()}, cell.is_null()});
      bytes += row.back().text.size() + 1;
    }
    take(line, row);
  }
  if (size_ == 0) taken_.reset();
}

}  // namespace millrace::app
