#include <atomic>
#include <set>
#include <thread>

#include "tests/support/blog.hpp"

namespace millrace::test {
namespace {

using Catch::Contains;
namespace fs = std::filesystem;

struct busy_shop {
  busy_shop() {
    for (int total = 0; total < 10; ++total) {
      orders.insert(order(std::to_string(total), total));
      db.collection("notes").insert(total);
    }
  }

  json::value sum() const { return db.view("sum").rows().at(0).at("total"); }

  temp_dir folder;
  options settings{.path = folder / "shop.db",
                   .durability = durability::normal,
                   .views = {{"sum", {.query = "select sum(total) as total from orders"}},
                             {"twice", {.query = "select 2 * total as total from \"sum\""}}}};
  store db = store::open(shop_model(), settings);
  collection orders = db.collection("orders");
};

TEST_CASE_METHOD(busy_shop, "documents are removed by a condition or a SELECT") {
  const auto above = R"({"$gt": ["$it.total", "$least"]})"_json;
  CHECK(orders.remove_where(above, {.externals = {{"least", 5}}, .dry_run = true}).matched == 4);
  CHECK(sum() == 45);
  CHECK(orders.remove_where(above, {.externals = {{"least", 5}}, .limit = 3}).changed == 3);
  CHECK(orders.remove_where("select id from orders where total < 3").changed == 3);
  CHECK(sum() == 3 + 4 + 5 + 9);
  CHECK(db.collection("notes").remove_where(R"({"$lt": ["$it", 8]})"_json).changed == 8);
  CHECK(db.collection("notes").all().to_array() == json::array{8, 9});

  CHECK(CODE_OF(orders.remove_where("select total from orders")) == "JD2002");
  CHECK(CODE_OF(db.collection("notes").remove_where("select * from notes")) == "MR2003");
  CHECK(CODE_OF(db.collection("sum").remove_where(true)) == "MR2003");
}

TEST_CASE_METHOD(busy_shop, "an update by query changes each document once, or none at all") {
  const auto raise =
      R"({"total": {"$add": ["$it.total", 10]}, "was": "$it.total"})"_json.as_object();
  CHECK(orders.update_where(R"({"$gt": ["$it.total", 7]})"_json, raise).changed == 2);
  CHECK(orders.get("9") == R"({"id": "9", "total": 19, "was": 9})"_json);
  orders.update_where("select a.id from orders a, orders b where a.total = 19", raise);
  CHECK(sum() == 75);
  const auto removal = orders.update_where(true, {{"was", "$it['nothing']"}});
  CHECK(removal.matched == 10);
  CHECK(removal.changed == 2);

  CHECK(CODE_OF(orders.update_where(
            true, R"({"total": {"$sub": [5, "$it.total"]}})"_json.as_object())) == "JD2003");
  CHECK(CODE_OF(orders.update_where(true, {{"id", "x"}})) == "JD2002");
  CHECK(sum() == 75);
}

TEST_CASE_METHOD(busy_shop, "a write by query stays within the profile") {
  settings.profile = profile{.predicates = {{"orders", R"({"$lt": ["$it.total", 2]})"_json}}};
  const auto tenant = store::open(shop_model(), settings);
  CHECK(tenant.collection("orders").remove_where(true).matched == 2);
  CHECK(sum() == 44);
  CHECK(CODE_OF(tenant.backup(folder / "copy.db")) == "JD0011");
  CHECK(CODE_OF(tenant.status()) == "JD0011");
}

TEST_CASE("a write by query cascades, and raises versions") {
  const auto db = open_blog();
  CHECK(db.collection("Card").update_where(true, {{"holder", "Ada"}}).changed == 1);
  CHECK(db.collection("Card").get(7)->at("version") == 1);
  CHECK(db.collection("User").remove_where(R"({"$gt": ["$it.age", 60]})"_json).changed == 1);
  CHECK_FALSE(db.collection("Post").get(4));
}

TEST_CASE_METHOD(busy_shop, "a backup of a store that is being written restores whole") {
  std::atomic<int> written = 0;
  std::jthread writer{[&](const std::stop_token& stop) {
    for (; !stop.stop_requested(); ++written, written.notify_one())
      db.apply(
          {op::insert{"orders", order("w" + std::to_string(written), 1)}, op::insert{"notes", 0}});
  }};
  std::set identities{db.identity()};
  for (int round = 0; round < 5; ++round) {
    written.wait(written);
    const auto acknowledged = 10 + static_cast<std::size_t>(written);
    const auto copy = folder / ("copy" + std::to_string(round));
    db.backup(copy);
    auto restored = settings;
    restored.path = copy.string() + ".db";
    restore(copy, restored.path);

    const auto again = store::open(shop_model(), restored);
    const auto count = again.collection("orders").all().to_array().size();
    CHECK(count >= acknowledged);
    CHECK(count == again.collection("notes").all().to_array().size());
    again.collection("orders").remove("9");
    CHECK(again.view("sum").rows().at(0).at("total") == 36 + count - 10);
    CHECK_THAT(again.check().problems, Catch::Equals(lines{}));
    CHECK(identities.insert(again.identity()).second);
    CHECK(identities.insert(store::open(shop_model(), {.path = copy, .read_only = true}).identity())
              .second);
  }
  CHECK(store::open(shop_model(), settings).identity() == db.identity());
}

TEST_CASE_METHOD(busy_shop,
                 "a backup or a restore replaces nothing, and leaves nothing half made") {
  const temp_dir vault;
  fs::permissions(settings.path, fs::perms::owner_read | fs::perms::owner_write);
  db.backup(vault / "copy");
  CHECK(fs::status(vault / "copy").permissions() == fs::status(settings.path).permissions());
  CHECK(CODE_OF(db.backup(vault / "copy")) == "MR2004");
  CHECK(CODE_OF(db.backup(vault / "no/folder")) == "MR2004");
  CHECK(CODE_OF(restore(vault / "copy", settings.path)) == "MR2004");
  write_file(folder / "gone.db-wal", "left over");
  CHECK(CODE_OF(restore(vault / "copy", folder / "gone.db")) == "MR2004");

  const auto whole = read_file(vault / "copy");
  for (const auto& bytes :
       {whole.substr(0, whole.size() / 2), std::string{"text"}, std::string{}}) {
    write_file(folder / "damaged", bytes);
    CHECK(CODE_OF(restore(folder / "damaged", vault / "new.db")) == "MR2004");
  }
  CHECK(CODE_OF(restore(folder / "missing", vault / "new.db")) == "MR2004");
  CHECK(std::distance(fs::directory_iterator{vault.path()}, {}) == 1);
}

TEST_CASE("a store in memory is backed up too") {
  const temp_dir folder;
  open_blog().backup(folder / "copy");
  CHECK(store::open(blog_model(), {.path = folder / "copy"}).collection("User").get("ada"));
}

TEST_CASE_METHOD(busy_shop, "a dropped view leaves nothing, here or in another store") {
  const auto other = store::open(shop_model(), {.path = settings.path});
  CHECK_THAT(error_of([&] { other.drop_view("sum"); }).what(),
             Contains("MR2003") && Contains("twice"));
  CHECK(CODE_OF(other.drop_view("orders")) == "JD2004");
  other.drop_view("twice");
  orders.insert(order("x", 5));
  CHECK(sum() == 50);
  other.drop_view("sum");
  orders.insert(order("y", 5));
  CHECK(db.views().empty());
  CHECK(CODE_OF(other.view("sum")) == "JD2004");
  auto file = back_door(settings.path);
  for (const std::string table : {"_millrace_view_rows", "_millrace_checkpoints"})
    CHECK(file.scalar("SELECT count(*) FROM " + table) == 0);
  CHECK(store::open(shop_model(), settings).view("twice").rows() == R"([{"total": 110}])"_json);
}

TEST_CASE_METHOD(busy_shop, "status gives sizes, lags and queues, and names what needs attention") {
  db.catch_up();
  const json::value calm = db.status();
  CHECK(calm.at("attention") == json::array{});
  CHECK(calm.at_pointer("/tables/1/name") == "orders");
  CHECK(calm.at_pointer("/tables/1/rows") == 10);
  CHECK(calm.at_pointer("/log/position") == db.position());
  CHECK(calm.at_pointer("/views/0/lag") == 0);

  settings.consumers["audit"] = {};
  settings.retention.age = {};
  const auto neglected = store::open(shop_model(), settings);
  neglected.jobs().enqueue("mail", 1);
  neglected.jobs().fail(neglected.jobs().claim({{"mail"}}).at(0).lease, {"no", false});
  const json::value report = neglected.status();
  CHECK(report.at_pointer("/consumers/0/state") == "abandoned");
  CHECK(report.at_pointer("/jobs/0/dead") == 1);
  CHECK_THAT(to_json(report.at("attention")), Contains("audit") && Contains("dead jobs"));
}

}  // namespace
}  // namespace millrace::test
