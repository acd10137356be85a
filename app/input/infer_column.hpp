#pragma once

#include <array>

#include "app/input/csv_column.hpp"
#include "app/input/dates.hpp"
#include "app/input/numeral.hpp"

namespace millrace::app {

/// What the cells of one CSV column say of its type. It is text unless each cell that holds a value
/// reads as the same other type.
class column_survey {
public:
  /// `options` must outlive it. With `may_round`, a number may lose digits.
  column_survey(std::string name, char delimiter, const csv_options& options, bool may_round);

  void add(std::string_view text, std::uint64_t line);

  const std::string& name() const { return name_; }
  bool is_empty() const { return values_ + absent_ == 0; }

  /// Appends to `notes` what the user may not expect. Throws MR2004 if the cells could be numbers
  /// with a decimal comma, or text.
  value_types types(std::vector<std::string>& notes) const;

  /// The format of a column of dates or times. Empty for any other.
  std::string_view format() const { return is_kept_as_text() ? "" : times_.format(); }

  /// Whether the cells are all numbers or all booleans.
  bool is_typed() const { return values_ > 0 && (numbers_ == values_ || booleans_ == values_); }

  /// The line of the first cell with a value. There must be one.
  std::uint64_t first_line() const { return first_->line; }

  /// Whether most cells are years.
  bool holds_years() const { return 2 * years_ > values_; }

  /// Whether the name could be one of the cells: it recurs, or has their pattern of digits.
  bool name_resembles_cells() const { return name_recurs_ || 2 * like_name_ > values_; }

  /// The line of the first cell, if that is text and the rest are numbers.
  std::optional<std::uint64_t> line_above_numbers() const;

  /// Whether some cell's value depends on the decimal mark, which the import has yet to find.
  bool has_two_readings() const { return has_two_readings_; }

private:
  // The cells that are numbers with one decimal mark.
  struct number_counts {
    std::uint64_t count = 0;
    bool any_fraction = false;
    bool any_grouped_fraction = false;
    bool all_grouped_like_codes = true;  // By spaces or points, as phone numbers and addresses are.
    std::optional<cited_cell> first_grouped;

    void add(const numeral& number, std::string_view text, std::uint64_t line);
  };

  bool is_kept_as_text() const;
  bool add_number(std::string_view text, std::uint64_t line);
  void add_digits(const numeral& number, std::string_view text, std::uint64_t line);
  std::optional<value_types> number_types(std::vector<std::string>& notes) const;
  void explain_text(std::vector<std::string>& notes) const;

  std::string name_;
  std::string name_pattern_;  // Empty unless the name has a digit or an @.
  char delimiter_;
  const csv_options* options_;
  bool may_round_;
  std::uint64_t values_ = 0;
  std::uint64_t absent_ = 0;
  std::uint64_t numbers_ = 0;
  std::uint64_t booleans_ = 0;
  std::uint64_t years_ = 0;
  std::uint64_t like_name_ = 0;
  std::array<number_counts, 2> by_mark_;  // The point, and the comma.
  time_survey times_;
  bool any_null_ = false;
  bool name_recurs_ = false;
  bool has_two_readings_ = false;
  bool lengths_vary_ = false;
  bool decimals_vary_ = false;
  std::optional<std::size_t> decimals_;
  std::optional<cited_cell> first_;
  std::optional<cited_cell> first_text_;
  std::optional<cited_cell> first_with_comma_;
  std::optional<cited_cell> first_too_long_;
  std::optional<cited_cell> first_with_last_zero_;
};

}  // namespace millrace::app
