#pragma once

#include <functional>
#include <string_view>

#include "config/config.hpp"

// Which of a configuration's definitions a command declares to the file.
namespace millrace::app {

/// For a command that only reads, and so should define no more than it must. Leaves out consumers
/// and kinds of job. Keeps the views that `query` or `from` needs.
config for_reading(config settings, const json::value& query, const std::string& from);

/// For a command that runs no schedule, and so should not stop one through an outdated
/// configuration. Leaves out each kind of job that would, and tells `notify`.
void keep_stored_schedules(options& settings, const std::function<void(std::string_view)>& notify);

}  // namespace millrace::app
