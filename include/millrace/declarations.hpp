#pragma once

#include "millrace/error.hpp"
#include "millrace/options.hpp"

// For a short-lived program, which should record no more of its options in the file than it must.
// Each call reads the file without changing it.
namespace millrace {

/// Those of `settings.views` that `query` or the collection `from` reads, those that they read, and
/// any whose definition in the file a change to these would break. `query` may be null.
std::map<std::string, view_definition> views_needed(const json::value& model,
                                                    const options& settings,
                                                    const json::value& query,
                                                    const std::string& from);

/// The kinds in `settings.jobs` that would stop a schedule by going back to an earlier definition,
/// each with the MR2010 that says so.
std::map<std::string, error> kinds_that_unschedule(const options& settings);

}  // namespace millrace
