#pragma once

#include "app/commands/output.hpp"
#include "config/config.hpp"
#include "millrace/jobs.hpp"

// What the program does with jobs.
namespace millrace::app {

inline constexpr std::string_view job_state_choices = "waiting, running, done, dead or cancelled";

std::optional<job_state> job_state_named(std::string_view name);

/// Writes every job that matches.
void list_jobs(const job_queue& queue, job_query query, output& out);

/// Retries each of the kind's dead jobs that can be, and returns how many. `notify` is told of the
/// rest.
std::size_t retry_dead_jobs(const job_queue& queue, const std::string& kind,
                            const std::function<void(std::string_view)>& notify);

/// A handler that runs `command` for each job. A job spends no attempt if its command fails once
/// `stopping`, or cannot start, which is reported to `on_error`.
std::function<json::value(job&)> job_command_handler(
    const external_command& command, std::stop_token stopping,
    std::function<void(std::exception_ptr)> on_error);

}  // namespace millrace::app
