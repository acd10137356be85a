#pragma once

#include <memory>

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

}  // namespace millrace
