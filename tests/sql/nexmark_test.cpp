#include <fmt/format.h>

#include "millrace/millrace.hpp"
#include "tests/app/cli/process.hpp"
#include "tests/sql/needs_postgres.hpp"

namespace millrace::test {
namespace {

json::array documents_in(const std::filesystem::path& file) {
  json::array documents;
  std::istringstream lines{read_file(file)};
  for (std::string line; std::getline(lines, line);) documents.push_back(parse_json(line));
  return documents;
}

TEST_CASE("the Nexmark queries give PostgreSQL's answers, as queries and as views") {
  const auto folder = shared_path("yardsticks/nexmark");
  if (!folder || !has_postgres()) return;
  const temp_dir files;
  REQUIRE(process{{"python3", *folder / "generate.py", ".", "6000", "40"}, files.path()}
              .finish()
              .status == 0);
  const auto model = parse_json(read_file(*folder / "model.json"));
  const auto queries = parse_json(read_file(*folder / "queries.json")).as_object();
  REQUIRE(queries.size() == 21);
  options settings{.path = files / "nexmark.db"};
  for (const auto& [name, query] : queries)
    settings.views[name] = {.query = query.at("sql"), .incremental = true};
  const auto ours = store::open(model, settings);
  const reference::postgres theirs;
  theirs.create_tables(model);

  const auto check_answers = [&] {
    for (const auto& [name, query] : queries) {
      CAPTURE(name);
      const auto* plain = query.as_object().if_contains("plain");
      const auto expected =
          theirs.query((plain != nullptr ? *plain : query.at("sql")).as_string().c_str());
      CHECK_FALSE(expected.rows.empty());
      CHECK(reference::difference(ours.view(std::string{name}).rows(), expected).value_or("none") ==
            "none");
      CHECK(reference::difference(ours.query(query.at("sql")).to_array(), expected)
                .value_or("none") == "none");
    }
  };
  for (const std::string table : {"side", "bid", "person", "auction"}) {
    const auto documents = documents_in(files / (table + ".jsonl"));
    theirs.insert(table, documents);
    ours.transaction([&] {
      for (const auto& one : documents) ours.collection(table).insert(one);
    });
  }
  check_answers();

  INFO("after late, corrected and removed events");
  const auto update = [&](const char* table, const char* where, const char* column,
                          const json::value& to) {
    ours.collection(table).update_where(where, {{column, to}});
    theirs.execute(fmt::format("update {} set {} = '{}' where {}", table, column,
                               to.is_string() ? to.get_string().c_str() : to_json(to), where));
  };
  update("bid", "id % 17 = 0", "at", "2026-01-01T07:59:31.500Z");
  update("bid", "id % 23 = 0", "price", 99'000'000);
  update("auction", "id % 9 = 0", "category", 10);
  for (const auto* table : {"bid", "auction", "person"}) {
    ours.collection(table).remove_where("id % 11 = 1");
    theirs.execute(fmt::format("delete from {} where id % 11 = 1", table));
  }
  check_answers();
}

}  // namespace
}  // namespace millrace::test
