#include "app/cli/load_command.hpp"

#include "app/cli/query_command.hpp"
#include "app/cli/spec.hpp"

namespace millrace::app {
namespace {

struct load_request {
  std::string entity;
  std::string spec = "{}";
  bool paged = false;
  bool explain = false;
  query_options options;
};

void run_load(const session& cli, const load_request& request) {
  const auto spec = read_json(request.spec, "SPEC is a JSON object, or @FILE");
  cli.with_store(intent::read, [&](const store& db, output& out) {
    const auto source = db.entity(request.entity);
    if (request.explain) return out.write(source.explain_load(spec, request.options));
    auto found = source.load(spec, request.options);
    if (request.paged) {
      json::object page{{"rows", std::move(found.rows)}};
      if (found.cursor) page["cursor"] = *std::move(found.cursor);
      return out.write(page);
    }
    for (const auto& row : found.rows) out.write(row);
  });
}

}  // namespace

command load_command(const session& cli) {
  const auto request = std::make_shared<load_request>();
  std::vector<parameter> parameters{
      {"ENTITY", "", "The entity", [=](auto& text) { request->entity = text; }, occurs::once},
      {"SPEC", "", "What to load, as JSON, or @FILE or - to read it (default: every row)",
       [=](auto& text) { request->spec = text; }},
      variable_option(request->options.externals),
      {"--page", "", R"(Print one {"rows", "cursor"}, whose cursor is the next page's "after")",
       [=](auto&) { request->paged = true; }},
      {"--explain", "", "Print how it would run", [=](auto&) { request->explain = true; }},
  };
  return {"load", "Print entities together with their relations", std::move(parameters),
          [=, &cli] { run_load(cli, *request); }};
}

}  // namespace millrace::app
