#include "config/config.hpp"
#include "tests/support/support.hpp"

namespace millrace::test {
namespace {

config load(const temp_dir& folder, std::string_view members) {
  write_file(folder / "millrace.json",
             R"({"model": {"$model": "0.1"}, "database": "a.db", )" + std::string{members} + "}");
  return load_config(folder / "millrace.json");
}

TEST_CASE("every variable that holds a secret is withheld from every command") {
  const auto loaded = load({}, R"(
    "jobs": {"a": {"command": ["true"]}}, "consumers": {"b": {"command": ["true"]}},
    "server": {"tokens": {"app": {"env": "APP"}}, "jwt": {"env": "JWT"}},
    "relay": {"url": "nats://127.0.0.1:1", "stream": "out", "source": "here", "from": "x",
              "tokenEnv": "OUT"},
    "follow": {"url": "nats://127.0.0.1:1", "stream": "in", "from": "y", "user": "me",
               "passwordEnv": "IN"})");
  const std::vector<std::string> expected{"APP", "JWT", "OUT", "IN"};
  CHECK(loaded.jobs.at("a").command.secret_variables == expected);
  CHECK(loaded.consumers.at("b").command.secret_variables == expected);
}

TEST_CASE("a condition reaches the store as it is written") {
  const std::string where = GENERATE(R"("status = 'sold'")", R"({"status": "sold"})", "true");
  const auto loaded = load({}, R"("consumers": {"b": {"where": )" + where +
                                   R"(}}, "jobs": {"a": {"on": {"where": )" + where + "}}}");
  CHECK(loaded.store.consumers.at("b").where == parse_json(where));
  CHECK(loaded.store.jobs.at("a").on->where == parse_json(where));
}

}  // namespace
}  // namespace millrace::test
