#pragma once

#include <cstdint>
#include <deque>

#include "millrace/json.hpp"

namespace millrace::work {

using read_number = std::uint64_t;

/// Tells which of a unit of work's reads a document was copied from. A JSON value has no room for a
/// tag, but a copy keeps its memory resource, so each read gets a resource of its own.
class provenance {
public:
  /// Higher than any before it.
  read_number next() { return ++last_; }

  /// Memory for the documents of one read.
  json::storage_ptr storage_for(read_number read);

  /// Returns 0, which counts as the oldest read, if the document was rebuilt from a struct or from
  /// text, or its read has been forgotten.
  read_number read_of(const json::value& document) const;

private:
  read_number last_ = 0;
  std::deque<std::pair<json::storage_ptr, read_number>> recent_;
};

}  // namespace millrace::work
