#include "tests/app/cli/shop.hpp"

namespace millrace::test {
namespace {

using Catch::Contains;

constexpr auto counting = R"({"revenue": {"sql": "select count(*) as orders from orders"}})";

TEST_CASE_METHOD(shop, "a command with an old configuration leaves a view as it is") {
  ok({"apply"}, R"({"op": "put", "in": "orders", "doc": {"id": "a", "total": 5}})");
  copy_file(folder / "millrace.json", folder / "old.json");
  configure(counting);
  CHECK(ok({"view", "revenue"}) == R"([{"orders": 1}])"_json);

  ok({"-c", "old.json", "query", "select 1"});
  ok({"-c", "old.json", "apply"}, R"({"op": "put", "in": "orders", "doc": {"id": "b"}})");
  CHECK_THAT(run({"-c", "old.json", "work", "--drain"}).err, Contains("millrace migrate"));
  CHECK_THAT(fails({"-c", "old.json", "view", "revenue"}), Contains("MR2010"));
  configure("{}");
  CHECK(ok({"view", "revenue"}) == R"([{"orders": 2}])"_json);

  CHECK(ok({"-c", "old.json", "migrate"}).at_pointer("/1/action") == "reinstate");
  CHECK(ok({"view", "revenue"}).at_pointer("/0/total") == 5);
}

TEST_CASE_METHOD(shop, "a query defines only the views that it reads") {
  ok({"apply"});
  write_file(folder / "other.json", R"({"model": "model.json", "database": "shop.db", "views": {
    "revenue": {"sql": "select count(*) as orders from orders"},
    "tally": {"sql": "select count(*) as n from counters"},
    "doubled": {"sql": "select 2 * n as n from tally"}},
    "consumers": {"mailer": {"command": ["true"]}}})");
  ok({"-c", "other.json", "query", "select 1"});
  CHECK(ok({"views"}).as_array().size() == 1);
  CHECK(ok({"-c", "other.json", "query", "select n from doubled"}) == R"([{"n": 0}])"_json);
  CHECK(ok({"view", "revenue"}) == json::array{});
  CHECK(ok({"consumers"}) == json::array{});
}

}  // namespace
}  // namespace millrace::test
