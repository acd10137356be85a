#include "engine/spool.hpp"

#include <filesystem>
#include <fstream>

#include <fmt/format.h>
#include <unistd.h>

#include "millrace/error.hpp"

namespace millrace {
namespace {

constexpr std::size_t max_memory_bytes = std::size_t{8} << 20;
constexpr std::size_t max_memory_text = std::size_t{1} << 20;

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

void text_spool::append(std::string_view text) {
  if (size_ <= max_memory_text && size_ + text.size() > max_memory_text) {
    auto file = std::make_unique<std::fstream>(open_unnamed_file());
    if (size_ > 0) *file << stream_->rdbuf();
    stream_ = std::move(file);
  }
  size_ += text.size();
  if (!(*stream_ << text)) fail();
}

void text_spool::rewind() {
  stream_->clear();
  if (!stream_->flush() || !stream_->seekg(0)) fail();
}

bool text_spool::read(std::string& out, std::size_t count) {
  const auto start = out.size();
  out.resize(start + std::min(count, size_));
  stream_->read(out.data() + start, static_cast<std::streamsize>(out.size() - start));
  out.resize(start + static_cast<std::size_t>(stream_->gcount()));
  if (stream_->bad()) fail();
  return stream_->peek() != EOF;
}

bool text_spool::read_line(std::string& line) {
  if (!std::getline(*stream_, line) && stream_->bad()) fail();
  return !stream_->fail();
}

}  // namespace millrace
