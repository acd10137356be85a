#pragma once

#include <cstdint>
#include <deque>

#include "millrace/json.hpp"

namespace millrace::work {

using read_number = std::uint64_t;

/// Tells which of a unit's reads a document was copied from. A JSON value has no room for that, but
/// a copy of one keeps its memory resource, so each read gets a resource of its own.
class provenance {
public:
  /// Higher than any before it.
  read_number next() { return ++last_; }

  /// Memory for the documents of one read.
  json::storage_ptr storage_for(read_number read);

  /// 0, as for the oldest copy, if it was rebuilt from a struct or from text, or is long past.
  read_number read_of(const json::value& document) const;

private:
  read_number last_ = 0;
  std::deque<std::pair<json::storage_ptr, read_number>> recent_;
};

}  // namespace millrace::work
