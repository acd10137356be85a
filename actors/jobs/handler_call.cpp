#include "actors/jobs/handler_call.hpp"

#include <spdlog/logger.h>

#include "actors/jobs/wait_event.hpp"
#include "actors/jobs/worker.hpp"
#include "engine/json/writer.hpp"
#include "engine/storage/times.hpp"

namespace millrace {

/// What lies behind a handler's `job&`.
struct detail::job_attempt {
  job_attempt(worker& by, jobs::attempt_ptr one) : runner{by}, state{std::move(one)} {}

  worker& runner;
  jobs::attempt_ptr state;
  job handle{*this};
  std::vector<operation> staged;
  std::optional<jobs::outcome> chosen;  ///< By `snooze` or `give_up`.
};

namespace {

void begin_attempt(detail::job_attempt& call) {
  call.runner.services().group.host().begin_call();
  call.state->granted.unpack();
}

void log_if_failed(const detail::job_attempt& call, const jobs::outcome& end) {
  if (end.how != jobs::outcome::failed && end.how != jobs::outcome::given_up) return;
  const auto& claim = call.state->granted.job;
  call.runner.services().group.logger().warn("job {} ({}) failed on attempt {} of {}: {}",
                                             claim.lease.id, claim.kind, claim.attempt,
                                             claim.max_attempts, *end.text);
}

// `result` returns the handler's result, or throws what it threw.
void finish_attempt(detail::job_attempt& call, const std::function<json::value()>& result) {
  jobs::outcome end;
  std::vector<prepared_write> writes;
  auto if_thrown = jobs::outcome::failed;
  try {
    const auto value = result();
    // The work is done, so a result that cannot be stored must not repeat it.
    if_thrown = jobs::outcome::given_up;
    end = jobs::outcome::of_result(value);
    if_thrown = jobs::outcome::failed;
    if (!call.chosen) writes = prepare_writes(call.runner.services().model, call.staged);
  } catch (...) {
    end = {if_thrown, message_of(std::current_exception())};
  }
  if (call.chosen) end = *call.chosen;
  log_if_failed(call, end);
  call.runner.finish(call.state, std::move(end), std::move(writes));
}

}  // namespace

void call_handler(worker& by, const detail::job_handler& handler, jobs::attempt_ptr one) {
  if (const auto* blocking = std::get_if<0>(&handler)) {
    detail::job_attempt call{by, std::move(one)};
    return finish_attempt(call, [&] {
      begin_attempt(call);
      return (*blocking)(call.handle);
    });
  }
  const auto call = std::make_shared<detail::job_attempt>(by, std::move(one));
  try {
    begin_attempt(*call);
    (void)std::get<1>(handler)(call->handle)
        .when_ready([call, keeps_worker = by.shared_from_this()](future<json::value> result) {
          finish_attempt(*call, [&] { return result.get(); });
        });
  } catch (...) {
    finish_attempt(*call, []() -> json::value { throw; });
  }
}

const claimed_job& job::claim() const {
  return attempt_.state->granted.job;
}

void job::stage(operation write) {
  attempt_.staged.push_back(std::move(write));
}

void job::snooze(std::chrono::milliseconds delay) {
  attempt_.chosen = jobs::outcome::of_snooze(delay);
}

void job::give_up(std::string reason) {
  attempt_.chosen = {jobs::outcome::given_up, std::move(reason)};
}

void job::report_progress(const json::value& value) {
  auto text = to_document_json(value);
  const auto now = attempt_.runner.services().group.host().steady_now();
  attempt_.runner.update([&](jobs::attempt_queue& attempts) {
    attempts.report_progress(*attempt_.state, std::move(text), now);
  });
}

std::stop_token job::cancellation() const {
  return attempt_.state->cancel.get_token();
}

bool job::sleep(std::chrono::milliseconds span) const {
  const auto& services = attempt_.runner.services();
  services.calls.require_may_block();
  wait_event cancel;
  const std::stop_callback on_cancel{cancellation(), [&] { cancel.set(); }};
  const bool was_cancelled = cancel.wait_for(services.group.host(), clamp_span(span));
  services.group.host().begin_call();
  return !was_cancelled;
}

}  // namespace millrace
