#pragma once

#include <memory>
#include <string_view>

namespace re2 {
class RE2;
}

namespace millrace::schema {

struct keyword;

/// An ECMA-262 regular expression over code points, matched in linear time. Thread-safe.
class pattern {
public:
  /// Refuses `key` if `source` is malformed or needs backtracking.
  pattern(const keyword& key, std::string_view source);

  bool found_in(std::string_view text) const;

private:
  std::shared_ptr<const re2::RE2> compiled_;
};

}  // namespace millrace::schema
