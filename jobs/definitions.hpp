#pragma once

#include <map>

#include "engine/catalog/admission.hpp"
#include "millrace/job_definition.hpp"

// The catalog's record of each kind of job. It lets the file refuse a definition that has been
// replaced.
namespace millrace::jobs {

using declarations = std::map<std::string, job_definition>;

/// Copies into the catalog, once, the kinds that a file of format 1 has only in the queue's table.
void record_existing(sqlite::connection& db);

/// As `define`, for the kinds that are `admitted`. The other kinds keep what the file has.
void declare(sqlite::connection& db, admission& admitted, declarations kinds, timestamp now);

/// The definitions in `kinds` that the file has replaced, and that differ from the current ones
/// only by lacking a schedule.
std::vector<definition> unscheduling(sqlite::connection& db, const declarations& kinds);

/// Records that a kind's `part`, "schedule" or "trigger", has been dropped.
void record_drop(sqlite::connection& db, std::string_view name, std::string_view part);

}  // namespace millrace::jobs
