#pragma once

#include "millrace/error.hpp"

namespace millrace {

/// Throws MR0001, with `rule` as the reason, unless it `holds`.
inline void require_option(bool holds, std::string_view rule) {
  if (!holds) throw error{errc::bad_option, std::string{rule}};
}

}  // namespace millrace
