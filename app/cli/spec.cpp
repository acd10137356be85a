#include "app/cli/spec.hpp"

#include <fmt/format.h>

#include "app/input/lines.hpp"
#include "app/input/text_input.hpp"
#include "config/files.hpp"
#include "millrace/query_syntax.hpp"

namespace millrace::app {
namespace {

std::string read_whole(text_input& input) {
  std::string text;
  for (auto more = input.read(); !more.empty(); more = input.read()) {
    text += more;
    if (text.size() > max_document_bytes)
      throw error{errc::limit_exceeded,
                  fmt::format("an argument may take at most {} MiB", max_document_bytes >> 20)};
  }
  require_saved_as_utf8(text);
  return text;
}

json::value read_argument(const std::string& argument,
                          const std::function<json::value(std::string_view)>& parse) {
  if (argument != "-" && !argument.starts_with('@')) return parse(argument);
  text_input input{argument == "-" ? argument : argument.substr(1)};
  try {
    return parse(read_whole(input));
  } catch (const error& failure) {
    throw located(failure, input.name());
  }
}

json::value parse_or_explain(std::string_view text, std::string_view expected) {
  try {
    return parse_json(text);
  } catch (const error& failure) {
    throw located(failure, expected);
  }
}

json::value parse_query(std::string_view text) {
  if (is_sql_statement(text)) return json::string{text};
  if (const auto start = text.find_first_not_of(blanks); start < text.size() && text[start] == '$')
    return json::string{text.substr(start, text.find_last_not_of(blanks) + 1 - start)};
  return parse_or_explain(text, "a query is SQL that starts with SELECT, or else JSON");
}

// Text that is not JSON is SQL, unless it starts as only a query document can.
json::value parse_condition(std::string_view text) {
  const auto start = std::min(text.find_first_not_of(blanks), text.size());
  if (text.find_first_of("{[$", start) == start) return parse_query(text);
  try {
    return parse_json(text);
  } catch (const error&) {
    return json::string{text};
  }
}

}  // namespace

json::value read_condition(const std::string& argument) {
  return read_argument(argument, parse_condition);
}

json::value read_query(const std::string& argument) {
  return read_argument(argument, parse_query);
}

json::value read_json(const std::string& argument, std::string_view expected) {
  return read_argument(argument,
                       [&](std::string_view text) { return parse_or_explain(text, expected); });
}

}  // namespace millrace::app
