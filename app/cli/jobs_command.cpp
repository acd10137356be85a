#include "app/cli/jobs_command.hpp"

#include <set>

#include <fmt/format.h>

#include "app/cli/spec.hpp"
#include "app/cli/terminal.hpp"
#include "app/cli/values.hpp"
#include "app/commands/jobs.hpp"
#include "engine/text.hpp"

namespace millrace::app {
namespace {

struct jobs_request {
  std::string action = "list";
  std::optional<std::string> subject;  ///< A kind or an id.
  std::string payload = "null";
  op::enqueue job;
  job_query query;
  std::optional<timestamp> after;
  std::size_t count = 5;
  std::set<std::string> given;  ///< The options, and PAYLOAD.

  const std::string& kind() const {
    if (!subject) throw bad_argument{"a kind of job after " + action};
    return *subject;
  }

  job_id id() const {
    if (!subject) throw bad_argument{"a job's id after " + action};
    return static_cast<job_id>(whole_number(*subject, 1));
  }
};

struct context {
  const jobs_request& request;
  const config& settings;
  job_queue queue;
  output& out;

  void show(job_id id) const { out.write(to_object(queue.get(id))); }

  void show_kinds() const {
    for (const auto& status : queue.kinds())
      if (request.subject.value_or(status.kind) == status.kind) out.write(to_object(status));
  }

  void list() const {
    auto query = request.query;
    if (request.subject) query.kind = request.subject;
    list_jobs(queue, query, out);
  }

  void enqueue() const {
    auto job = request.job;
    job.kind = request.kind();
    job.payload = read_json(request.payload, "PAYLOAD is JSON, or @FILE");
    std::vector<std::string> known;
    for (const auto& status : queue.kinds()) known.push_back(status.kind);
    show(queue.enqueue(job));
    if (std::ranges::count(known, job.kind) == 0)
      report(fmt::format("\"{}\" is a new kind, with no command to run it{}", job.kind,
                         did_you_mean(job.kind, known)));
  }

  void retry() const {
    const auto& kind = request.query.kind;
    if (kind && request.subject) throw bad_argument{"an id or --kind, not both"};
    if (kind)
      return out.write(
          json::object{{"kind", *kind}, {"retried", retry_dead_jobs(queue, *kind, report)}});
    queue.retry(request.id());
    show(request.id());
  }

  void next() const {
    const auto now = floor<timestamp::duration>(std::chrono::system_clock::now());
    for (const auto tick :
         queue.next_ticks(request.kind(), request.after.value_or(now), request.count))
      out.write(json::object{{"at", to_text(tick)}});
  }

  template <class Part>
  void dropped(Part job_definition::* part) const {
    const auto& kind = request.kind();
    out.write(json::object{{"dropped", kind}});
    if (settings.store.jobs.contains(kind) && settings.store.jobs.at(kind).*part)
      report(fmt::format("{} still has it; remove it there, or it will start afresh",
                         settings.file.string()));
  }
};

struct action {
  std::string_view name;
  intent purpose;
  std::string_view takes;
  void (*run)(const context&);
};

constexpr auto actions = std::to_array<action>({
    {"list", intent::read, "--state --kind", [](auto& at) { at.list(); }},
    {"show", intent::read, "", [](auto& at) { at.show(at.request.id()); }},
    {"kinds", intent::catch_up, "", [](auto& at) { at.show_kinds(); }},
    {"enqueue", intent::write, "PAYLOAD --delay --at --priority --key --unique --replace --needs",
     [](auto& at) { at.enqueue(); }},
    {"retry", intent::catch_up, "--kind", [](auto& at) { at.retry(); }},
    {"cancel", intent::catch_up, "",
     [](auto& at) {
       at.queue.cancel(at.request.id());
       at.show(at.request.id());
     }},
    {"pause", intent::write, "",
     [](auto& at) {
       at.queue.pause(at.request.kind());
       at.show_kinds();
     }},
    {"resume", intent::write, "",
     [](auto& at) {
       at.queue.resume(at.request.kind());
       at.show_kinds();
     }},
    {"next", intent::catch_up, "--after --count", [](auto& at) { at.next(); }},
    {"drop-schedule", intent::catch_up, "",
     [](auto& at) {
       at.queue.drop_schedule(at.request.kind());
       at.dropped(&job_definition::schedule);
     }},
    {"drop-trigger", intent::catch_up, "",
     [](auto& at) {
       at.queue.drop_trigger(at.request.kind());
       at.dropped(&job_definition::on);
     }},
});

std::string action_names() {
  std::string all;
  for (const auto& one : actions) all += fmt::format("{}{}", all.empty() ? "" : ", ", one.name);
  return all;
}

void run_jobs(const session& cli, const jobs_request& request) {
  const auto* chosen = std::ranges::find(actions, request.action, &action::name);
  if (chosen == actions.end()) throw bad_argument{"one of " + action_names()};
  for (const auto& option : request.given)
    if (chosen->takes.find(option) == std::string_view::npos)
      throw bad_argument{fmt::format("no {} with {}", option, request.action)};
  const auto settings = cli.configuration();
  auto opened = settings;
  // Declaring the kind would remove or restore the very thing that is to be dropped.
  if (request.action.starts_with("drop-")) opened.store.jobs.erase(request.kind());
  cli.with_store(opened, chosen->purpose, [&](const store& db, output& out) {
    chosen->run({request, settings, db.jobs(), out});
  });
}

timestamp time_named(const std::string& text) {
  try {
    return parse_time(text);
  } catch (const error&) {
    throw bad_argument{"a time such as 2027-03-14T07:00:00Z"};
  }
}

job_state state_named(const std::string& text) {
  if (const auto state = job_state_named(text)) return *state;
  throw bad_argument{std::string{job_state_choices}};
}

std::int32_t priority_named(std::string_view text) {
  std::int32_t number = 0;
  const auto [end, failure] = std::from_chars(text.begin(), text.end(), number);
  if (failure != std::errc{} || end != text.end()) throw bad_argument{"a whole number of 32 bits"};
  return number;
}

}  // namespace

command jobs_command(const session& cli) {
  const auto request = std::make_shared<jobs_request>();
  auto& job = request->job;
  std::vector<parameter> parameters{
      {"ACTION", "", action_names() + " (default: list)",
       [=](auto& text) { request->action = text; }},
      {"SUBJECT", "", "A job's id for show, retry and cancel, and otherwise a kind",
       [=](auto& text) { request->subject = text; }},
      {"PAYLOAD", "", "JSON, @file or -", [=](auto& text) { request->payload = text; }},
      {"--delay", "MS", "Run the job after this long",
       [&](auto& text) { job.delay = std::chrono::milliseconds{whole_number(text, 0)}; }},
      {"--at", "TIME", "Run it at this time", [&](auto& text) { job.run_at = time_named(text); }},
      {"--priority", "N", "The higher goes first (default: 0)",
       [&](auto& text) { job.priority = priority_named(text); }},
      {"--key", "KEY", "Run it in order with the others that have this key",
       [&](auto& text) { job.key = text; }},
      {"--unique", "KEY", "Add nothing if an unfinished job has this key",
       [&](auto& text) { job.unique = text; }},
      {"--replace", "", "Replace that job instead", [&](auto&) { job.replace = true; }},
      {"--needs", "ID", "Run it once this job is done; may be repeated",
       [&](auto& text) { job.after.push_back(static_cast<job_id>(whole_number(text, 1))); },
       occurs::any_number},
      {"--state", "STATE", "List only jobs in this state",
       [=](auto& text) { request->query.state = state_named(text); }},
      {"--kind", "KIND", "List only this kind, or retry all its dead jobs",
       [=](auto& text) { request->query.kind = text; }},
      {"--after", "TIME", "Print the ticks after this time (default: now)",
       [=](auto& text) { request->after = time_named(text); }},
      {"--count", "N", "How many ticks to print (default: 5)",
       [=](auto& text) { request->count = whole_number(text, 0); }},
  };
  for (auto& one : std::span{parameters}.subspan(2))
    one.take = [request, name = one.names, take = one.take](const std::string& text) {
      request->given.insert(name);
      take(text);
    };
  return {"jobs", "Enqueue, inspect and manage background jobs", std::move(parameters),
          [=, &cli] { run_jobs(cli, *request); }};
}

}  // namespace millrace::app
