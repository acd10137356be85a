#include <random>

#include "millrace/dynamodb.hpp"
#include "millrace/simulation.hpp"
#include "tests/support/blog.hpp"

namespace millrace::test {
namespace {

using Catch::Contains;
using namespace std::chrono_literals;

constexpr auto totals =
    "select tenant, count(*) as n, sum(units) as units, min(units) as least, max(units) as most, "
    "count(distinct units) as kinds from events group by tenant order by tenant";

json::value event_model() {
  return R"({"$model": "0.1", "collections": {"events": {"key": "/id", "schema": {"type": "object",
    "properties": {"id": {"type": "string"}, "tenant": {"type": "string"}, "units": {},
                   "time": {"type": "string"}, "epoch": {"type": "integer"}}}}}})"_json;
}

struct meter {
  store open() const { return sim.open(model, settings); }

  json::value event(int id, const json::value& units, std::chrono::milliseconds age = 0ms) const {
    return {{"id", std::to_string(id)},
            {"tenant", std::to_string(id % 3)},
            {"units", units},
            {"time", to_text(sim.now() - age)}};
  }

  // Leaves two events that have expired, and two that have not.
  store with_history() const {
    auto db = open();
    db.collection("events").insert(event(0, 5));
    db.collection("events").insert(event(3, 9));
    db.catch_up();
    sim.jump_clock(11h);
    db.collection("events").insert(event(6, 7));
    db.collection("events").insert(event(1, 1));
    db.expire();
    REQUIRE(db.collection("events").all().to_array().size() == 2);
    return db;
  }

  temp_dir folder;
  simulation sim{1};
  json::value model = event_model();
  options settings{.path = folder / "meter.db",
                   .durability = durability::normal,
                   .views = {{"kept", {.query = totals, .on_expiry = on_expiry::keep}},
                             {"window", {.query = totals, .on_expiry = on_expiry::retract}}},
                   .retain = {{"events", {"$.time", "PT10H"}}}};
};

TEST_CASE_METHOD(meter, "the key of an expired document is not allocated again") {
  auto& events = model.at_pointer("/collections/events").as_object();
  events["key"] = nullptr;
  events["identity"] = "integer";
  const auto db = with_history();
  sim.jump_clock(11h);
  db.expire();
  REQUIRE(db.collection("events").all().to_array().empty());
  CHECK(db.collection("events").insert(event(9, 1)) == 5);
}

TEST_CASE_METHOD(meter, "a view keeps or retracts what expires, through any writes") {
  settings.starts_expiry = false;  // Or a document could expire between its read and its removal.
  const auto db = open();
  const auto forever = sim.open(model);
  const auto events = db.collection("events");
  std::mt19937 random{GENERATE(1U, 2U, 3U)};
  std::uint64_t expired = 0;
  for (int step = 0; step < 400; ++step) {
    const auto id = std::max(0, step - static_cast<int>(random() % 6));
    const auto key = std::to_string(id);
    const bool is_stored = events.get(json::value(key)).has_value();
    if (id != step && !is_stored) continue;
    const auto write =
        is_stored && random() % 2 == 0
            ? operation{op::remove{"events", json::value(key)}}
            : operation{op::put{"events", event(id, random() % 40, random() % 9 * 1h)}};
    db.apply({write});
    forever.apply({write});
    sim.jump_clock(random() % 60 * 1min);
    if (random() % 4 != 0) continue;
    db.expire();
    REQUIRE(json_equal(db.view("kept").rows(), forever.query(totals).to_array()));
    REQUIRE(json_equal(db.view("window").rows(), db.query(totals).to_array()));
    expired += std::ranges::count(db.changes().changes, true, &change::expired);
  }
  CHECK(expired > 0);
  CHECK(events.all().to_array().size() < 40);
  CHECK_THAT(db.check().problems, Catch::Equals(lines{}));
}

TEST_CASE_METHOD(meter, "a kept maximum holds no state for each expired value") {
  settings.views = {
      {"peak", {.query = "select max(units) as most from events", .on_expiry = on_expiry::keep}}};
  const auto db = open();
  for (int id = 0; id < 100; ++id) db.collection("events").insert(event(id, id));
  db.catch_up();
  sim.jump_clock(11h);
  db.expire();
  CHECK(db.view("peak").rows() == R"([{"most": 99}])"_json);
  CHECK(back_door(settings.path).scalar("SELECT count(*) FROM _millrace_view_terms") == 4);
}

TEST_CASE_METHOD(meter, "expiry runs by itself, in small commits, and marks its removals") {
  settings.path.clear();
  const auto db = open();
  db.transaction([&] {
    for (int id = 0; id < 500; ++id) db.collection("events").insert(event(id, 1));
  });
  db.collection("events").remove("7");
  CHECK_FALSE(to_event(all_changes(db).back()).contains("expired"));
  const auto before = db.position();
  sim.advance(9h);
  CHECK(events_after(db, before).empty());
  sim.advance(62min);
  const auto removals = db.changes({.after = before}).changes;
  REQUIRE(std::ranges::count(removals, true, &change::expired) == 499);
  CHECK(std::ranges::count(removals, true, &change::ends_transaction) > 5);
  CHECK(to_event(removals[0]).at("expired") == true);
  CHECK(dynamodb::to_record(to_record(removals[0])).at("userIdentity").at("type") == "Service");
}

TEST_CASE_METHOD(meter, "a write behind the horizon is refused where a view keeps") {
  const auto first = event(0, 5);
  auto db = with_history();
  const auto events = db.collection("events");
  CHECK(CODE_OF(events.insert_if_absent(first)) == "MR2015");
  CHECK(CODE_OF(events.put(event(9, 1, 10h + 1s))) == "MR2015");
  CHECK(CODE_OF(events.update_where(true, {{"time", first.at("time")}})) == "MR2015");
  CHECK(events.insert_if_absent(event(9, 1, 9h)));
  CHECK(db.view("kept").rows().at(0).at("n") == 4);

  SECTION("even if the clock is set back") {
    sim.jump_clock(-11h);
    CHECK(CODE_OF(events.insert(first)) == "MR2015");
  }
  SECTION("even by a store that declares nothing") {
    CHECK(CODE_OF(sim.open(model, {.path = settings.path}).collection("events").insert(first)) ==
          "MR2015");
  }
  SECTION("but not once none does") {
    db.drop_view("kept", data_loss::allow);
    CHECK(events.insert_if_absent(first));
  }
}

TEST_CASE_METHOD(meter, "expired history is destroyed only with the flag") {
  auto db = with_history();
  const auto rows = db.view("kept").rows();
  CHECK(CODE_OF(db.drop_view("kept")) == "MR0006");
  db.close();

  SECTION("a change to members that the view does not read spares it") {
    model.at_pointer("/collections/events/schema/properties").as_object()["note"] = json::object{};
    model.at_pointer("/collections/events").as_object()["indexes"] =
        R"([{"name": "t", "path": "$.tenant"}])"_json;
    migrate(model, settings);
    CHECK(open().view("kept").rows() == rows);
    CHECK_THAT(open().check().problems, Catch::Equals(lines{}));
  }
  SECTION("a new query does not") {
    settings.views["kept"].query = "select count(*) as n from events";
    CHECK(CODE_OF(open()) == "MR0006");
    CHECK(CODE_OF(migrate(model, settings)) == "MR0006");
    migrate(model, settings, {.data_loss = data_loss::allow});
    CHECK(open().view("kept").rows() == R"([{"n": 2}])"_json);
  }
}

TEST_CASE_METHOD(meter, "check verifies what is left of a kept view") {
  const auto db = with_history();
  CHECK_THAT(db.check().problems, Catch::Equals(lines{}));
  const auto* damage =
      GENERATE("UPDATE events SET doc = jsonb_set(doc, '$.units', 2) WHERE key = '1'",
               "UPDATE events SET doc = jsonb_set(doc, '$.tenant', '1')",
               "UPDATE kept SET doc = jsonb_set(doc, '$.units', 2)");
  back_door(settings.path).execute(damage);
  CHECK_THAT(db.check().problems.at(0), Contains("view kept"));
}

TEST_CASE_METHOD(meter, "a new view reads old documents before they expire") {
  sim.open(model, {.path = settings.path}).apply([&] {
    std::vector<operation> writes;
    writes.reserve(6000);
    for (int id = 0; id < 6000; ++id) writes.emplace_back(op::insert{"events", event(id, 1, 20h)});
    return writes;
  }());
  const auto db = open();
  db.expire();
  db.catch_up();
  db.expire();
  CHECK(db.collection("events").all().to_array().empty());
  CHECK(db.view("kept").rows().at(0).at("n") == 2000);
}

TEST_CASE_METHOD(meter, "a document stops failing a kept view once it expires") {
  const auto db = open();
  db.collection("events").insert(event(0, 4));
  db.collection("events").insert(event(3, "many"));
  CHECK(CODE_OF(db.view("kept").rows()) == "JQ2001");
  CHECK_THAT(to_json(db.status().at("attention")), Contains("kept") && Contains("JQ2001"));
  sim.jump_clock(11h);
  db.expire();
  CHECK(db.view("kept").rows().at(0).at("units") == 4);
}

TEST_CASE_METHOD(meter, "times compare as instants, and what is no time stays") {
  settings.views.clear();
  settings.retain["events"].period = "P1M";
  settings.starts_expiry = false;
  const auto db = open();
  sim.jump_clock(parse_time("2030-03-01T12:00:00Z") - sim.now());
  for (const auto* time : {"2030-02-01T13:00:00+02:00", "2030-02-01t11:59:59.5z", "2030-02-01",
                           "2030-02-01T11:00:00-02:00", "now", "12"})
    db.collection("events").insert({{"id", time}, {"time", time}});
  CHECK(db.status().at("retain") ==
        R"([{"name": "events", "for": "P1M", "due": 3, "undated": 2}])"_json);
  CHECK(db.status().at("attention").as_array().size() == 2);
  CHECK(db.expire() == 3);
  CHECK(db.collection("events").get("2030-02-01T11:00:00-02:00"));
  CHECK_THAT(db.check().problems, Catch::Equals(lines{}));

  db.drop_retention("events");
  sim.jump_clock(2400h);
  CHECK(db.expire() == 0);
  CHECK(CODE_OF(db.drop_retention("events")) == "JD2004");
}

TEST_CASE_METHOD(meter, "an entity's time may be a number in a column") {
  model = blog_model();
  settings = {.retain = {{"Seat", {"$.price", "PT1H", "seconds"}}}, .starts_expiry = false};
  const auto db = open();
  const auto now = duration_cast<std::chrono::seconds>(sim.now().time_since_epoch()).count();
  for (const int age : {3500, 3700})
    db.collection("Seat").insert({{"row", "a"}, {"number", age}, {"price", now - age}});
  CHECK(db.expire() == 1);
  CHECK(db.collection("Seat").all().next()->at("number") == 3500);
  settings.retain = {{"User", {"$.joined", "P1D"}}};
  CHECK_THAT(error_of([&] { open(); }).what(), Contains("refers to it"));
}

TEST_CASE_METHOD(meter, "a rule or a view that does not fit is refused, with its place") {
  const auto place_of = [&](const auto& change) {
    auto changed = settings;
    change(changed);
    const auto refusal = error_of([&] { sim.open(model, changed); });
    CHECK(refusal.id() == "MR0001");
    return refusal.details().doc_path.value_or("");
  };
  CHECK(place_of([](options& o) { o.views["kept"].on_expiry.reset(); }) == "/views/kept");
  CHECK(place_of([](options& o) { o.views["kept"].query = "select id from events"; }) ==
        "/views/kept/onExpiry");
  CHECK(place_of([](options& o) { o.retain["event"] = o.retain["events"]; }) == "/retain/event");
  CHECK(place_of([](options& o) { o.retain["events"].path = "$.tiem"; }) == "/retain/events/path");
  CHECK(place_of([](options& o) { o.retain["events"].path = "$.epoch"; }) == "/retain/events/unit");
  for (const auto* period : {"30 days", "P0D", "-P1D"})
    CHECK(place_of([&](options& o) { o.retain["events"].period = period; }) ==
          "/retain/events/for");
}

}  // namespace
}  // namespace millrace::test
