#pragma once

#include <memory>

#include "app/input/record.hpp"
#include "engine/json/reader.hpp"

namespace millrace::app {

/// Reads the items of one array or, if the text does not start with one, each value in it.
std::unique_ptr<record_parser> make_json_parser();

/// Reads each value in the text, arrays too. A value may span lines.
std::unique_ptr<record_parser> make_json_lines_parser();

/// Parses one record's text, which starts at `origin` in its file.
json::value parse_record(std::string_view text, text_position origin);

}  // namespace millrace::app
