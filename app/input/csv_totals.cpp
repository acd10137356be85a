#include "app/input/csv_totals.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>

#include <fmt/format.h>
#include <re2/re2.h>

namespace millrace::app {
namespace {

// With either decimal mark, and 0 for text.
double rough_number(std::string text) {
  std::ranges::replace(text, ',', '.');
  double number = 0;
  const auto* end = text.data() + text.size();
  return std::from_chars(text.c_str(), end, number).ptr == end ? number : 0;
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
    const auto number = rough_number(row[i].text);
    adds_up |= is_near(number, sums_[i]);
    sums_[i] += number;
  }
  ++rows_;
  if (!adds_up) return false;
  if (rows_ > 2 && std::ranges::any_of(row, is_label)) return true;
  return std::ranges::any_of(row, &csv_cell::bare_empty) && std::ranges::any_of(row, has_label);
}

}  // namespace millrace::app
