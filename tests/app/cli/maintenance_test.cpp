#include <fstream>

#include "tests/app/cli/shop.hpp"

namespace millrace::test {
namespace {

using Catch::Contains;

constexpr auto two_orders =
    R"([{"id": "a", "customer": "ann", "total": 1}, {"id": "b", "customer": "bob", "total": 2}])";

void configure_with(const shop& here, const std::string& members) {
  write_file(here.folder / "millrace.json",
             R"({"model": "model.json", "database": "shop.db", )" + members + "}");
}

TEST_CASE_METHOD(shop, "migrate prints its plan, and a backup brings the old store back") {
  ok({"import", "orders", "-"}, two_orders);
  const auto old_config = read_file(folder / "millrace.json");
  configure_with(*this, R"("migrations": {"anonymous": [{"in": "orders", "remove": "customer"}]})");
  CHECK_THAT(fails({"export", "orders"}), Contains("JD0002") && Contains("millrace migrate"));
  ok({"backup", "before.db"});
  CHECK(ok({"migrate", "--dry-run"}).at_pointer("/2/action") == "lose");
  CHECK_THAT(fails({"migrate"}), Contains("MR0006") && Contains("customer"));
  CHECK(ok({"migrate", "--allow-data-loss"}).at_pointer("/1/changed") == 2);
  CHECK(ok({"migrate"}) == json::array{});
  CHECK(ok({"get", "orders", "a"}) == R"([{"id": "a", "total": 1}])"_json);
  ok({"check"});

  write_file(folder / "millrace.json", old_config);
  CHECK_THAT(fails({"restore", "before.db"}), Contains("exists already"));
  ok({"restore", "before.db", "--db", "again.db"});
  CHECK(ok({"export", "orders", "--db", "again.db"}) == parse_json(two_orders));
  ok({"check", "--db", "again.db"});
}

TEST_CASE_METHOD(shop, "work expires, and no other command does") {
  configure_with(*this,
                 R"("retain": {"orders": {"path": "$.total", "for": "P1D", "unit": "seconds"}})");
  ok({"import", "orders", "-"}, two_orders);
  CHECK(ok({"status"}).at_pointer("/0/retain/0/due") == 2);
  CHECK_THAT(run({"status", "--table"}).out,
             Contains("attention:\nexpiry of \"orders\" is behind"));
  ok({"work", "--drain"});
  CHECK(ok({"export", "orders"}) == json::array{});
  CHECK(ok({"changes"}).at_pointer("/3/expired") == true);
}

TEST_CASE_METHOD(shop, "drop removes each kind of definition") {
  configure_with(*this, R"("views": {"n": {"sql": "select count(*) from counters"}},
    "consumers": {"audit": {}}, "jobs": {"n": {"everyMs": 1000, "on": {"from": "orders"}}},
    "retain": {"orders": {"path": "$.total", "for": "P1D", "unit": "seconds"}})");
  ok({"import", "orders", "-"}, two_orders);
  configure("{}");
  for (const auto& command : std::vector<arguments>{{"drop", "view", "n"},
                                                    {"drop", "consumer", "audit"},
                                                    {"drop", "schedule", "n"},
                                                    {"drop", "trigger", "n"},
                                                    {"drop", "retention", "orders"}}) {
    ok(command);
    fails(command);
  }
  fails({"drop", "table", "orders"}, "", 2);
  const auto status = ok({"status"}).at(0);
  for (const auto* part : {"views", "consumers", "retain"}) CHECK(status.at(part) == json::array{});
}

TEST_CASE_METHOD(shop, "writes by query and migrations take flat memory") {
  constexpr int count = 40'000;
  configure("{}");
  {
    std::ofstream input{folder / "orders.jsonl"};
    for (int id = 0; id < count; ++id)
      input << R"({"id": ")" << id << R"(", "customer": ")" << std::string(4000, 'x') << "\"}\n";
  }
  ok({"import", "orders", "orders.jsonl"});
  const auto changed_by = [&](arguments command) {
    const auto done = run(std::move(command));
    INFO(done.err);
    CHECK(done.peak_kib < 130'000);  // The documents take 160 MB, and the page cache 64 MiB.
    return done.items().as_array().back().at("changed");
  };
  CHECK(changed_by({"update", "orders", "true", "--set", R"({"total": "$n"})", "--var", "n=2"}) ==
        count);
  configure_with(*this, R"("migrations": {"three": [{"in": "orders", "set": {"total": 3}}]})");
  CHECK(changed_by({"migrate"}) == count);
  CHECK(changed_by({"delete", "orders", "select id from orders where total = 3"}) == count);
}

}  // namespace
}  // namespace millrace::test
