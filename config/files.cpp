#include "config/files.hpp"

#include <array>
#include <cerrno>
#include <fstream>
#include <system_error>

#include <fmt/format.h>

namespace millrace {
namespace {

std::string read_text(const std::filesystem::path& file) {
  std::ifstream in{file, std::ios::binary};
  std::string text;
  std::array<char, 8192> block;
  while (in && text.size() <= max_document_bytes)
    text.append(block.data(), in.read(block.data(), block.size()).gcount());
  if (text.size() > max_document_bytes)
    throw error{errc::limit_exceeded, fmt::format("{}: the file may take at most {} MiB",
                                                  file.string(), max_document_bytes >> 20)};
  if (!in.eof()) throw file_error("read", file.string());
  return text;
}

}  // namespace

json::value read_json_file(const std::filesystem::path& file) {
  auto text = read_text(file);
  if (text.starts_with(byte_order_mark)) text.erase(0, byte_order_mark.size());
  try {
    return parse_json(text);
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
