#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

#include "app/input/csv_cell.hpp"
#include "app/input/record.hpp"

namespace millrace::app {

/// What the user says of a CSV file, where the file itself leaves a doubt.
struct csv_options {
  std::optional<char> delimiter;             ///< By default, as `sep=` or the header has it.
  std::optional<char> decimal_mark;          ///< By default, a point.
  std::optional<std::uint64_t> header_line;  ///< By default, the first that is not blank.
  bool keep_totals = false;          ///< Whether a row of totals is a document, or an error.
  std::vector<std::string> missing;  ///< Cells that stand for no value, such as NA.

  /// If set, it is told the columns' names, and how the file writes numbers.
  std::function<void(const std::vector<std::string>&, const number_style&)> on_header;
};

/// Whether `text` is one character that can separate cells.
bool can_delimit(std::string_view text);

/// Reads each row below the header as a document, typed by `schema`, which must outlive the parser.
std::unique_ptr<record_parser> make_csv_parser(const json::value& schema,
                                               const csv_options& options);

}  // namespace millrace::app
