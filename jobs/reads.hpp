#pragma once

#include "jobs/kinds.hpp"

// The queue's reads, as `job_queue` describes them. Callers hold a transaction or a snapshot.
namespace millrace::jobs {

std::optional<job_info> find_job(sqlite::connection& db, job_id id);
std::vector<job_info> list_jobs(sqlite::connection& db, const job_query& query);
std::vector<job_kind_status> list_kinds(sqlite::connection& db);
std::vector<timestamp> next_ticks(sqlite::connection& db, std::string_view name, timestamp after,
                                  std::size_t count);
bool is_drained(sqlite::connection& db, const std::vector<std::string>& kinds, timestamp now);

/// A sentence for each way in which the queue's tables disagree.
std::vector<std::string> find_problems(sqlite::connection& db);

error no_such_kind(sqlite::connection& db, std::string_view name);
error no_schedule(std::string_view kind);

}  // namespace millrace::jobs
