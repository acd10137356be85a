#pragma once

#include <string_view>

#include "millrace/json.hpp"

namespace millrace::test {

/// One member of each item.
inline json::value column(const json::value& items, std::string_view member) {
  json::array values;
  for (const auto& item : items.as_array()) values.push_back(item.at(member));
  return values;
}

}  // namespace millrace::test
