#pragma once

#include <memory>
#include <sstream>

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
  void append(std::string_view text);
  std::size_t size() const { return size_; }

  /// Ends the writing, and starts the reading over.
  void rewind();
  /// Appends up to `count` bytes to `out`. Returns whether more are left.
  bool read(std::string& out, std::size_t count);
  bool read_line(std::string& line);

private:
  std::unique_ptr<std::iostream> stream_ = std::make_unique<std::stringstream>();
  std::size_t size_ = 0;
};

}  // namespace millrace
