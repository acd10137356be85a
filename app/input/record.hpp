#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "millrace/error.hpp"

namespace millrace::app {

/// Where a record starts in its file.
struct place {
  std::uint64_t line = 1;
  std::uint64_t item = 0;  ///< From 1 in a JSON array, which is often all on one line.

  /// "orders.json, line 3, item 2".
  std::string in(std::string_view file) const {
    return std::string{file} + ", line " + std::to_string(line) +
           (item == 0 ? "" : ", item " + std::to_string(item));
  }
};

struct record {
  place start;
  json::value document;
};

/// Makes records of text that arrives in pieces, cut anywhere. When it throws, the records before
/// the fault are in `out`, and `current` is the place of the fault.
class record_parser {
public:
  virtual ~record_parser() = default;
  virtual void feed(std::string_view text, std::vector<record>& out) = 0;
  virtual void finish(std::vector<record>& out) = 0;
  virtual place current() const = 0;

  /// Gives some of the records that had to wait for later text, and returns whether there were any.
  /// After `feed` or `finish`, call it until there are none.
  virtual bool release(std::vector<record>& /*out*/) { return false; }

  /// What the user may not expect of how the text was read.
  virtual std::vector<std::string> notes() const = 0;
};

}  // namespace millrace::app
