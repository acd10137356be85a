#pragma once

#include <array>

#include "app/input/csv_options.hpp"
#include "app/input/digits.hpp"
#include "engine/schema/shape.hpp"

namespace millrace::app {

/// A cell, as a message names it.
struct cited_cell {
  std::string text;
  std::uint64_t line = 0;

  /// `"NA" on line 3`.
  std::string describe() const;
};

/// Whether `text` is a usual way to write no value, such as NA, or one that `options` name.
bool means_no_value(std::string_view text, const csv_options& options);

/// Reads one column's cells as the types that the schema gives it.
///
/// A column has one notation: one decimal mark, or one order of day and month. A cell with two
/// readings, such as 1,250 or 01/02/2024, leaves the column in doubt until another has only one.
class csv_column {
public:
  /// `options` and `digits` must outlive it.
  csv_column(std::string name, const shape& member, char delimiter, const csv_options& options,
             digit_check& digits);

  const std::string& name() const { return name_; }
  const value_types& types() const { return types_; }
  bool holds_text() const;

  /// The value of a cell that is not empty, or nothing if it stands for no value. While the column
  /// is in doubt the value is provisional. Throws JD2003 if the cell spells none of the types.
  std::optional<json::value> read(std::string_view text, std::uint64_t line);

  /// The first cell with two readings, until the notation is known.
  const std::optional<cited_cell>& doubt() const { return doubt_; }

  /// The mark that the column's numbers have shown.
  std::optional<char> decimal_mark() const;

  /// Ends a doubt that no cell has ended, given the mark of the file's other columns.
  /// Throws MR2004, naming the option to pass, if that would be a guess.
  void settle(std::optional<char> mark_elsewhere);

  /// Appends what the user may not expect of how the cells were read.
  void add_notes(std::vector<std::string>& notes) const;

private:
  /// A cell in each notation: with a decimal point or the day first, and then the other.
  using readings = std::array<std::optional<std::string>, 2>;

  json::value read_text(std::string_view text, std::uint64_t line);
  std::optional<json::value> read_number(std::string_view text, std::uint64_t line);
  std::optional<std::string> choose(readings both, std::string_view text, std::uint64_t line);
  std::string remedy() const;

  std::string name_;
  value_types types_;
  decltype(&read_date) date_reader_ = nullptr;  // Set if the column holds dates.
  char delimiter_;
  const csv_options* options_;
  digit_check* digits_;
  std::vector<std::string> missing_here_;
  std::optional<std::size_t> notation_;  // An index into `readings`.
  std::optional<cited_cell> settled_by_;
  std::optional<cited_cell> doubt_;
  std::optional<std::string> note_on_missing_;
  std::optional<std::string> note_on_notation_;
};

}  // namespace millrace::app
