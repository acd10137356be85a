// Live queries and changes, as server-sent events.
#include <fmt/format.h>

#include "app/commands/watch.hpp"
#include "app/server/redaction.hpp"
#include "app/server/routes.hpp"

namespace millrace::server {
namespace {

constexpr std::size_t most_queries = 256;

response streaming(const call& asked, std::shared_ptr<event_stream> events) {
  auto reply = event_response();
  reply.events = std::move(events);
  reply.until = asked.who->expires;
  return reply;
}

class live_stream final : public event_stream {
public:
  live_stream(watcher source, quota::ticket share, const call& asked)
      : source_{std::move(source)},
        share_{std::move(share)},
        offload_{asked.server->offload},
        who_{asked.who} {}

  void next(sink deliver) override {
    (void)source_.next().when_ready(
        [deliver = std::move(deliver), offload = offload_, who = who_](future<live_event> done) {
          try {
            auto event = done.get();
            for (auto& update : event.updates)
              if (update.failure) update.failure = redacted(*update.failure, who.get());
            // A large one would hold up the store's other continuations.
            if (std::ranges::none_of(event.updates, is_large)) return deliver(text_of(event));
            offload([deliver, event = std::move(event)] { deliver(text_of(event)); });
          } catch (const std::exception&) {
            deliver(std::nullopt);
          }
        });
  }

private:
  static bool is_large(const live_update& update) {
    const auto& items = update.rows ? update.rows : update.patch;
    return items && items->size() > 100;
  }

  // The last update carries the id, which tells a client that its queries are at one position.
  static std::string text_of(const live_event& event) {
    std::string text;
    for (const auto& update : event.updates) {
      auto data = app::to_object(update, event.position);
      data["id"] = update.id;
      const auto* name = update.rows ? "snapshot" : update.patch ? "patch" : "failure";
      const bool is_last = &update == &event.updates.back();
      text +=
          event_text(name, std::move(data), is_last ? std::optional{event.position} : std::nullopt);
    }
    return text;
  }

  watcher source_;
  quota::ticket share_;
  offloader offload_;
  std::shared_ptr<const caller> who_;
};

// Another kind's member, such as "sql" beside "view", would be ignored.
std::vector<std::string> members_of_kind(const json::value& written) {
  const auto* given = written.if_object();
  if (given != nullptr && given->contains("view")) return {"view"};
  if (given != nullptr && given->contains("load")) return {"load", "spec", "vars"};
  return {"query", "sql", "from", "vars", "view", "load"};
}

live_query live_query_in(const json::value& written) {
  const members wanted{written, members_of_kind(written)};
  if (const auto view = wanted.text("view")) return {.from = *view, .kind = live_kind::view};
  const auto entity = wanted.text("load");
  if (!entity) return query_in(wanted);
  live_query graph{.from = *entity, .kind = live_kind::load};
  graph.query = wanted.object("spec");
  graph.externals = wanted.object("vars");
  return graph;
}

answer follow_queries(const call& asked) {
  const auto wanted =
      asked.method == "POST" ? asked.json_body() : parse_json(asked.parameter("q").value_or("{}"));
  const auto* by_id = wanted.if_object();
  if (by_id == nullptr || by_id->empty() || by_id->size() > most_queries)
    members::refuse("q", R"(an object of 1 to 256 queries, such as {"a": {"view": "revenue"}})");
  auto share = asked.server->subscriptions->take(*asked.who, by_id->size());
  std::vector<live_query> queries;
  json::object variables;
  for (const auto& entry : *by_id) {
    auto& query = queries.emplace_back(live_query_in(entry.value()));
    query.id = entry.key();
    if (!query.from.empty()) asked.who->require_readable(query.from);
    variables.insert(query.externals.begin(), query.externals.end());
  }
  auto source = asked.db().watch(queries, {.profile = asked.who->reading(variables)});
  return streaming(asked,
                   std::make_shared<live_stream>(std::move(source), std::move(share), asked));
}

// A caller's place in the change log.
struct change_reader {
  const store& db;
  std::optional<profile> bounds;
  change_query query;

  change_page read() {
    auto page = bounds ? db.changes(query, *bounds) : db.changes(query);
    query.after = page.position;
    return page;
  }
};

// Streams changes by reading the log. Its subscription only says when there are more to read.
class change_stream final : public event_stream,
                            public std::enable_shared_from_this<change_stream> {
public:
  change_stream(change_reader reader, quota::ticket share, offloader offload)
      : reader_{std::move(reader)}, share_{std::move(share)}, offload_{std::move(offload)} {}

  void listen() {
    const auto notify = [weak = weak_from_this()](bool ended) {
      if (const auto self = weak.lock()) self->notify(ended);
    };
    subscribe_options wanted{.from = reader_.query.from, .batch_size = 1000};
    wanted.on_error = [notify](const std::exception_ptr&) { notify(true); };
    subscription_ = reader_.db.subscribe([notify](auto) { notify(false); }, std::move(wanted));
  }

  void next(sink deliver) override {
    const std::lock_guard lock{mutex_};
    waiting_ = std::move(deliver);
    read_if_due();
  }

private:
  void notify(bool ended) {
    const std::lock_guard lock{mutex_};
    may_have_changes_ = true;
    ended_ = ended_ || ended;
    read_if_due();
  }

  void read_if_due() {
    if (!waiting_ || !may_have_changes_) return;
    may_have_changes_ = ended_;
    offload_([self = shared_from_this(), deliver = std::exchange(waiting_, {}), ended = ended_] {
      auto text = ended ? std::nullopt : self->read();
      if (text && text->empty()) return self->next(deliver);
      deliver(std::move(text));
    });
  }

  std::optional<std::string> read() {
    try {
      return read_page();
    } catch (const std::exception&) {
      return std::nullopt;  // The client comes back with its last id.
    }
  }

  std::string read_page() {
    try {
      auto page = reader_.read();
      if (page.position < page.head) notify(false);
      std::string text;
      for (auto& one : page.changes) {
        const auto position = one.position;
        text += event_text("change", to_event(std::move(one)), position);
      }
      return text;
    } catch (const error& failure) {
      if (failure.code() != errc::log_trimmed) throw;
      const auto head = reader_.db.position();
      reader_.query.after = head;
      notify(false);
      return event_text("reset", json::object{{"position", head}, {"error", failure.to_object()}},
                        head);
    }
  }

  change_reader reader_;
  quota::ticket share_;
  offloader offload_;
  std::mutex mutex_;
  sink waiting_;
  bool may_have_changes_ = true;
  bool ended_ = false;
  std::optional<subscription> subscription_;
};

answer follow_changes(const call& asked, change_reader reader) {
  auto share = asked.server->subscriptions->take(*asked.who);
  if (const auto last = asked.header("last-event-id"))
    reader.query.after = whole_number(*last, "Last-Event-ID");
  // What the caller may not read is refused now, with a status.
  auto trial = reader;
  trial.query.after = asked.db().position();
  trial.read();
  const auto start = reader.query.after;
  const auto events =
      std::make_shared<change_stream>(std::move(reader), std::move(share), asked.server->offload);
  events->listen();
  auto reply = streaming(asked, events);
  // Sends the starting position as an id. Otherwise a client that reconnected before its first
  // change would ask for "latest" again, and miss the changes in between.
  if (start) reply.body += fmt::format("id: {}\n\n", *start);
  return reply;
}

answer read_changes(const call& asked) {
  change_reader reader{asked.db(), asked.who->reading(), {.limit = asked.page_size()}};
  if (asked.parameter("after") == "latest")
    reader.query.after = asked.db().position();
  else if (const auto after = asked.number("after"))
    reader.query.after = *after;
  for (const auto& [name, value] : asked.parameters)
    if (name == "from") asked.who->require_readable(reader.query.from.emplace_back(value));
  if (asked.accepts_events()) return follow_changes(asked, std::move(reader));

  auto page = reader.read();
  json::object reply{{"position", page.position}, {"head", page.head}};
  auto& records = reply["records"].emplace_array();
  for (auto& one : page.changes) records.emplace_back(to_event(std::move(one)));
  return json_response(std::move(reply));
}

constexpr auto stream_route_table = std::to_array<route>({
    {"GET", "/v1/live", access_level::read, pace::blocks, follow_queries},
    {"POST", "/v1/live", access_level::read, pace::blocks, follow_queries},
    {"GET", "/v1/changes", access_level::read, pace::blocks, read_changes},
});

}  // namespace

std::span<const route> stream_routes() {
  return stream_route_table;
}

}  // namespace millrace::server
