#include "engine/spool.hpp"

#include <system_error>

#include <fmt/format.h>

#include "engine/environment.hpp"
#include "millrace/error.hpp"

namespace millrace {
namespace {

constexpr std::size_t max_memory_bytes = std::size_t{8} << 20;
constexpr std::size_t spool_block_bytes = std::size_t{64} << 10;

std::size_t footprint(const json::value& value) {
  auto bytes = sizeof(json::key_value_pair);
  if (const auto* text = value.if_string()) bytes += text->size();
  if (const auto* items = value.if_array())
    for (const auto& item : *items) bytes += footprint(item);
  if (const auto* members = value.if_object())
    for (const auto& member : *members) bytes += member.key().size() + footprint(member.value());
  return bytes;
}

[[noreturn]] void fail(std::error_code cause) {
  throw error{errc::database,
              fmt::format("cannot keep a large result in a temporary file: {}; set TMPDIR to a "
                          "folder with room",
                          cause.message())};
}

}  // namespace

struct spool::contents {
  std::vector<json::value> first;
  std::size_t first_bytes = 0;
  std::size_t taken = 0;
  text_spool rest{spool_block_bytes};
  std::string line;

  std::optional<json::value> next() {
    if (taken < first.size()) return std::move(first[taken++]);
    if (rest.read_line(line)) return parse_json(line);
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
  contents_->rest.append(to_json(item) + '\n');
}

cursor spool::finish() && {
  return cursor{[items = std::move(contents_)] { return items->next(); }};
}

void text_spool::append(std::string_view text) {
  if (tail_.size() + text.size() <= max_memory_bytes_) {
    tail_ += text;
    return;
  }
  try {
    if (!file_) file_ = temporary_files()->create_temporary();
    file_->write(file_bytes_, tail_);
    file_->write(size(), text);
  } catch (const std::system_error& failure) {
    fail(failure.code());
  }
  file_bytes_ = size() + text.size();
  tail_.clear();
}

void text_spool::rewind() {
  position_ = 0;
  block_end_ = 0;
}

bool text_spool::read(std::string& out, std::size_t count) {
  while (count > 0 && position_ < size()) {
    const auto part = peek().substr(0, count);
    out += part;
    position_ += part.size();
    count -= part.size();
  }
  return position_ < size();
}

bool text_spool::read_line(std::string& line) {
  line.clear();
  if (position_ == size()) return false;
  while (position_ < size()) {
    const auto part = peek();
    const auto end = part.find('\n');
    line += part.substr(0, end);
    if (end != std::string_view::npos) {
      position_ += end + 1;
      break;
    }
    position_ += part.size();
  }
  return true;
}

std::string_view text_spool::peek() {
  if (position_ >= file_bytes_) return std::string_view{tail_}.substr(position_ - file_bytes_);
  if (position_ >= block_end_) {
    block_.resize(std::min(spool_block_bytes, file_bytes_ - position_));
    try {
      if (file_->read(position_, block_) < block_.size())
        fail(make_error_code(std::errc::io_error));
    } catch (const std::system_error& failure) {
      fail(failure.code());
    }
    block_end_ = position_ + block_.size();
  }
  return std::string_view{block_}.substr(block_.size() - (block_end_ - position_));
}

}  // namespace millrace
