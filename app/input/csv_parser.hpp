#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "app/input/csv_header.hpp"
#include "app/input/record.hpp"

namespace millrace::app {

struct csv_setup {
  csv_options options;
  std::optional<char> delimiter_by_name;  ///< As the file's extension suggests.
  bool round = false;                     ///< Whether a number may lose digits.
  std::function<void(const csv_header&, std::uint64_t line)> on_header;
};

/// Whether `text` is one character that can separate cells.
bool can_delimit(std::string_view text);

/// Reads each row below the header as a document, typed by `schema`, which must outlive the parser.
std::unique_ptr<record_parser> make_csv_parser(const json::value& schema, csv_setup setup);

}  // namespace millrace::app
