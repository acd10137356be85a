#include "app/commands/jobs.hpp"

#include <fmt/format.h>

#include "app/commands/command_runner.hpp"
#include "engine/text.hpp"

namespace millrace::app {
namespace {

constexpr std::chrono::seconds shortage_delay{1};

void for_each_job(const job_queue& queue, job_query query,
                  const std::function<void(job_info&)>& action) {
  for (auto page = queue.list(query); !page.empty(); page = queue.list(query)) {
    query.after = page.back().id;
    std::ranges::for_each(page, action);
  }
}

json::value result_in(std::string_view printed) {
  printed = printed.substr(0, printed.find_last_not_of(" \t\r\n") + 1);
  if (printed.empty()) return nullptr;
  try {
    return parse_json(printed);
  } catch (const error&) {
    return json::string{valid_utf8(printed)};
  }
}

std::vector<std::string> variables_of(const claimed_job& claim) {
  return {"MILLRACE_JOB_ID=" + std::to_string(claim.lease.id), "MILLRACE_JOB_KIND=" + claim.kind,
          "MILLRACE_JOB_ATTEMPT=" + std::to_string(claim.attempt),
          "MILLRACE_IDEMPOTENCY_KEY=" + claim.idempotency_key};
}

}  // namespace

std::optional<job_state> job_state_named(std::string_view name) {
  const auto* found = std::ranges::find(job_state_names, name);
  if (found == job_state_names.end()) return std::nullopt;
  return static_cast<job_state>(found - job_state_names.begin());
}

void list_jobs(const job_queue& queue, job_query query, output& out) {
  for_each_job(queue, std::move(query),
               [&](job_info& one) { out.write(to_object(std::move(one))); });
}

std::size_t retry_dead_jobs(const job_queue& queue, const std::string& kind,
                            const std::function<void(std::string_view)>& notify) {
  std::size_t retried = 0;
  std::map<job_id, std::string> refused;
  for_each_job(queue, {kind, job_state::dead}, [&](const job_info& one) {
    try {
      queue.retry(one.id);
      ++retried;
    } catch (const error& refusal) {
      if (refusal.code() != errc::wrong_job_state) throw;
      refused.emplace(one.id, refusal.reason());
    }
  });
  // Retrying a job's parent revives it too, so only those that are still dead count.
  std::size_t left = 0;
  std::string why;
  for_each_job(queue, {kind, job_state::dead}, [&](const job_info& one) {
    if (refused.contains(one.id) && left++ == 0) why = refused.at(one.id);
  });
  if (left > 0) notify(fmt::format("{} could not be retried; for instance, {}", left, why));
  return retried;
}

std::function<json::value(job&)> job_command_handler(
    const external_command& command, std::stop_token stopping,
    std::function<void(std::exception_ptr)> on_error) {
  return [runner = command_runner{command, std::move(stopping)},
          on_error = std::move(on_error)](job& current) -> json::value {
    command_outcome outcome;
    try {
      outcome = runner.run(to_json(current.payload()) + '\n', current.cancellation(),
                           variables_of(current.claim()));
    } catch (const error& failure) {
      on_error(std::current_exception());
      current.snooze(is_resource_shortage(failure) ? shortage_delay : std::chrono::seconds{0});
      return nullptr;
    }
    using enum command_outcome::verdict;
    switch (outcome.how) {
      case succeeded: return result_in(outcome.output);
      case failed: throw std::runtime_error{outcome.reason};
      case gave_up: current.give_up(outcome.reason); break;
      case deferred:
      case interrupted: current.snooze(outcome.delay); break;
    }
    return nullptr;
  };
}

}  // namespace millrace::app
