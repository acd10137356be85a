#include "tests/app/cli/shop.hpp"

namespace millrace::test {
namespace {

using Catch::Contains;

constexpr auto first =
    R"({"op": "put", "in": "orders", "doc": {"id": "a", "customer": "x", "total": 5}})";
constexpr auto second =
    R"({"op": "put", "in": "orders", "doc": {"id": "b", "customer": "y", "total": 7}})";

TEST_CASE_METHOD(shop, "any SELECT takes up a change to the views that it reads") {
  const auto define = [&](const std::string& least) {
    configure(R"({"v": {"sql": "select id from counters where id > )" + least + R"("},
                  "up": {"sql": "with c as (select * from v) select count(*) as n from c"}})");
  };
  define("1");
  ok({"import", "counters", "-"}, "{\"id\": 1}\n{\"id\": 2}\n");
  CHECK(ok({"view", "up"}) == R"([{"n": 1}])"_json);
  define("0");
  CHECK(ok({"view", "up"}) == R"([{"n": 2}])"_json);
}

TEST_CASE("watch prints rows, and then a patch for another process's commit") {
  const shop store;
  store.ok({"apply"}, first);
  auto query =
      store.start({"watch", "select id from orders where total > :least order by total desc",
                   "--var", "least=1"});
  auto view = store.start({"watch", "--view", "revenue"});
  CHECK(parse_json(query.read_line().value()).at("rows") == R"([{"id": "a"}])"_json);
  CHECK(parse_json(view.read_line().value()).at("rows").as_array().size() == 1);

  const auto written = store.ok({"apply"}, second).at(0).at("position");
  const auto next = parse_json(query.read_line().value());
  CHECK(next.at("patch") == R"([{"op": "add", "path": "/rows/0", "value": {"id": "b"}}])"_json);
  CHECK(next.at("position").as_int64() >= written.as_int64());
  CHECK(parse_json(view.read_line().value()).at("patch").at(0).at("path") == "/rows/1");
}

TEST_CASE("watch follows a change to its view, and exits once a migration changes a table") {
  const shop store;
  store.ok({"apply"}, first);
  auto view = store.start({"watch", "--view", "revenue"});
  REQUIRE(view.read_line());
  store.configure(R"({"revenue": {"sql": "select count(*) as n from orders"}})");
  store.ok({"migrate"});
  auto next = parse_json(view.read_line().value()).as_object();
  while (!next.contains("rows")) {  // It reports the backfill first, if it looks that early.
    REQUIRE_THAT(to_json(next), Contains("backfilling"));
    next = parse_json(view.read_line().value()).as_object();
  }
  CHECK(next.at("rows") == R"([{"n": 1}])"_json);

  auto model = parse_json(read_file(store.folder / "model.json"));
  model.at("collections").as_object().erase("counters");
  write_file(store.folder / "model.json", to_json(model));
  store.ok({"migrate"});
  const auto done = view.wait();
  CHECK(done.status == 1);
  CHECK_THAT(done.err, Contains("MR2010"));
}

TEST_CASE("watch can start before the first write, but not on a stranger's file") {
  const shop store;
  if (GENERATE(false, true)) write_file(store.folder / "shop.db", "");
  auto query = store.start({"watch", "select id from orders"});
  CHECK(parse_json(query.read_line().value()).at("rows") == "[]"_json);
  store.ok({"apply"}, first);
  CHECK(parse_json(query.read_line().value()).at("patch").at(0).at("value").at("id") == "a");

  write_file(store.folder / "other.db", "");
  CHECK_THAT(store.fails({"watch", "select 1", "--db", "other.db"}), Contains("not a Millrace"));
  CHECK(read_file(store.folder / "other.db").empty());
}

TEST_CASE("watch redraws a table on a terminal") {
  const shop store;
  store.ok({"apply"}, first);
  auto screen = store.start({"watch", "select id, total from orders"}, {.terminal = true});
  const auto frame = [&] {
    std::string text;
    while (text.find("at position") == std::string::npos) text += screen.read_line().value();
    return text;
  };
  CHECK_THAT(frame(), Contains("\x1b[H") && Contains("1 row at"));
  store.ok({"apply"}, second);
  CHECK_THAT(frame(), Contains("\x1b[H") && Contains("b       7") && Contains("2 rows at"));
}

TEST_CASE("watch and view explain themselves, and list what is skipped") {
  const shop store;
  store.configure(
      R"json({"sums": {"sql": "select sum(customer) as n from orders", "onError": "skip"}})json");
  store.ok({"apply"}, first);
  CHECK(store.ok({"view", "sums", "--explain"}).at(0).at("mode") == "incremental");
  CHECK(store.ok({"view", "sums", "--skipped"}).at(0).at("key") == "a");
  const auto* nested = "select id from orders where total = (select max(total) from orders)";
  CHECK(store.ok({"watch", nested, "--explain"}).at(0).at("mode") == "rerun");
  CHECK_THAT(store.fails({"watch", nested, "--incremental"}), Contains("JD0051"));
  CHECK_THAT(store.fails({"watch"}, "", 2), Contains("--view"));
}

}  // namespace
}  // namespace millrace::test
