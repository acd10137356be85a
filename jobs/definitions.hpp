#pragma once

#include <map>

#include "engine/catalog/registration.hpp"

// The catalog's record of each kind of job, by which it remembers what a declaration replaced.
namespace millrace::jobs {

using declarations = std::map<std::string, job_definition>;

/// Records the kinds that a file of format 1 has only in the queue's own table. It does so once.
void record_existing(sqlite::connection& db);

/// As `define`, for the kinds that `open` admits. One that it does not keeps the file's trigger.
void declare(sqlite::connection& db, registration& open, declarations kinds, timestamp now);

/// Those that the file has replaced, and that differ from its own only by having no schedule.
std::vector<definition> unscheduling(sqlite::connection& db, const declarations& kinds);

/// Records that a kind's `part`, "schedule" or "trigger", has been dropped.
void record_drop(sqlite::connection& db, std::string_view name, std::string_view part);

}  // namespace millrace::jobs
