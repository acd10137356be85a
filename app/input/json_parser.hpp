#pragma once

#include <memory>

#include "app/input/digits.hpp"
#include "app/input/record.hpp"
#include "engine/json/reader.hpp"

namespace millrace::app {

/// Reads the items of one array or, if the text does not start with one, each value in it.
std::unique_ptr<record_parser> make_json_parser(bool may_round = false);

/// Reads each value in the text, arrays too. A value may span lines.
std::unique_ptr<record_parser> make_json_lines_parser(bool may_round = false);

/// Parses one record's text, which starts at `origin` in its file. Refuses one that would lose
/// digits, or a member that is repeated.
json::value parse_record(std::string_view text, text_position origin, digit_check& digits);

}  // namespace millrace::app
