// A view that another store adds, changes or drops is seen at once, with no reopen.
#include "millrace/replication.hpp"
#include "tests/support/shop.hpp"

using namespace millrace;
using namespace millrace::test;
using namespace std::chrono_literals;

namespace {

constexpr auto counting = "select count(*) as n from orders";
constexpr auto summing = "select sum(total) as revenue from orders";

// A file with two orders. In each test, one store stays open while others come and go.
struct shared_file {
  shared_file() {
    const auto other = open();
    other.collection("orders").insert(order("a", 5));
    other.collection("orders").insert(order("b", 7));
  }

  store open(options settings = {}) const {
    settings.path = dir / "a.db";
    return store::open(shop_model(), settings);
  }

  void define(const char* query) const { open({.views = {{"v", {query}}}}).catch_up(); }

  temp_dir dir;
};

// The update of a watcher's one query that is the last once it has caught up.
live_update latest(const watcher& source) {
  source.catch_up().get();
  auto event = source.poll().value();
  while (auto next = source.poll()) event = *std::move(next);
  return event.updates.at(0);
}

}  // namespace

TEST_CASE_METHOD(shared_file, "a view that another store adds can be read at once") {
  const auto db = open({.read_only = GENERATE(false, true)});
  CHECK(CODE_OF(db.view("v")) == "JD2004");
  CHECK(CODE_OF(db.query("select n from v")) == "JD2004");
  define(counting);

  // Each of these is the store's first use of the view.
  const auto rows = R"([{"n": 2}])"_json;
  SECTION("by its handle") {
    CHECK(db.view("v").rows() == rows);
  }
  SECTION("by a query") {
    CHECK(db.query("select n from v").to_array() == rows);
  }
  SECTION("by an asynchronous query") {
    CHECK(db.query_async("$.v[*]").get().to_array() == rows);
  }
  SECTION("as a collection") {
    CHECK(db.collection("v").all().to_array() == rows);
  }
  SECTION("by a watcher of its rows") {
    CHECK(*latest(db.watch({{.from = "v", .kind = live_kind::view}})).rows == rows);
  }
  SECTION("by a watcher of a query") {
    CHECK(*latest(db.watch({{.query = "select n from v"}})).rows == rows);
  }
}

TEST_CASE_METHOD(shared_file, "a store builds and keeps a view whose own store has closed") {
  const auto db = open();
  open({.views = {{"v", {counting}}}}).close();
  db.collection("orders").insert(order("c"));
  CHECK(db.query("select n from v").to_array() == R"([{"n": 3}])"_json);
}

TEST_CASE_METHOD(shared_file, "an outbox sends a view that another store has just added") {
  const auto db = open();
  open({.views = {{"v", {counting}}}, .consumers = {{"relay", {.from = {"v"}}}}}).catch_up();
  outbox out{db, "relay", "shop"};
  out.resume(std::nullopt);
  CHECK_THAT(out.next(1 << 20, 0ms).value(), Catch::Contains(R"({"n":2})"));
}

TEST_CASE_METHOD(shared_file, "a view that another store changes is read with its new shape") {
  define(counting);
  options settings;
  if (GENERATE(false, true)) settings.views["v"] = {counting};
  const auto db = open(settings);
  const auto handle = db.view("v");
  const auto table = db.collection("v");
  CHECK(db.query("select * from v").to_array() == R"([{"n": 2}])"_json);
  define(summing);

  const auto rows = R"([{"revenue": 12}])"_json;
  SECTION("by an earlier handle") {
    CHECK(handle.rows() == rows);
  }
  SECTION("by an earlier handle on its collection") {
    CHECK(table.all().to_array() == rows);
  }
  SECTION("by a query that was planned before") {
    CHECK(db.query("select * from v").to_array() == rows);
  }
  SECTION("by a query for a new column") {
    CHECK(db.query("select revenue from v").to_array() == rows);
  }
  SECTION("so that a query for an old column is refused") {
    CHECK(CODE_OF(db.query("select n from v")) == "MR0004");
  }
}

TEST_CASE_METHOD(shared_file, "watchers follow a view that another store changes") {
  define(counting);
  const auto db = open();
  const auto of_rows = db.watch({{.from = "v", .kind = live_kind::view}});
  const auto of_all = db.watch({{.query = "select * from v"}});
  const auto of_column = db.watch({{.query = "select n from v"}});
  for (const auto* one : {&of_rows, &of_all, &of_column})
    CHECK(*latest(*one).rows == R"([{"n": 2}])"_json);

  define(summing);
  for (const auto* one : {&of_rows, &of_all})
    CHECK(*latest(*one).rows == R"([{"revenue": 12}])"_json);
  CHECK(latest(of_column).failure.value().id() == "MR0004");

  define("select max(total) as n from orders");
  auto rows = *latest(of_column).rows;
  CHECK(rows == R"([{"n": 7}])"_json);
  db.collection("orders").insert(order("c", 9));
  latest(of_column).apply_to(rows);
  CHECK(rows == R"([{"n": 9}])"_json);
}

TEST_CASE_METHOD(shared_file, "a view that another store drops is unknown at once") {
  define(counting);
  const auto db = open();
  const auto handle = db.view("v");
  const auto source = db.watch({{.query = "select n from v"}});
  CHECK(latest(source).rows);
  open().drop_view("v");
  CHECK(CODE_OF(db.query("select n from v")) == "JD2004");
  CHECK(CODE_OF(handle.rows()) == "JD2004");
  CHECK(latest(source).failure.value().id() == "JD2004");
}
