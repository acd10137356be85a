#pragma once

#include "millrace/live.hpp"

namespace millrace::app {

/// An update as `{"position"}` with its `rows`, its `patch` or its `error`.
inline json::object to_object(const live_update& update, log_position position) {
  json::object line{{"position", position}};
  if (update.rows) line["rows"] = *update.rows;
  if (update.patch) line["patch"] = *update.patch;
  if (update.failure) line["error"] = update.failure->to_object();
  return line;
}

}  // namespace millrace::app
