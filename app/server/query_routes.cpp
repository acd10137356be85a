// Queries, graph loads and views.
#include <fmt/format.h>

#include "app/server/routes.hpp"
#include "millrace/query_syntax.hpp"

namespace millrace::server {
namespace {

constexpr std::size_t most_answer_bytes = std::size_t{64} << 20;

// Writes each row as it comes, so that only their text is held.
template <class Rows>
response rows_response(json::object others, Rows&& rows) {
  others["rows"] = json::array{};
  auto reply = json_response(others);
  auto& text = reply.body;
  text.erase(text.rfind(']'));
  for (const auto& row : rows) {
    if (text.back() != '[') text += ',';
    text += to_json(row);
    if (text.size() > most_answer_bytes)
      throw error{errc::too_many_rows, "the answer is over 64 MiB; ask for it in pages"};
  }
  text += "]}\n";
  return reply;
}

answer run_query(const call& asked) {
  const members wanted{asked.json_body(),
                       {"query", "sql", "from", "vars", "explain", "analyze", "strict"}};
  const auto query = query_in(wanted);
  const query_options options{.externals = query.externals,
                              .strict = wanted.flag("strict").value_or(false),
                              .profile = asked.who->reading(query.externals),
                              .cancel = asked.closed,
                              .analyze = wanted.flag("analyze").value_or(false)};
  const bool explains = wanted.flag("explain").value_or(false) || options.analyze;
  if (explains) asked.who->require_unrestricted();
  const auto run_on = [&](const auto& source) {
    return explains ? json_response(source.explain(query.query, options))
                    : rows_response({}, source.query(query.query, options));
  };
  if (query.from.empty()) return run_on(asked.db());
  asked.who->require_readable(query.from);
  return run_on(asked.db().collection(query.from));
}

answer load_graph(const call& asked) {
  asked.who->require_readable(asked.names[0]);
  auto spec = asked.json_body();
  query_options options{.cancel = asked.closed};
  if (auto* given = spec.if_object(); given != nullptr && given->contains("vars")) {
    if (!given->at("vars").is_object()) members::refuse("vars", "an object");
    options.externals = given->at("vars").get_object();
    given->erase("vars");
  }
  options.profile = asked.who->reading(options.externals);
  const auto found = asked.db().entity(asked.names[0]).load(spec, options);
  json::object others;
  if (found.cursor) others["cursor"] = *found.cursor;
  return rows_response(std::move(others), found.rows);
}

answer read_view(const call& asked) {
  const auto& name = asked.names[0];
  asked.who->require_readable(name);
  const auto source = asked.db().view(name);
  if (asked.who->is_admin()) {
    auto current = source.read();
    return rows_response({{"position", current.position}}, current.rows);
  }
  // A watcher's first snapshot is the view's rows under a profile, with their position.
  const auto once = asked.db().watch({{.from = name, .kind = live_kind::view}},
                                     {.profile = asked.who->reading()});
  const auto first = once.next().get();
  const auto& update = first.updates.front();
  if (update.failure && update.failure->code() == errc::live_too_large)
    throw error{errc::too_many_rows,
                "the view has more rows than this token may read at once; page through it with "
                "/v1/query"};
  if (update.failure) throw error{*update.failure};
  return rows_response({{"position", first.position}}, *update.rows);
}

constexpr auto routes = std::to_array<route>({
    {"POST", "/v1/query", access_level::read, pace::waits, run_query},
    {"POST", "/v1/load/{entity}", access_level::read, pace::waits, load_graph},
    {"GET", "/v1/views/{name}", access_level::read, pace::blocks, read_view},
});

}  // namespace

std::span<const route> query_routes() {
  return routes;
}

live_query query_in(const members& wanted) {
  const auto* document = wanted.find("query");
  const auto sql = wanted.text("sql");
  if (sql.has_value() == (document != nullptr))
    throw error{errc::bad_input, R"(a query needs either "sql" or "query")"};
  if (sql && !is_sql_statement(*sql))
    throw error{errc::bad_sql, "SQL must start with SELECT, WITH or VALUES"};
  live_query query{.from = wanted.text("from").value_or("")};
  query.query = sql ? json::value(*sql) : *document;
  query.externals = wanted.object("vars");
  return query;
}

}  // namespace millrace::server
