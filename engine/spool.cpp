#include "engine/spool.hpp"

#include <filesystem>
#include <fstream>

#include <fmt/format.h>
#include <unistd.h>

#include "millrace/error.hpp"

namespace millrace {
namespace {

constexpr std::size_t max_memory_bytes = std::size_t{8} << 20;

std::size_t footprint(const json::value& value) {
  auto bytes = sizeof(json::key_value_pair);
  if (const auto* text = value.if_string()) bytes += text->size();
  if (const auto* items = value.if_array())
    for (const auto& item : *items) bytes += footprint(item);
  if (const auto* members = value.if_object())
    for (const auto& member : *members) bytes += member.key().size() + footprint(member.value());
  return bytes;
}

[[noreturn]] void fail() {
  throw error{errc::database,
              fmt::format("cannot keep a large result in a temporary file: {}; set TMPDIR to a "
                          "folder with room",
                          std::generic_category().message(errno))};
}

std::fstream open_unnamed_file() {
  std::error_code missing;
  auto name = (std::filesystem::temp_directory_path(missing) / "millrace-XXXXXX").string();
  const int descriptor = missing ? -1 : mkstemp(name.data());
  if (descriptor < 0) fail();
  std::fstream file{name, std::ios::in | std::ios::out | std::ios::binary};
  unlink(name.c_str());
  close(descriptor);
  return file;
}

}  // namespace

struct spool::contents {
  std::vector<json::value> first;
  std::size_t first_bytes = 0;
  std::size_t taken = 0;
  std::optional<std::fstream> rest;
  std::string line;

  std::optional<json::value> next() {
    if (taken < first.size()) return std::move(first[taken++]);
    if (rest && std::getline(*rest, line)) return parse_json(line);
    if (rest && rest->bad()) fail();
    return std::nullopt;
  }
};

spool::spool() : contents_{std::make_shared<contents>()} {}

void spool::add(json::value item) {
  if (contents_->first_bytes < max_memory_bytes) {
    contents_->first_bytes += footprint(item);
    contents_->first.push_back(std::move(item));
    return;
  }
  if (!contents_->rest) contents_->rest = open_unnamed_file();
  if (!(*contents_->rest << to_json(item) << '\n')) fail();
}

cursor spool::finish() && {
  if (contents_->rest && !(contents_->rest->flush() && contents_->rest->seekg(0))) fail();
  return cursor{[items = std::move(contents_)] { return items->next(); }};
}

}  // namespace millrace
