#include "app/input/read_records.hpp"

#include <utility>

#include "app/input/json_parser.hpp"
#include "app/input/lines.hpp"
#include "config/files.hpp"
#include "engine/schema/shape.hpp"
#include "engine/text.hpp"

namespace millrace::app {
namespace {

file_format format_of(std::string_view extension, std::string_view start,
                      const json::value& schema) {
  if (extension == ".json") return file_format::json;
  if (extension == ".jsonl" || extension == ".ndjson")
    return shape{schema}.types().array ? file_format::json_lines : file_format::json;
  if (extension == ".csv" || extension == ".tsv") return file_format::csv;
  const auto first = start.find_first_not_of(blanks);
  const bool is_json =
      first == std::string_view::npos || start[first] == '[' || start[first] == '{';
  return is_json ? file_format::json : file_format::csv;
}

// Enough of the text to show its first character.
std::string read_start(text_input& input) {
  std::string start;
  for (auto text = input.read(); !text.empty(); text = input.read()) {
    start += text;
    if (!is_blank(text) || start.size() > max_record_bytes) break;
  }
  return start;
}

std::unique_ptr<record_parser> make_parser(const std::filesystem::path& file,
                                           std::string_view start, const json::value& schema,
                                           const read_options& options) {
  const auto extension = ascii_lower(file.extension().string());
  const auto format = options.format.value_or(format_of(extension, start, schema));
  if (format == file_format::json) return make_json_parser(options.round);
  if (format == file_format::json_lines) return make_json_lines_parser(options.round);
  csv_setup setup{.options = options.csv, .round = options.round, .on_header = options.on_header};
  if (extension == ".csv") setup.delimiter_by_name = ',';
  if (extension == ".tsv") setup.delimiter_by_name = '\t';
  return make_csv_parser(schema, std::move(setup));
}

}  // namespace

std::vector<std::string> read_records(text_input& input, const json::value& schema,
                                      const read_options& options,
                                      const std::function<void(std::vector<record>)>& take) {
  std::unique_ptr<record_parser> parser;
  std::vector<record> records;
  bool at_end = false;
  const auto parse_more = [&] {
    if (!parser) {
      const auto start = read_start(input);
      parser = make_parser(input.name(), start, schema, options);
      parser->feed(start, records);
      return true;
    }
    if (parser->release(records)) return true;
    if (at_end) return false;
    const auto text = input.read();
    at_end = text.empty();
    if (at_end)
      parser->finish(records);
    else
      parser->feed(text, records);
    return true;
  };

  for (bool more = true; more;) {
    try {
      more = parse_more();
    } catch (const error& failure) {
      if (!records.empty()) take(std::move(records));
      throw located(failure, (parser ? parser->current() : place{}).in(input.name()));
    }
    if (!records.empty()) take(std::exchange(records, {}));
  }
  return parser->notes();
}

}  // namespace millrace::app
