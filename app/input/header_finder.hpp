#pragma once

#include <optional>
#include <string>
#include <vector>

#include "app/input/csv_options.hpp"
#include "app/input/lines.hpp"
#include "engine/schema/shape.hpp"

namespace millrace::app {

/// The usual delimiters that `row` holds outside quoted cells, in order and with repeats.
std::string delimiters_in(std::string_view row);

/// Keeps a CSV file's first lines until it knows which is the header. That is the first row to name
/// two of the schema's members, or to be only one member's name. Failing that, it is the first row.
class header_finder {
public:
  struct kept_line {
    std::uint64_t number = 0;
    std::string text;
  };

  /// With a `document` that declares no members, the first row is the header.
  header_finder(shape document, std::optional<char> delimiter);

  /// Takes the next line, and returns whether the header is known.
  bool add(const line& next);

  const std::vector<kept_line>& lines() const { return lines_; }

  /// The header's first line, unless there has been no row with text.
  std::optional<std::uint64_t> header_line() const;

  /// The header, from all of its lines.
  const std::string& header_text() const { return header_->text; }

private:
  /// Makes the row that has just ended the header, if it qualifies.
  bool choose_row();

  shape document_;
  std::string separators_;
  std::vector<kept_line> lines_;
  std::size_t bytes_ = 0;
  std::optional<kept_line> row_;  // In progress, while a quoted cell is open.
  std::optional<kept_line> header_;
  std::size_t cells_to_beat_ = 0;
};

}  // namespace millrace::app
