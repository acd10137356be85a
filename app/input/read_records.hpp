#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "app/input/csv_parser.hpp"
#include "app/input/text_input.hpp"

namespace millrace::app {

enum class file_format { json, json_lines, csv };

struct read_options {
  /// By default the extension says or, failing that, whether the text starts with [ or {.
  std::optional<file_format> format;
  csv_options csv;
  bool round = false;  ///< Whether a number may lose digits.
  std::function<void(const csv_header&, std::uint64_t line)> on_header;
};

/// Passes `input`'s documents to `take`, some at a time. It passes on what it has before it waits
/// for more text, unless that text decides how they are read. An error names the file and line.
/// Returns notes on anything surprising in how the file was read.
std::vector<std::string> read_records(text_input& input, const json::value& schema,
                                      const read_options& options,
                                      const std::function<void(std::vector<record>)>& take);

}  // namespace millrace::app
