#pragma once

#include <map>

#include "cdc/registration.hpp"

namespace millrace::jobs {

/// As `define`, for the kinds that `open` admits. Each is recorded in the catalog too, which
/// remembers what it replaces.
void declare(sqlite::connection& db, registration& open,
             std::map<std::string, job_definition> kinds, timestamp now);

}  // namespace millrace::jobs
