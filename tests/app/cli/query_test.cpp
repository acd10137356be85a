
#include "tests/app/cli/shop.hpp"
#include "tests/support/pages.hpp"

namespace millrace::test {
namespace {

using Catch::Contains;

struct stocked : shop {
  stocked() { ok({"import", "orders", "-"}, "id,customer,total\na,ann,5\nb,bo,\nc,ann,7\n"); }
};

// A fenced block of a page, and the prose since the block before it.
// The options for a lead such as: With `{"min": 10}`:
arguments variables_in(const std::string& lead) {
  arguments options;
  const auto start = lead.find("`{");
  if (start == std::string::npos) return options;
  const auto values = parse_json(lead.substr(start + 1, lead.rfind('`') - start - 1));
  for (const auto& [name, value] : values.as_object())
    options.push_back("--var=" + std::string{name} + "=" + to_json(value));
  return options;
}

TEST_CASE_METHOD(stocked, "the program has the operator packs, in queries and in views") {
  CHECK(ok({"query", R"({"$pow": [2, 10]})"}) == "[1024]"_json);
  CHECK(ok({"query", R"({"$median": "$.orders[*].total"})"}) == "[6]"_json);
  CHECK(ok({"query", R"({"$npv": [0.25, {"$seq": [-100, 250]}]})"}) == "[100]"_json);
  configure(
      R"({"squares": {"query": {"$for": {"o": "$.orders[*]"}, "$where": {"$gt": ["$o.total", 6]},
                                      "$return": {"square": {"$pow": ["$o.total", 2]}}}}})");
  ok({"import", "orders", "-"}, "id,total\nd,9\n");
  CHECK(ok({"view", "squares"}) == R"([{"square": 49}, {"square": 81}])"_json);
}

TEST_CASE_METHOD(shop, "the examples of the query guide print what it shows") {
  std::filesystem::remove(folder / "model.json");
  std::filesystem::remove(folder / "millrace.json");
  const auto blocks = blocks_of("queries.md");
  const auto data = std::ranges::find(blocks, "json", &block::language);
  REQUIRE(data != blocks.end());
  const auto collections = parse_json(data->text);
  for (const auto& [name, documents] : collections.as_object())
    ok({"import", std::string{name}, "-", "--create"}, to_json(documents));

  std::ptrdiff_t examples = 0;
  for (auto shown = data + 1; shown != blocks.end(); ++shown) {
    if (shown->language != "jsonl") continue;
    const auto& query = std::prev(shown)->text;
    CAPTURE(query);
    auto command = variables_in(shown->lead);
    command.insert(command.begin(), {"query", query});
    CHECK(to_json(ok(command)) == to_json(finished_process{.out = shown->text}.items()));
    ++examples;
  }
  CHECK(examples > std::ranges::count(blocks, "sql", &block::language));
}

TEST_CASE_METHOD(stocked, "a query is SQL, JSON or a path, from wherever it is read") {
  const std::string sql = "-- spent\nSELECT sum(total) AS n FROM orders;\n";
  const std::string document = R"({"n": {"$sum": "$.orders[*].total"}})";
  for (const auto& query : {sql, document}) {
    write_file(folder / "saved", query);
    CHECK(ok({"query", "--", query}) == R"([{"n": 12}])"_json);
    CHECK(ok({"query", "@saved"}) == R"([{"n": 12}])"_json);
    CHECK(ok({"query", "-"}, query) == R"([{"n": 12}])"_json);
  }
  CHECK(ok({"query", "--from", "orders", "$[*].total"}) == "[5, 7]"_json);
  CHECK(ok({"query", "--from", "orders", sql}) == R"([{"n": 12}])"_json);
  CHECK(ok({"query", "select id from orders where customer = :who and total > :min", "--var",
            R"(who="ann")", "--var", "min=5"}) == R"([{"id": "c"}])"_json);
}

TEST_CASE_METHOD(stocked, "a query's file is read as it was saved, or named with its fault") {
  const auto saved = [&](const std::string& text) {
    write_file(folder / "saved", text);
    return arguments{"query", "@saved"};
  };
  CHECK(ok(saved("\xEF\xBB\xBF\r\n $.orders[*].total \r\n\t\r\n")) == "[5, 7]"_json);
  CHECK(ok(saved("select '\u00A0' as \"\u00A0\"")) == R"([{"\u00A0": "\u00A0"}])"_json);
  CHECK_THAT(fails(saved("select 'caf\xE9'")), Contains("saved: the text is not UTF-8"));
  CHECK_THAT(fails(saved("select\u00A0id from orders")), Contains("no-break space"));
  CHECK_THAT(fails(saved("{\n]")), Contains("saved: ") && Contains("line 2"));
  CHECK_THAT(fails({"jobs", "enqueue", "mail", "@saved"}), Contains("saved: PAYLOAD is JSON"));
}

TEST_CASE_METHOD(stocked, "a query that cannot run says what would work") {
  CHECK_THAT(fails({"query", "select totl from orders"}),
             Contains(R"(did you mean "total"?)") && Contains("line 1, column 8"));
  CHECK_THAT(fails({"query", "select 1 from order_"}), Contains(R"(did you mean "orders"?)"));
  CHECK_THAT(fails({"query", "--from", "order", "$[*]"}), Contains(R"(did you mean "orders"?)"));
  CHECK_THAT(fails({"query", "delete from orders"}), Contains("MR0003") && Contains("SELECT"));
  CHECK_THAT(fails({"query", "select :min"}), Contains(":min"));
  CHECK_THAT(fails({"query", "@absent.sql"}), Contains("absent.sql"));
  CHECK_THAT(fails({"query", "select :who", "--var", "who=ann"}, {}, 2), Contains("quotes"));
}

TEST_CASE_METHOD(stocked, "a query can be explained, and bounded") {
  const std::string by_key = "select total from orders where id = 'c'";
  CHECK_THAT(to_json(ok({"query", by_key, "--explain"})), Contains("SEARCH orders"));
  CHECK(ok({"query", by_key, "--strict", "--profile", "safe"}) == R"([{"total": 7}])"_json);
  CHECK_THAT(fails({"query", "select id from orders order by lower(customer)", "--strict"}),
             Contains("JD0010"));
  CHECK_THAT(fails({"query", "select id from orders", "--profile", R"({"maxRows": 2})"}),
             Contains("JD2007"));
  const std::string endless = R"({"$count": {"$for": {"a": {"$range": [1, 100000]},
    "b": {"$range": [1, 100000]}, "c": {"$range": [1, 100000]}}, "$return": "$c"}})";
  CHECK_THAT(fails({"query", endless, "--timeout", "20"}), Contains("MR2011"));
}

TEST_CASE_METHOD(stocked, "a view can be written in SQL") {
  configure(R"({"spent": {"sql":
    "select customer, count(*) as n, sum(total) as total from orders group by 1 order by 1"}})");
  ok({"apply"}, R"({"op": "delete", "in": "orders", "key": "a"})");
  CHECK(ok({"view", "spent"}) == R"([{"customer": "ann", "n": 1, "total": 7},
                                     {"customer": "bo", "n": 1, "total": null}])"_json);
  CHECK(ok({"query", "select sum(n) as n from spent"}) == R"([{"n": 2}])"_json);
  CHECK(ok({"check"}).at(0).at("ok") == true);
}

}  // namespace
}  // namespace millrace::test
