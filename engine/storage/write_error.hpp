#pragma once

#include "millrace/error.hpp"

namespace millrace {

/// Whether a handler's staged write is itself at fault, rather than the disk or this process's
/// model.
inline bool blames_write(const error& failure) {
  if (const auto& cause = failure.details().cause; cause.starts_with("SQLITE_"))
    return cause == "SQLITE_CONSTRAINT" || cause == "SQLITE_TOOBIG";
  return failure.code() != errc::superseded;
}

}  // namespace millrace
