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
};

/// Passes `input`'s documents to `take`, some at a time, and always before it waits for more text.
/// An error names the file and line, and comes after every record that precedes it.
void read_records(text_input& input, const json::value& schema, const read_options& options,
                  const std::function<void(std::vector<record>)>& take);

}  // namespace millrace::app
