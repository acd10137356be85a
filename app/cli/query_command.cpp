#include "app/cli/query_command.hpp"

#include "app/cli/spec.hpp"
#include "app/cli/values.hpp"
#include "app/commands/declarations.hpp"
#include "engine/text.hpp"

namespace millrace::app {
namespace {

struct query_request {
  std::string query;
  std::optional<std::string> from;
  std::optional<std::string> profile;
  bool explain = false;
  query_options options;
};

profile profile_named(const std::string& argument) {
  return parse_profile(argument == "safe" ? json::value(argument)
                                          : read_json(argument, "--profile is safe, or JSON"));
}

void run_query(const session& cli, query_request request) {
  const auto query = read_query(request.query);
  if (request.profile) request.options.profile = profile_named(*request.profile);
  const auto answer = [&](const store& db, output& out) {
    const auto ask = [&](const auto& source) {
      if (request.explain) return out.write(source.explain(query, request.options));
      for (const auto& item : source.query(query, request.options)) out.write(item);
    };
    if (request.from)
      ask(db.collection(*request.from));
    else
      ask(db);
  };
  const auto whole = cli.configuration();
  const auto settings = for_reading(whole, query, request.from.value_or(""));
  // A read-only store cannot bring a view up to date, or make a new collection's table.
  if (settings.store.views.empty()) try {
      return cli.with_store(settings, intent::read, answer);
    } catch (const error& failure) {
      const bool must_write =
          failure.code() == errc::view_behind || failure.code() == errc::model_drift;
      if (!must_write || whole.store.views.empty()) throw;
    }
  cli.with_store(settings, intent::catch_up, answer);
}

}  // namespace

parameter variable_option(json::object& values) {
  const auto take = [&values](const std::string& text) {
    const auto equals = text.find('=');
    if (equals == std::string::npos || !is_identifier(text.substr(0, equals)))
      throw bad_argument{"a name and its value, such as min=5"};
    try {
      values[text.substr(0, equals)] = parse_json(text.substr(equals + 1));
    } catch (const error&) {
      throw bad_argument{R"(a JSON value, in which a string has quotes: 'city="Oslo"')"};
    }
  };
  return {"--var", "NAME=JSON", "A parameter's value; may be repeated", take, occurs::any_number};
}

command query_command(const session& cli) {
  const auto request = std::make_shared<query_request>();
  std::vector<parameter> parameters{
      {"QUERY", "", "A SELECT or a JSON document, or @FILE or - to read one",
       [=](auto& text) { request->query = text; }, occurs::once},
      {"--from", "NAME", "The collection that a document reaches as $[*]",
       [=](auto& text) { request->from = text; }},
      variable_option(request->options.externals),
      {"--explain", "", "Print how it would run", [=](auto&) { request->explain = true; }},
      {"--analyze", "", "Run a SELECT, and print its plan with each step's rows and time",
       [=](auto&) { request->explain = request->options.analyze = true; }},
      {"--strict", "", "Refuse it if some of its work can use no index",
       [=](auto&) { request->options.strict = true; }},
      {"--profile", "safe|JSON", "Bound it, as for a stranger's query",
       [=](auto& text) { request->profile = text; }},
      {"--timeout", "MS", "Stop it after this many milliseconds",
       [=](auto& text) {
         request->options.timeout = std::chrono::milliseconds(whole_number(text, 1));
       }},
  };
  return {"query", "Print a query's results", std::move(parameters),
          [=, &cli] { run_query(cli, *request); }};
}

}  // namespace millrace::app
