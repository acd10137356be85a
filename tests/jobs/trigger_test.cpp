#include "tests/jobs/fixture.hpp"

using namespace millrace;
using namespace millrace::test;

namespace {

options triggering(const job_trigger& on, const std::filesystem::path& file = {}) {
  return {.path = file, .durability = durability::normal, .jobs = {{"mail", {.on = on}}}};
}

json::array images(const store& db, std::string_view pointer) {
  db.jobs().drain({});
  json::array all;
  for (const auto& job : db.jobs().list()) all.push_back(job.payload.at_pointer(pointer));
  return all;
}

}  // namespace

TEST_CASE("a trigger enqueues for each matching change, or when its condition becomes true") {
  const bool enters = GENERATE(false, true);
  const post_office at{
      {}, triggering({{"orders"}, {}, R"({"$not": {"$lt": ["$it.total", 10]}})"_json, enters})};
  const auto orders = at.db.collection("orders");
  for (const int total : {20, 5, 30, 40}) orders.put(order("a", total));
  orders.remove("a");
  CHECK(images(at.db, "/sequenceNumber").size() == (enters ? 2 : 4));
  CHECK(at.queue.get(2).payload.at_pointer("/newImage/total") == 30);
}

TEST_CASE("a trigger lives in the file, misses nothing while unattended, and can be dropped") {
  const temp_dir folder;
  const options plain{.path = folder / "a.db", .durability = durability::normal, .capture = true};
  const post_office at{{}, plain};
  const auto orders = at.db.collection("orders");
  orders.put(order("before"));
  at.open({}, triggering({{"orders"}, {"INSERT"}}, plain.path)).close();
  orders.put(order("after"));
  orders.put(order("after", 1));
  CHECK(images(at.db, "/keys/pk") == json::array{"after"});

  at.queue.drop_trigger("mail");
  orders.put(order("dropped"));
  CHECK(images(at.db, "/keys/pk") == json::array{"after"});
  CHECK(CODE_OF(at.queue.drop_trigger("mail")) == "MR2021");
}

TEST_CASE("a trigger ends when its kind is declared without it") {
  const temp_dir folder;
  const post_office at{{}, triggering({{"orders"}}, folder / "a.db")};
  at.db.collection("orders").put(order("before"));
  CHECK(images(at.db, "/keys/pk") == json::array{"before"});
  at.open({}, {.path = folder / "a.db"}).close();
  at.db.collection("orders").put(order("after"));
  CHECK(images(at.db, "/keys/pk") == json::array{"before"});
  CHECK(at.db.consumers().empty());
}

TEST_CASE("a view triggers when a total passes a mark, but not by its backfill") {
  const temp_dir folder;
  auto settings =
      triggering({{"spent"}, {}, R"({"$gt": ["$it.total", 10000]})"_json, true}, folder / "a.db");
  settings.views["spent"] = {"select id, sum(total) as total from orders group by id"};
  simulation{1}
      .open(shop_model(), {.path = settings.path})
      .collection("orders")
      .put(order("old", 20'000));
  const post_office at{{}, settings};
  at.db.catch_up();
  for (const auto* id : {"old", "new"})
    for (const int total : {15'000, 16'000}) {
      at.db.collection("orders").put(order(id, total));
      at.db.catch_up();
    }
  CHECK(images(at.db, "/newImage") == R"([{"id": "new", "total": 15000}])"_json);
}

TEST_CASE("a trigger's mistakes are reported at its own place") {
  const auto place = [](const job_trigger& on) {
    return error_of([&] { post_office{{}, triggering(on)}; }).details().doc_path.value();
  };
  CHECK(place({}) == "/jobs/mail/on");
  CHECK(place({{"ordres"}}) == "/jobs/mail/on/from");
  CHECK(place({{"orders"}, {"UPDATE"}}) == "/jobs/mail/on/events");
  CHECK(place({{"orders"}, {}, R"({"$nope": 1})"_json}).starts_with("/jobs/mail/on/where"));
}
