#include "app/cli/watch_command.hpp"

#include <thread>

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "app/cli/query_command.hpp"
#include "app/cli/spec.hpp"
#include "app/cli/table.hpp"
#include "app/cli/terminal.hpp"
#include "app/cli/values.hpp"
#include "app/commands/declarations.hpp"
#include "app/commands/watch.hpp"

namespace millrace::app {
namespace {

struct watch_request {
  std::optional<std::string> query;
  live_query wanted;
  bool explain = false;
};

// These errors end the query. It can recover from any other.
void throw_if_ended(const live_update& update) {
  for (const auto code :
       {errc::live_too_large, errc::too_many_rows, errc::timeout, errc::superseded})
    if (update.failure && update.failure->code() == code) throw error{*update.failure};
}

void print_lines(const watcher& source, output& out) {
  for (;; out.flush())
    for (std::optional event = source.next().get(); event; event = source.poll()) {
      throw_if_ended(event->updates.front());
      out.write(to_object(event->updates.front(), event->position));
    }
}

// As many rows as fit, with long lines cut at the edge, so that nothing scrolls.
void draw(const json::array& rows, const std::optional<error>& failure, log_position position) {
  constexpr std::size_t other_lines = 4;
  winsize screen{};
  ioctl(STDOUT_FILENO, TIOCGWINSZ, &screen);
  const auto room = screen.ws_row > other_lines ? screen.ws_row - other_lines : rows.size();
  print("\x1b[H\x1b[J");
  if (failure) return print(printable(failure->what()) + '\n');
  text_table table{"\x1b[?7l", "\x1b[?7h"};
  for (const auto& row : std::span{rows}.first(std::min(room, rows.size()))) table.write(row);
  table.flush();
  print(
      fmt::format("{} row{} at position {}\n", rows.size(), rows.size() == 1 ? "" : "s", position));
}

void show_table(const watcher& source) {
  constexpr std::chrono::milliseconds between_frames{50};
  json::array rows;
  for (;; std::this_thread::sleep_for(between_frames)) {
    std::optional<error> failure;
    log_position position = 0;
    for (std::optional event = source.next().get(); event; event = source.poll()) {
      const auto& update = event->updates.front();
      throw_if_ended(update);
      failure = update.failure;
      position = event->position;
      if (!failure) update.apply_to(rows);
    }
    draw(rows, failure, position);
  }
}

void run_watch(const session& cli, watch_request request) {
  if (request.query.has_value() == (request.wanted.kind == live_kind::view))
    throw bad_argument{"either a query or --view NAME"};
  if (request.query) request.wanted.query = read_query(*request.query);
  const auto settings = for_reading(cli.configuration(), request.wanted.query, request.wanted.from);
  cli.with_followed_store(settings, [&](const store& db, output& out) {
    if (request.explain) return out.write(db.explain_live(request.wanted));
    const auto source = db.watch({request.wanted});
    if (cli.shows_tables())
      show_table(source);
    else
      print_lines(source, out);
  });
}

}  // namespace

command watch_command(const session& cli) {
  const auto request = std::make_shared<watch_request>();
  auto& wanted = request->wanted;
  std::vector<parameter> parameters{
      {"QUERY", "", "A SELECT or a JSON document, or @FILE or - to read one",
       [=](auto& text) { request->query = text; }},
      {"--from", "NAME", "The collection that a document reaches as $[*]",
       [&wanted](auto& text) { wanted.from = text; }},
      {"--view", "NAME", "Watch this view's rows instead",
       [&wanted](auto& text) {
         wanted.from = text;
         wanted.kind = live_kind::view;
       }},
      variable_option(wanted.externals),
      {"--incremental", "", "Refuse it if it would have to be run again after each change",
       [&wanted](auto&) { wanted.incremental = true; }},
      {"--explain", "", "Print how it would be kept current",
       [=](auto&) { request->explain = true; }},
  };
  return {"watch", "Print a query's rows, and then their changes", std::move(parameters),
          [=, &cli] { run_watch(cli, *request); }};
}

}  // namespace millrace::app
