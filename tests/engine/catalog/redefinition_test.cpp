#include "tests/support/shop.hpp"

namespace millrace::test {
namespace {

using namespace std::chrono_literals;

struct release {
  store open() const { return store::open(model, settings); }

  json::value model = shop_model();
  options settings;
};

struct two_releases {
  two_releases() {
    old.model.at_pointer("/collections").as_object()["events"] =
        R"({"key": "/id", "schema": {}})"_json;
    old.settings = {.path = folder / "shop.db",
                    .durability = durability::normal,
                    .views = {{"sum", {.query = "select sum(total) as total from orders"}}},
                    .consumers = {{"mailer", {.from = {"orders"}}}},
                    .jobs = {{"mail", {.on = job_trigger{.from = {"orders"}}}}},
                    .retain = {{"events", {"$.at", "P30D"}}}};
    old.open().collection("orders").insert(order("a", 5));
    current = old;
  }

  json::array definitions() const {
    auto db = back_door(old.settings.path);
    return {db.scalar("SELECT group_concat(kind || name || body || settings) "
                      "FROM _millrace_definitions"),
            db.scalar("SELECT max_attempts FROM _millrace_job_kinds")};
  }

  temp_dir folder;
  release old;
  release current;
};

TEST_CASE_METHOD(two_releases, "a replaced definition comes back only through a migration") {
  auto& next = current.settings;
  SECTION("a view") {
    next.views["sum"].query = "select count(*) as orders from orders";
  }
  SECTION("a view's throttle") {
    next.views["sum"].throttle = 5s;
  }
  SECTION("a consumer") {
    next.consumers["mailer"].events = {"INSERT"};
  }
  SECTION("a consumer's settings") {
    next.consumers["mailer"].batch_size = 7;
  }
  SECTION("a kind of job") {
    next.jobs["mail"].rules.max_attempts = 9;
  }
  SECTION("a trigger") {
    next.jobs["mail"].on->events = {"REMOVE"};
  }
  SECTION("a retention rule") {
    next.retain["events"].period = "P90D";
  }
  SECTION("a schema") {
    current.model.at_pointer("/collections/orders/schema/properties/total").as_object()["maximum"] =
        100;
  }
  const auto first = definitions();
  const auto running = current.open();
  const auto second = definitions();
  REQUIRE(second != first);

  old.open().collection("notes").insert(1);
  CHECK(definitions() == second);
  running.collection("orders").insert(order("b", 1));
  CHECK(running.view("sum").rows().size() == 1);

  migrate(old.model, old.settings, {.dry_run = true});
  CHECK(definitions() == second);
  CHECK_FALSE(migrate(old.model, old.settings).empty());
  CHECK(definitions() == first);
  CHECK(old.open().view("sum").rows().at(0).at("total") == 6);
}

TEST_CASE_METHOD(two_releases, "an old release is refused only what rests on its definitions") {
  current.settings.views["sum"].query = "select count(*) as orders from orders";
  current.settings.consumers["mailer"].events = {"INSERT"};
  current.model.at_pointer("/collections/orders/schema/properties/total").as_object()["maximum"] =
      100;
  current.open();

  const auto db = old.open();
  CHECK(CODE_OF(db.view("sum").rows()) == "MR2010");
  CHECK(CODE_OF(db.consumer("mailer").start([](record_batch&) {})) == "MR2010");
  CHECK(CODE_OF(db.collection("orders").insert(order("b", 500))) == "MR2010");
  CHECK(db.query("select total from orders").to_array() == R"([{"total": 5}])"_json);
}

TEST_CASE_METHOD(two_releases, "an old release does not bring back a trigger that its kind lost") {
  old.open().jobs().drop_trigger("mail");
  current.settings.jobs["mail"].on.reset();
  current.open();
  CHECK(CODE_OF(old.open().consumer("job.mail")) == "JD2004");
}

TEST_CASE_METHOD(two_releases, "opening with a kind that lacks only its schedule stops that") {
  current.settings.jobs["mail"].schedule = job_schedule{.every = 1h};
  for (int round = 0; round < 2; ++round) {
    CHECK(current.open().jobs().kinds().at(0).next_tick.has_value());
    CHECK_FALSE(old.open().jobs().kinds().at(0).next_tick.has_value());
  }
}

TEST_CASE_METHOD(two_releases, "dropping a name forgets its earlier definitions") {
  current.settings.views["sum"].query = "select count(*) as orders from orders";
  current.open().drop_view("sum");
  CHECK(old.open().view("sum").rows().at(0).at("total") == 5);
}

}  // namespace
}  // namespace millrace::test
