#include "config/files.hpp"

#include <array>
#include <cerrno>
#include <fstream>
#include <system_error>

#include <fmt/format.h>

#include "engine/json/reader.hpp"
#include "engine/text.hpp"

namespace millrace {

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
    // A repeated member is most likely a mistake, which keeping the last would hide.
    return parse_json_at(text, {}, repeated_members::refuse);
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
