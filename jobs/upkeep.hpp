#pragma once

#include <map>

#include "jobs/job_table.hpp"

// What is done to the queue from outside an attempt: by its definitions, by time, and by people.
namespace millrace::jobs {

/// Throws MR0001, naming the member at fault.
void validate(const std::map<std::string, job_definition>& kinds);

/// Creates the tables and registers the kinds, writing only what differs. Each loses any schedule
/// or trigger that its definition lacks. Other kinds stay as they are.
void define(sqlite::connection& db, const std::map<std::string, job_definition>& kinds,
            timestamp now);

/// When the kind next has a tick to enqueue or a job to prune.
std::optional<timestamp> next_upkeep(sqlite::connection& db, const kind_row& kind, timestamp now);

/// Enqueues the tick that is due, and prunes a bounded number of jobs.
void keep_up(job_table& queue, kind_row& kind);

// These are described by `job_queue`.
void retry(job_table& queue, job_id id);
void cancel(job_table& queue, job_id id);
void set_paused(job_table& queue, std::string_view name, bool paused);
void drop_schedule(job_table& queue, std::string_view name);

}  // namespace millrace::jobs
