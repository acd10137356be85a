#pragma once

#include <memory>
#include <string>

#include "engine/file_system.hpp"
#include "millrace/cursor.hpp"

namespace millrace {

/// Collects a result for a cursor: the first few MiB in memory, and the rest in a temporary file.
/// A snapshot that waited for a slow reader instead would make the WAL grow without bound.
class spool {
public:
  spool();

  void add(json::value item);
  cursor finish() &&;

private:
  struct contents;
  std::shared_ptr<contents> contents_;
};

/// Text that is written and then read: in memory while it is small, or else in a temporary file.
class text_spool {
public:
  text_spool() = default;
  explicit text_spool(std::size_t max_memory_bytes) : max_memory_bytes_{max_memory_bytes} {}

  void append(std::string_view text);
  std::size_t size() const { return file_bytes_ + tail_.size(); }

  /// Starts the reading over.
  void rewind();
  /// Appends up to `count` bytes to `out`. Returns whether more are left.
  bool read(std::string& out, std::size_t count);
  bool read_line(std::string& line);

private:
  /// Some of the bytes that come next, or none at the end.
  std::string_view peek();

  std::size_t max_memory_bytes_ = std::size_t{1} << 20;
  // The text is the file's bytes, and then `tail_`.
  std::unique_ptr<file_handle> file_;
  std::size_t file_bytes_ = 0;
  std::string tail_;

  std::size_t position_ = 0;  // Of the next byte to read.
  std::string block_;         // The part of the file that was read last.
  std::size_t block_end_ = 0;
};

}  // namespace millrace
