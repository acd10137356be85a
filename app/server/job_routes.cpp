// Jobs, for those who enqueue them, work them and look after them.
#include <fmt/format.h>

#include "app/commands/jobs.hpp"
#include "app/server/redaction.hpp"
#include "app/server/routes.hpp"
#include "millrace/jobs.hpp"

namespace millrace::server {
namespace {

using std::chrono::milliseconds;

constexpr std::int64_t longest_wait_ms = 60'000;

// A job of a kind that is closed to the caller does not exist.
job_id id_of(const call& asked) {
  const auto id = whole_number(asked.names[0], "id");
  if (!asked.who->is_restricted()) return id;
  if (const auto found = asked.db().jobs().find(id); found && asked.who->may_work(found->kind))
    return id;
  throw error{errc::no_such_job, fmt::format("there is no job {}", id)};
}

job_lease lease_of(const call& asked, const members& given) {
  const auto id = id_of(asked);
  const auto token = given.number("lease");
  if (!token) members::refuse("lease", "the number that the claim gave");
  return {id, *token};
}

response state_response(job_state state) {
  return json_response(
      json::object{{"state", job_state_names.at(static_cast<std::size_t>(state))}});
}

json::object claim_object(claimed_job job) {
  json::object out{{"id", job.lease.id},
                   {"kind", job.kind},
                   {"state", "running"},
                   {"lease", job.lease.token},
                   {"leaseMs", job.lease_time.count()},
                   {"attempts", job.attempt},
                   {"maxAttempts", job.max_attempts},
                   {"idempotencyKey", job.idempotency_key}};
  out["payload"] = std::move(job.payload);
  if (job.key) out["key"] = *job.key;
  if (job.timeout) out["timeoutMs"] = job.timeout->count();
  return out;
}

answer enqueue(const call& asked) {
  auto job = asked.json_body();
  if (!job.is_object()) members::refuse("the body", R"(a job, such as {"kind", "payload"})");
  job.get_object()["op"] = "enqueue";
  return commit(asked, parse_transaction(std::move(job))).then([](const receipt& done) {
    auto reply = json_response(json::object{{"id", done.results.at(0)}}, 201);
    reply.headers.emplace_back("Location", "/v1/jobs/" + to_json(done.results.at(0)));
    return reply;
  });
}

answer list(const call& asked) {
  job_query wanted{.after = asked.number("after").value_or(0), .limit = asked.page_size()};
  wanted.kind = asked.parameter("kind");
  if (const auto state = asked.parameter("state")) {
    wanted.state = app::job_state_named(*state);
    if (!wanted.state) members::refuse("state", app::job_state_choices);
  }
  if (wanted.kind)
    asked.who->require_kind(*wanted.kind);
  else if (asked.who->is_restricted())
    throw error{errc::forbidden, "this token must name a kind that it was granted, with ?kind="};
  json::object reply;
  auto& jobs = reply["jobs"].emplace_array();
  for (auto& job : asked.db().jobs().list(wanted))
    jobs.emplace_back(to_object(redacted(std::move(job), *asked.who)));
  return json_response(std::move(reply));
}

answer show(const call& asked) {
  return json_response(to_object(redacted(asked.db().jobs().get(id_of(asked)), *asked.who)));
}

answer claim(const call& asked) {
  const members given{asked.json_body(), {"kinds", "max", "waitMs"}};
  claim_options wanted{
      .max = static_cast<std::size_t>(given.number("max").value_or(1)),
      .wait = milliseconds{std::min(given.number("waitMs").value_or(0), longest_wait_ms)},
      .stop = asked.abandoned};
  const auto* kinds = given.find("kinds");
  if (kinds == nullptr || !kinds->is_array() || kinds->get_array().empty() ||
      !std::ranges::all_of(kinds->get_array(), &json::value::is_string))
    members::refuse("kinds", "a list of at least one name");
  for (const auto& kind : kinds->get_array())
    asked.who->require_kind(wanted.kinds.emplace_back(kind.get_string()));
  auto share = asked.server->subscriptions->take(*asked.who);
  return asked.db()
      .jobs()
      .claim_async(std::move(wanted))
      .then([share = std::move(share)](std::vector<claimed_job> claimed) {
        json::object reply;
        auto& jobs = reply["jobs"].emplace_array();
        for (auto& job : claimed) jobs.emplace_back(claim_object(std::move(job)));
        return json_response(std::move(reply));
      });
}

answer heartbeat(const call& asked) {
  const members given{asked.json_body(), {"lease", "progress"}};
  std::optional<json::value> progress;
  if (const auto* value = given.find("progress")) progress = *value;
  return asked.db().jobs().heartbeat_async(lease_of(asked, given), progress).then([](bool wanted) {
    return json_response(json::object{{"cancelled", !wanted}});
  });
}

answer complete(const call& asked) {
  const members given{asked.json_body(), {"lease", "result", "writes"}};
  const auto lease = lease_of(asked, given);
  std::vector<operation> writes;
  if (const auto* staged = given.find("writes")) {
    asked.who->require_unrestricted();
    writes = parse_transaction(*staged);
  }
  const auto* result = given.find("result");
  return asked.db()
      .jobs()
      .complete_async(lease, result != nullptr ? *result : json::value(), writes)
      .then(state_response);
}

answer fail(const call& asked) {
  const members given{asked.json_body(), {"lease", "error", "reason", "retry"}};
  const auto lease = lease_of(asked, given);
  const job_failure failure{
      given.text("reason").value_or(given.text("error").value_or("the worker gave no reason")),
      given.flag("retry").value_or(true)};
  return asked.db().jobs().fail_async(lease, failure).then(state_response);
}

answer snooze(const call& asked) {
  const members given{asked.json_body(), {"lease", "delayMs"}};
  const milliseconds delay{given.number("delayMs").value_or(0)};
  return asked.db().jobs().snooze_async(lease_of(asked, given), delay).then(state_response);
}

answer retry(const call& asked) {
  asked.db().jobs().retry(id_of(asked));
  return show(asked);
}

answer cancel(const call& asked) {
  asked.db().jobs().cancel(id_of(asked));
  return show(asked);
}

constexpr auto job_route_table = std::to_array<route>({
    {"GET", "/v1/jobs", access_level::read, pace::blocks, list},
    {"POST", "/v1/jobs", access_level::write, pace::quick, enqueue},
    {"POST", "/v1/jobs/claim", access_level::write, pace::waits, claim},
    {"GET", "/v1/jobs/{id}", access_level::read, pace::blocks, show},
    {"POST", "/v1/jobs/{id}/heartbeat", access_level::write, pace::blocks, heartbeat},
    {"POST", "/v1/jobs/{id}/complete", access_level::write, pace::blocks, complete},
    {"POST", "/v1/jobs/{id}/fail", access_level::write, pace::blocks, fail},
    {"POST", "/v1/jobs/{id}/snooze", access_level::write, pace::blocks, snooze},
    {"POST", "/v1/jobs/{id}/retry", access_level::write, pace::blocks, retry},
    {"POST", "/v1/jobs/{id}/cancel", access_level::write, pace::blocks, cancel},
});

}  // namespace

std::span<const route> job_routes() {
  return job_route_table;
}

}  // namespace millrace::server
