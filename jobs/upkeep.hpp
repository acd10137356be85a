#pragma once

#include <map>

#include "jobs/job_table.hpp"

// Changes to the queue that are no part of an attempt: definitions, schedules, pruning and
// operators' commands.
namespace millrace::jobs {

/// Throws MR0001, naming the member at fault.
void validate(const std::map<std::string, job_definition>& kinds);

/// Creates the tables and registers the kinds, writing only what differs. A kind loses any schedule
/// or trigger that its definition lacks. Kinds that are not named stay as they are.
void define(sqlite::connection& db, const std::map<std::string, job_definition>& kinds,
            timestamp now);

/// When the kind next has a tick to enqueue or a job to prune.
std::optional<timestamp> next_upkeep(sqlite::connection& db, const kind_row& kind, timestamp now);

/// Enqueues the tick that is due, and prunes a bounded number of jobs.
void keep_up(job_table& queue, kind_row& kind);

// `job_queue` documents these.
void retry(job_table& queue, job_id id);
void cancel(job_table& queue, job_id id);
void set_paused(job_table& queue, std::string_view name, bool paused);
void drop_schedule(job_table& queue, std::string_view name);

}  // namespace millrace::jobs
