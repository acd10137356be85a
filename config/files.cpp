#include "config/files.hpp"

#include <array>
#include <cerrno>
#include <fstream>
#include <set>
#include <system_error>

#include <fmt/format.h>

#include "engine/json/writer.hpp"
#include "engine/text.hpp"

namespace millrace {
namespace {

// Where the string that starts at `quote` ends, in valid JSON.
std::size_t end_of_string(std::string_view text, std::size_t quote) {
  auto at = quote + 1;
  while (text[at] != '"') at += text[at] == '\\' ? 2 : 1;
  return at + 1;
}

// The parser keeps the last of two members with one name, which would hide a slip in editing.
void refuse_repeated_members(std::string_view valid_json) {
  std::vector<std::set<std::string>> open_objects;
  std::string_view last_string;
  std::size_t line = 1;
  for (std::size_t at = 0; at < valid_json.size(); ++at) {
    const char c = valid_json[at];
    if (c == '\n') ++line;
    if (c == '{') open_objects.emplace_back();
    if (c == '}') open_objects.pop_back();
    if (c == '"') {
      last_string = valid_json.substr(at, end_of_string(valid_json, at) - at);
      at += last_string.size() - 1;
    }
    if (c != ':') continue;
    if (const auto name = parse_json(last_string);
        !open_objects.back().emplace(std::string_view{name.get_string()}).second)
      throw error{errc::bad_json,
                  fmt::format("line {} repeats the member {}; merge the two, or remove one", line,
                              excerpt(name))};
  }
}

}  // namespace

void require_saved_as_utf8(std::string_view text) {
  if (text.find('\0') != std::string_view::npos || valid_utf8(text) != text)
    throw error{errc::bad_input, "the text is not UTF-8; save it in that encoding"};
}

std::string read_small_file(const std::filesystem::path& file) {
  std::ifstream in{file, std::ios::binary};
  std::string text;
  std::array<char, 8192> block;
  while (in && text.size() <= max_document_bytes)
    text.append(block.data(), in.read(block.data(), block.size()).gcount());
  if (text.size() > max_document_bytes)
    throw error{errc::limit_exceeded, fmt::format("{}: the file may take at most {} MiB",
                                                  file.string(), max_document_bytes >> 20)};
  if (!in.eof()) throw file_error("read", file.string());
  drop_byte_order_mark(text);
  return text;
}

json::value read_json_file(const std::filesystem::path& file) {
  const auto text = read_small_file(file);
  try {
    require_saved_as_utf8(text);
    auto value = parse_json(text);
    refuse_repeated_members(text);
    return value;
  } catch (const error& failure) {
    throw located(failure, file.string());
  }
}

error located(const error& failure, std::string_view place) {
  return {failure.code(), fmt::format("{}: {}", place, failure.reason()), failure.details()};
}

error file_error(std::string_view action, std::string_view file) {
  const auto cause = std::generic_category().message(errno);
  return {errc::bad_input, fmt::format("cannot {} {}: {}", action, file, cause), {.cause = cause}};
}

}  // namespace millrace
