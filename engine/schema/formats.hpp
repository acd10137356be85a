#pragma once

#include <string_view>

namespace millrace::schema {

struct string_format {
  std::string_view name;
  std::string_view phrase;  ///< Completes "must be …".
  bool (*accepts)(std::string_view text);
};

/// Returns null for a format that only annotates.
const string_format* find_format(std::string_view name);

}  // namespace millrace::schema
