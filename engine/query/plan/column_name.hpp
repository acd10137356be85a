#pragma once

#include <string>
#include <string_view>

namespace millrace::relational {

/// `name`, or if `taken` contains that, `name:1`, `name:2` and so on.
std::string unused_name(std::string_view name, const auto& taken) {
  std::string unused{name};
  for (int copy = 1; taken.contains(unused); ++copy)
    unused = std::string{name} + ':' + std::to_string(copy);
  return unused;
}

}  // namespace millrace::relational
