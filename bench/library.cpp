#include "bench/library.hpp"

#include <fmt/format.h>

#include "bench/http_client.hpp"
#include "bench/orders.hpp"

namespace millrace::bench {
namespace {

json::object configuration() {
  return parse_json(R"({
    "model": {"$model": "0.1", "entities": {
      "Member": {"schema": {"type": "object", "required": ["id"], "properties": {
        "id": {"type": "integer", "x-entity": {"key": true}},
        "email": {"type": "string", "x-entity": {"unique": true}},
        "loans": {"x-entity": {"relation": {"to": "Loan", "many": true, "via": "member",
                                            "onDelete": "cascade"}}}}}},
      "Loan": {"schema": {"type": "object", "required": ["id"], "properties": {
        "id": {"type": "integer", "x-entity": {"key": true}},
        "member": {"type": "integer"},
        "due": {"type": "integer", "x-entity": {"index": true}},
        "branch": {"type": "integer"}, "book": {"type": "object"}}}}}},
    "views": {"by_branch": {"sql": "select branch, count(*) as n from Loan group by 1"}}})")
      .as_object();
}

options durable(options settings) {
  settings.durability = durability::full;
  return settings;
}

}  // namespace

library::library(options settings, std::size_t loans)
    : settings{durable(std::move(settings))},
      loans{loans},
      members{configuration()},
      config{write_config(this->settings, members)} {
  const auto import = [&](const char* name, std::size_t count, const auto& make) {
    const auto file = config.parent_path() / "import.jsonl";
    std::ofstream lines{file};
    for (std::size_t i = 0; i < count; ++i) lines << to_json(make(i)) << '\n';
    lines.close();
    return run({"import", name, file});
  };
  const auto people = loans / loans_each;
  import("Member", people,
         [](std::size_t i) { return json::object{{"id", i}, {"email", email_of(i)}}; });
  importing = import("Loan", loans, [&](std::size_t i) {
    const json::object book{
        {"title", fmt::format("Volume {} of the collected works", pick(i, 9999))},
        {"pages", pick(i, 900)}};
    return json::object{{"id", i},
                        {"member", i * 7919 % people},
                        {"due", i * 7907 % loans},
                        {"branch", i % 20},
                        {"book", book}};
  });
}

void library::configure() const {
  write_config(settings, members);
}

store library::open() const {
  return open_config(config);
}

library::run_figures library::run(std::vector<std::string> words) const {
  const auto start = clock::now();
  const child program{program_with(config, std::move(words)), true};
  const auto lines = program.count_lines();
  const auto peak = program.wait();
  return {lines, seconds_since(start), peak};
}

std::size_t library::member_at(std::size_t i) const {
  return pick(i, loans / loans_each);
}

std::string library::email_of(std::size_t member) {
  return fmt::format("reader{}@example.org", member);
}

}  // namespace millrace::bench
