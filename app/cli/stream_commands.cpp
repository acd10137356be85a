#include "app/cli/stream_commands.hpp"

#include <variant>

#include <fmt/format.h>

#include "app/cli/stop_signal.hpp"
#include "app/cli/terminal.hpp"
#include "app/cli/values.hpp"
#include "app/cli/warning_sink.hpp"
#include "app/commands/consumers.hpp"
#include "app/commands/work.hpp"
#include "app/server/serve.hpp"

namespace millrace::app {
namespace {

struct changes_request {
  change_query query;
  event_format format = event_format::millrace;
  bool follow = false;
};

void run_changes(const session& cli, const changes_request& request) {
  const auto settings = cli.configuration();
  const auto encode = encoder_for(request.format, settings.model);
  if (!request.follow)
    return cli.with_store(settings, intent::read, [&](const store& db, output& out) {
      list_changes(db, request.query, encode, out);
    });
  cli.with_followed_store(settings, [&](const store& db, output& out) {
    follow_changes(db, request.query, encode, out);
  });
}

struct consumers_request {
  std::string action = "list";
  std::optional<std::string> name;
  std::optional<std::int64_t> id;
  std::optional<std::variant<starting_position, log_position>> to;
};

std::string action_named(const std::string& name) {
  for (const auto* known : {"list", "dead", "redrive", "discard", "reset", "drop"})
    if (name == known) return name;
  throw bad_argument{"list, dead, redrive, discard, reset or drop"};
}

std::variant<starting_position, log_position> place_named(const std::string& text) {
  if (const auto start = starting_position_named(text)) return *start;
  if (text.find_first_not_of("0123456789") != std::string::npos)
    throw bad_argument{"a position, TRIM_HORIZON, LATEST or SNAPSHOT"};
  return whole_number(text, 0);
}

void change_consumer(const store& db, const consumers_request& request, output& out) {
  const auto& name = *request.name;
  const auto target = db.consumer(name);
  if (request.action == "reset") {
    std::visit([&](auto to) { target.reset(to); },
               request.to.value_or(starting_position::trim_horizon));
    return write_status(target.status(), out);
  }
  if (request.action == "drop") {
    target.drop();
    return out.write(json::object{{"dropped", name}});
  }
  const bool redrives = request.action == "redrive";
  const auto count = redrives ? target.redrive(request.id) : target.discard(request.id);
  if (request.id && count == 0)
    throw error{errc::no_such_document,
                fmt::format("the consumer \"{}\" has no dead letter {}", name, *request.id)};
  out.write(json::object{{"name", name}, {redrives ? "redriven" : "discarded", count}});
}

void run_consumers(const session& cli, const consumers_request& request) {
  const auto& action = request.action;
  const bool only_looks = action == "list" || action == "dead";
  if (!only_looks && !request.name) throw bad_argument{"a consumer's name after " + action};
  if (request.id && action != "redrive" && action != "discard")
    throw bad_argument{"--id only with redrive or discard"};
  if (request.to && action != "reset") throw bad_argument{"--to only with reset"};

  const auto settings = cli.configuration();
  cli.with_store(settings, intent::catch_up, [&](const store& db, output& out) {
    if (!only_looks) return change_consumer(db, request, out);
    for (const auto& one :
         request.name ? std::vector{db.consumer(*request.name).status()} : db.consumers()) {
      if (action == "list")
        write_status(one, out);
      else
        list_dead_letters(db, one.name, out);
    }
  });
  if (action == "drop" && settings.store.consumers.contains(*request.name))
    report(fmt::format("{} still has \"{}\"; remove it there, or it will start afresh",
                       settings.file.string(), *request.name));
}

void run_work(const session& cli, const work_options& options) {
  const stop_signal stop;
  auto settings = cli.configuration();
  settings.store.log_sink = std::make_shared<warning_sink>();
  cli.with_store(settings, intent::work,
                 [&](const store& db, output&) { work(db, settings, options, stop.token()); });
}

parameter grace_option(work_options& options) {
  const auto take = [&options](const std::string& text) {
    constexpr std::chrono::milliseconds longest = std::chrono::years{1};
    options.grace = std::min(std::chrono::milliseconds{whole_number(text, 0)}, longest);
  };
  return {"--grace", "MS", "How long work in progress may go on after SIGTERM (default: 5000)",
          take};
}

struct serve_request {
  std::optional<listen_address> listen;
  work_options work{.warn = report};
};

void run_serve(const session& cli, const serve_request& request) {
  const stop_signal stop;
  auto settings = cli.configuration();
  settings.store.log_sink = std::make_shared<warning_sink>();
  if (request.listen) settings.server.listen = *request.listen;
  cli.with_store(settings, intent::work, [&](const store& db, output& out) {
    const auto announce = [&](const std::string& url, const std::optional<std::string>& token) {
      if (cli.shows_tables())
        return print(fmt::format("The dashboard is at {}/{}\nPress Ctrl+C to stop.\n", url,
                                 token ? "#token=" + *token : ""));
      json::object line{{"listening", url}};
      if (token) line["token"] = *token;
      out.write(line);
      out.flush();
    };
    server::serve(db, settings, request.work, stop.token(), announce);
  });
}

}  // namespace

command changes_command(const session& cli) {
  const auto request = std::make_shared<changes_request>();
  const auto take_format = [=](const std::string& text) {
    const auto format = event_format_named(text);
    if (!format) throw bad_argument{"millrace or dynamodb"};
    request->format = *format;
  };
  std::vector<parameter> parameters{
      {"--after", "POSITION", "Start after this position (default: from the oldest kept)",
       [=](auto& text) { request->query.after = whole_number(text, 0); }},
      {"--from", "NAME", "Only this collection or view; may be repeated",
       [=](auto& text) { request->query.from.push_back(text); }, occurs::any_number},
      {"--follow", "", "Go on to print each new change", [=](auto&) { request->follow = true; }},
      {"--format", "FORMAT", "millrace (the default) or dynamodb", take_format},
  };
  return {"changes", "Print change events", std::move(parameters),
          [=, &cli] { run_changes(cli, *request); }};
}

command consumers_command(const session& cli) {
  const auto request = std::make_shared<consumers_request>();
  std::vector<parameter> parameters{
      {"ACTION", "", "list (the default), dead, redrive, discard, reset or drop",
       [=](auto& text) { request->action = action_named(text); }},
      {"NAME", "", "The consumer; list and dead default to all",
       [=](auto& text) { request->name = text; }},
      {"--id", "ID", "Redrive or discard only this dead letter",
       [=](auto& text) { request->id = static_cast<std::int64_t>(whole_number(text, 1)); }},
      {"--to", "PLACE", "Reset to TRIM_HORIZON (the default), LATEST, SNAPSHOT or a position",
       [=](auto& text) { request->to = place_named(text); }},
  };
  return {"consumers", "Inspect and manage durable consumers", std::move(parameters),
          [=, &cli] { run_consumers(cli, *request); }};
}

command work_command(const session& cli) {
  const auto options = std::make_shared<work_options>(work_options{.warn = report});
  std::vector<parameter> parameters{
      {"--drain", "", "Exit once nothing is left to do", [=](auto&) { options->drain = true; }},
      grace_option(*options),
  };
  return {"work", "Run views and the configuration's commands", std::move(parameters),
          [=, &cli] { run_work(cli, *options); }};
}

command serve_command(const session& cli) {
  const auto request = std::make_shared<serve_request>();
  const auto take_listen = [=](const std::string& text) {
    request->listen = parse_listen_address(text);
    if (!request->listen) throw bad_argument{"HOST:PORT, such as 127.0.0.1:7070"};
  };
  std::vector<parameter> parameters{
      {"--listen", "HOST:PORT", "The address; port 0 picks one (default: 127.0.0.1:7070)",
       take_listen},
      grace_option(request->work),
  };
  return {"serve", "Do what work does, and serve the HTTP API and the dashboard",
          std::move(parameters), [=, &cli] { run_serve(cli, *request); }};
}

}  // namespace millrace::app
