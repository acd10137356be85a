#include "app/input/csv_totals.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "engine/text.hpp"

namespace millrace::app {
namespace {

// With either decimal mark, and 0 for text.
double rough_number(std::string text) {
  std::ranges::replace(text, ',', '.');
  double number = 0;
  const auto* end = text.data() + text.size();
  return std::from_chars(text.c_str(), end, number).ptr == end ? number : 0;
}

bool is_label(const csv_cell& cell) {
  const auto word = ascii_lower(cell.text.substr(0, cell.text.find_last_not_of(':') + 1));
  return word == "total" || word == "totals" || word == "grand total" || word == "sum";
}

}  // namespace

bool totals_detector::is_total(const csv_row& row) {
  constexpr double rounding = 0.005;
  sums_.resize(row.size());
  bool adds_up = false;
  for (std::size_t i = 0; i < row.size(); ++i) {
    const auto number = rough_number(row[i].text);
    adds_up |= number != 0 && std::abs(number - sums_[i]) <= rounding + std::abs(number) * 1e-9;
    sums_[i] += number;
  }
  return ++rows_ > 2 && adds_up && std::ranges::any_of(row, is_label);
}

}  // namespace millrace::app
