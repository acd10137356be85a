#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace millrace::app {

/// A number as people write it, which unlike JSON's may be +7, 007, .5, 7. or 12,500.00.
/// The views are into the text that was read.
struct numeral {
  std::string json;            ///< The same number in JSON's notation.
  std::string_view separator;  ///< What groups its thousands, if anything does.
  std::string_view fraction;
  std::string_view exponent;
  bool resembles_code = false;  ///< As +47, 007, 1. and 12E3 do.
};

/// Reads all of `text`. Thousands may be grouped by spaces, by apostrophes, or by whichever of the
/// point and the comma is not `decimal_mark`.
std::optional<numeral> read_numeral(std::string_view text, char decimal_mark);

/// Whether `text` is four digits that could be a year.
bool is_year(std::string_view text);

}  // namespace millrace::app
