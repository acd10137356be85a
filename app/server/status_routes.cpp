// What an operator looks at: health, status, metrics and dead letters.
#include <fmt/format.h>

#include "app/commands/consumers.hpp"
#include "app/commands/read.hpp"
#include "app/server/assets.hpp"
#include "app/server/routes.hpp"
#include "millrace/jobs.hpp"

namespace millrace::server {
namespace {

answer check_health(const call& asked) {
  return asked.server->health->check();
}

answer description(const call& /*asked*/) {
  return asset_response(*find_asset("openapi.json"));
}

answer status(const call& asked) {
  asked.who->require_unrestricted();
  const auto& db = asked.db();
  const auto& server = *asked.server;
  json::object reply{{"name", server.name},
                     {"version", MILLRACE_VERSION},
                     {"position", db.position()},
                     {"connections", server.connections()},
                     {"subscriptions", server.subscriptions->used()},
                     {"receipts", db.receipt_count()}};
  auto& collections = reply["collections"].emplace_array();
  for (const auto& name : db.collections()) collections.emplace_back(name);
  auto& views = reply["views"].emplace_array();
  for (const auto& view : db.views()) {
    auto item = to_object(view);
    if (view.mode != "unfit") item["sources"] = db.view(view.name).explain()["sources"];
    views.emplace_back(std::move(item));
  }
  auto& consumers = reply["consumers"].emplace_array();
  for (const auto& consumer : db.consumers()) consumers.emplace_back(app::to_object(consumer));
  auto& jobs = reply["jobs"].emplace_array();
  for (const auto& kind : db.jobs().kinds()) jobs.emplace_back(to_object(kind));
  return json_response(std::move(reply));
}

// Prometheus's text format.
class exposition {
public:
  void begin(std::string_view name, std::string_view help) {
    name_ = name;
    text += fmt::format("# HELP millrace_{0} {1}\n# TYPE millrace_{0} {2}\n", name, help,
                        name.ends_with("_total") ? "counter" : "gauge");
  }

  template <class Number>
  void add(Number value, const fields& labels = {}) {
    text.append("millrace_").append(name_);
    for (const auto& label : labels)
      text += fmt::format("{}{}=\"{}\"", &label == &labels.front() ? '{' : ',', label.first,
                          escaped(label.second));
    text += fmt::format("{} {}\n", labels.empty() ? "" : "}", value);
  }

  template <class Number>
  void single(std::string_view name, std::string_view help, Number value) {
    begin(name, help);
    add(value);
  }

  std::string text;

private:
  static std::string escaped(std::string_view label) {
    std::string safe;
    for (const char c : label) {
      if (c == '\\' || c == '"' || c == '\n') safe += '\\';
      safe += c == '\n' ? 'n' : c;
    }
    return safe;
  }

  std::string_view name_;
};

fields label(std::string name, std::string value) {
  fields labels;
  labels.emplace_back(std::move(name), std::move(value));
  return labels;
}

void add_store(exposition& out, const store& db) {
  out.single("changes_total", "The change log's position, over all processes.", db.position());
  const auto views = db.views();
  out.begin("view_lag", "Changes that a view's stored rows lack.");
  for (const auto& view : views) out.add(view.lag, label("view", view.name));
  out.begin("view_staleness_seconds", "The age of the oldest change that a view lacks.");
  for (const auto& view : views)
    out.add(std::chrono::duration<double>{view.staleness}.count(), label("view", view.name));

  const auto consumers = db.consumers();
  out.begin("consumer_lag", "Changes past a consumer's lowest checkpoint.");
  for (const auto& one : consumers) out.add(one.lag, label("consumer", one.name));
  out.begin("consumer_dead_letters", "Records that a consumer gave up on.");
  for (const auto& one : consumers) out.add(one.dead_letters, label("consumer", one.name));
  out.begin("consumer_state", "1 for the state that a consumer is in, such as abandoned.");
  for (const auto& one : consumers) out.add(1, {{"consumer", one.name}, {"state", one.state}});

  out.begin("jobs", "Jobs in each state.");
  for (const auto& kind : db.jobs().kinds())
    for (std::size_t i = 0; i < job_state_names.size(); ++i)
      out.add(kind.counts.at(i),
              {{"kind", kind.kind}, {"state", std::string{job_state_names.at(i)}}});
}

answer metrics(const call& asked) {
  asked.who->require_unrestricted();
  const auto& server = *asked.server;
  exposition out;
  out.single("commits_total", "Transactions that this server has acknowledged.",
             server.commits.load());
  add_store(out, asked.db());
  out.single("subscribers", "Live queries, change streams and waiting claims.",
             server.subscriptions->used());
  out.single("http_connections", "Open connections.", server.connections());
  out.single("http_requests", "Requests in progress.", server.requests->used());
  out.begin("http_responses_total", "Responses, by status.");
  for (std::size_t code = 0; code < server.responses.size(); ++code)
    if (const auto count = server.responses.at(code).load(); count > 0)
      out.add(count, label("status", std::to_string(code)));
  return response{200, label("Content-Type", "text/plain; version=0.0.4"), std::move(out.text)};
}

answer dead_letters(const call& asked) {
  const auto source = asked.db().consumer(asked.names[0]);
  const auto owner = source.status();
  json::object reply;
  auto& letters = reply["letters"].emplace_array();
  for (const auto& one : source.dead_letters(asked.number("after").value_or(0), asked.page_size()))
    letters.emplace_back(app::to_object(one, owner));
  return json_response(std::move(reply));
}

answer redrive(const call& asked) {
  const auto id = members{asked.json_body(), {"id"}}.number("id");
  return json_response(json::object{{"redriven", asked.db().consumer(asked.names[0]).redrive(id)}});
}

answer discard(const call& asked) {
  const auto id = members{asked.json_body(), {"id"}}.number("id");
  if (!id) members::refuse("id", "a dead letter's id");
  return json_response(
      json::object{{"discarded", asked.db().consumer(asked.names[0]).discard(id)}});
}

constexpr auto status_route_table = std::to_array<route>({
    {"GET", "/healthz", std::nullopt, pace::quick, check_health},
    {"GET", "/openapi.json", access_level::read, pace::quick, description},
    {"GET", "/metrics", access_level::read, pace::blocks, metrics},
    {"GET", "/v1/status", access_level::read, pace::blocks, status},
    {"GET", "/v1/consumers/{name}/dead", access_level::admin, pace::blocks, dead_letters},
    {"POST", "/v1/consumers/{name}/redrive", access_level::admin, pace::blocks, redrive},
    {"POST", "/v1/consumers/{name}/discard", access_level::admin, pace::blocks, discard},
});

}  // namespace

std::span<const route> status_routes() {
  return status_route_table;
}

}  // namespace millrace::server
