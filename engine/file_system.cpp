#include "engine/file_system.hpp"

#include <system_error>

namespace millrace {

bool file_system::is_missing(const std::string& path) noexcept {
  try {
    return !exists(path);
  } catch (const std::system_error&) {
    return false;
  }
}

}  // namespace millrace
