#include "app/input/csv_totals.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>

#include <fmt/format.h>
#include <re2/re2.h>

#include "app/input/numeral.hpp"

namespace millrace::app {
namespace {

// 0 for text.
double rough_number(std::string_view text, char decimal_mark) {
  const auto number = read_numeral(text, decimal_mark);
  double value = 0;
  if (number) std::from_chars(number->json.data(), std::to_address(number->json.end()), value);
  return value;
}

constexpr std::string_view words =
    "(?i:grand total|totals?|sub-?totals?|sum|summe|zwischensumme|gesamt|somme|suma|totale|totaal)";

bool is_label(const csv_cell& cell) {
  static const RE2 label{fmt::format("{}:*", words)};
  return RE2::FullMatch(cell.text, label);
}

// Such as "Total January" or "East total", but also a product's name.
bool has_label(const csv_cell& cell) {
  static const RE2 label{fmt::format("(^| ){}($|[ :])", words)};
  return RE2::PartialMatch(cell.text, label);
}

bool is_near(double number, double sum) {
  constexpr double rounding = 0.005;
  return number != 0 && std::abs(number - sum) <= rounding + std::abs(number) * 1e-9;
}

}  // namespace

bool totals_detector::is_total(const csv_row& row) {
  sums_.resize(row.size());
  bool adds_up = false;
  for (std::size_t i = 0; i < row.size(); ++i) {
    const auto& text = row[i].text;
    const auto with_point = rough_number(text, '.');
    const auto with_comma =
        text.find_first_of(".,") == std::string::npos ? with_point : rough_number(text, ',');
    auto& sum = sums_[i];
    adds_up |= is_near(with_point, sum.with_point) || is_near(with_comma, sum.with_comma);
    sum.with_point += with_point;
    sum.with_comma += with_comma;
  }
  ++rows_;
  if (!adds_up) return false;
  if (rows_ > 2 && std::ranges::any_of(row, is_label)) return true;
  return std::ranges::any_of(row, &csv_cell::bare_empty) && std::ranges::any_of(row, has_label);
}

}  // namespace millrace::app
