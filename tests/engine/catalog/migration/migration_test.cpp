#include <csignal>

#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/blog.hpp"

namespace millrace::test {
namespace {

using Catch::Contains;

json::value with(json::value document, std::string_view path, const json::value& value) {
  const auto last = path.rfind('/');
  document.at_pointer(path.substr(0, last)).as_object()[path.substr(last + 1)] = value;
  return document;
}

json::value without(json::value document, std::string_view path) {
  const auto last = path.rfind('/');
  document.at_pointer(path.substr(0, last)).as_object().erase(path.substr(last + 1));
  return document;
}

json::value renamed(const json::value& model, const std::string& from, const std::string& to) {
  auto text = to_json(model);
  for (auto at = text.find(from); at != std::string::npos; at = text.find(from, at + to.size()))
    text.replace(at, from.size(), to);
  return parse_json(text);
}

json::value all_of(const store& db, std::string_view name) {
  return db.collection(name).all().to_array();
}

lines actions(const std::vector<migration_step>& steps) {
  lines all;
  all.reserve(steps.size());
  for (const auto& step : steps) all.push_back(step.action + " " + step.name);
  return all;
}

lines schema_of(const std::filesystem::path& file) {
  auto db = back_door(file);
  lines all;
  for (auto row = db.query("SELECT name || ' ' || ifnull(sql, '') FROM sqlite_schema ORDER BY 1");
       row.step();)
    all.emplace_back(row.bytes(0));
  return all;
}

constexpr migration_options allow_loss{.data_loss = data_loss::allow};

// Its orders are c, a and d, with a gap in their rowids.
struct old_shop {
  old_shop() {
    const auto db = open(shop_model());
    for (const auto* id : {"c", "b", "a", "d"})
      db.collection("orders").insert(order(id, *id - 'a'));
    db.collection("orders").remove("b");
    db.collection("notes").insert("first");
    db.catch_up();
    before = db.position();
  }

  store open(const json::value& model) const { return store::open(model, settings); }
  void declare(const json::value& steps) {
    settings.migrations.push_back({std::to_string(settings.migrations.size()), steps.as_array()});
  }

  void require_fresh_build(const json::value& model) const {
    auto fresh = settings;
    fresh.path = folder / "fresh.db";
    store::open(model, fresh).close();
    CHECK(schema_of(settings.path) == schema_of(fresh.path));
    CHECK_THAT(open(model).check().problems, Catch::Equals(lines{}));
  }

  void require_untouched() const {
    const auto db = store::open(shop_model(), {.path = settings.path});
    CHECK(all_of(db, "orders") == json::array{order("c", 2), order("a", 0), order("d", 3)});
    CHECK(db.position() == before);
    CHECK_THAT(db.check().problems, Catch::Equals(lines{}));
  }

  temp_dir folder;
  options settings{.path = folder / "shop.db",
                   .capture = true,
                   .views = {{"sum", {.query = "select sum(total) as total from orders"}},
                             {"copy", {.query = "$.orders[*]"}}}};
  log_position before = 0;
};

json::value indexed_shop() {
  return with(shop_model(), "/collections/orders/indexes",
              R"([{"name": "by_day", "path": "$.day"}])"_json);
}

TEST_CASE_METHOD(old_shop, "keys that a migration removes are not allocated again") {
  declare(
      R"([{"in": "notes", "transform": {"$seq": []}}, {"rename": "notes", "to": "memos"}])"_json);
  const auto model = renamed(shop_model(), "notes", "memos");
  migrate(model, settings, allow_loss);
  CHECK(open(model).collection("memos").insert("second") == 2);
}

TEST_CASE("a store that was open through a migration reads no entity by its old columns") {
  const temp_dir dir;
  const auto db = open_blog({.path = dir / "db"});
  migrate(
      with(blog_model(), "/entities/User/schema/properties/motto", R"({"type": "string"})"_json),
      {.path = dir / "db"});
  CHECK(CODE_OF(db.collection("User").get("ada")) == "MR2010");
  CHECK(CODE_OF(db.entity("User").load()) == "MR2010");
}

TEST_CASE_METHOD(old_shop, "a slip in a new schema is refused, and a name of one's own is not") {
  const auto* path = "/collections/orders/schema/properties/total";
  const auto slip = with(shop_model(), path,
                         GENERATE(R"({"type": "number", "minimun": 0})"_json,
                                  R"({"type": "number", "anyOf": [{"requried": ["a"]}]})"_json,
                                  R"({"type": "number", "maxlength": 3})"_json,
                                  R"({"type": "number", "format": "datetime"})"_json));
  CHECK_THAT(error_of([&] { open(slip); }).what(), Contains("JD0005") && Contains(path));
  CHECK(CODE_OF(migrate(slip, settings)) == "JD0005");
  require_untouched();
  CHECK_NOTHROW(open(with(shop_model(), path, R"({"type": "number", "example": {"requried": 1},
      "x-minimun": 0, "format": "money", "properties": {"typ": {}}})"_json)));
}

TEST_CASE_METHOD(old_shop, "a step's condition may be SQL, and must test something") {
  declare(R"([{"in": "orders", "where": {"id": "a"}, "set": {"total": 9}}])"_json);
  CHECK_THAT(error_of([&] { migrate(shop_model(), settings); }).what(), Contains("tests nothing"));
  settings.migrations.back().steps.at(0).at("where") = "id = 'a'";
  migrate(shop_model(), settings);
  CHECK(all_of(open(shop_model()), "orders") ==
        json::array{order("c", 2), order("a", 9), order("d", 3)});
}

TEST_CASE_METHOD(old_shop, "an additive change needs no step, and equals a fresh build") {
  const auto model =
      with(indexed_shop(), "/collections/tags", R"({"key": "/id", "schema": {}})"_json);
  CHECK_THAT(error_of([&] { open(model); }).what(),
             Contains("JD0002") && Contains("millrace migrate"));

  const auto plan = migrate(model, settings, {.dry_run = true});
  CHECK(actions(plan) == lines{"rebuild orders", "create tags"});
  CHECK_THAT(plan[0].detail, Contains("adds index by_day") && Contains("omits index by_total"));
  require_untouched();

  CHECK(actions(migrate(model, settings)) == actions(plan));
  CHECK(migrate(model, settings).empty());
  require_fresh_build(model);
  const auto db = open(model);
  CHECK(all_of(db, "orders") == json::array{order("c", 2), order("a", 0), order("d", 3)});
  CHECK(events_after(db, before).empty());
  db.collection("orders").remove("a");
  CHECK(db.view("copy").rows() == json::array{order("c", 2), order("d", 3)});
}

TEST_CASE_METHOD(old_shop, "a tightened rule is checked against every document") {
  const auto* maximum = "/collections/orders/schema/properties/total/maximum";
  const auto refusal = error_of([&] { migrate(with(shop_model(), maximum, 2), settings); });
  CHECK(refusal.id() == "MR0005");
  CHECK(refusal.details().key == json::value("d"));
  require_untouched();

  const auto steps = migrate(with(shop_model(), maximum, 3), settings);
  CHECK(actions(steps) == lines{"validate orders"});
  CHECK(steps[0].documents == 3);
  CHECK(CODE_OF(open(shop_model())) == "JD0002");
}

TEST_CASE_METHOD(old_shop, "a new unique index is refused over duplicates") {
  declare(R"([{"in": "orders", "set": {"code": "same"}}])"_json);
  CHECK_THAT(error_of([&] { migrate(shop_model(), settings); }).what(),
             Contains("MR0005") && Contains("UNIQUE"));
  require_untouched();
}

TEST_CASE_METHOD(old_shop, "declared steps run once, and reach consumers and views") {
  declare(R"([{"in": "orders", "set": {"total": {"$mul": ["$it.total", 100]}}}])"_json);
  CHECK(CODE_OF(open(shop_model())) == "JD0002");
  const auto steps = migrate(shop_model(), settings);
  CHECK(actions(steps) == lines{"run 0", "rebuild orders"});
  CHECK(steps[1].changed == 2);
  CHECK(migrate(shop_model(), settings).empty());
  require_fresh_build(shop_model());

  const auto db = open(shop_model());
  CHECK(events_after(db, before) == lines{"MODIFY orders c", "MODIFY orders d"});
  CHECK(db.view("sum").rows() == R"([{"total": 500}])"_json);
  settings.migrations[0].steps.clear();
  CHECK(CODE_OF(migrate(shop_model(), settings)) == "MR0005");
}

TEST_CASE_METHOD(old_shop, "documents may trade keys") {
  declare(R"([{"in": "orders", "where": {"$ne": ["$it.id", "d"]},
               "set": {"id": {"$if": [{"$eq": ["$it.id", "a"]}, "c", "a"]}}}])"_json);
  migrate(shop_model(), settings);
  const auto db = open(shop_model());
  CHECK(events_after(db, before) ==
        lines{"REMOVE orders c", "REMOVE orders a", "INSERT orders a", "INSERT orders c"});
  CHECK(db.view("copy").rows() == json::array{order("a", 2), order("c", 0), order("d", 3)});
  CHECK_THAT(db.check().problems, Catch::Equals(lines{}));
}

TEST_CASE_METHOD(old_shop, "a collection and a member are renamed") {
  const auto model = renamed(renamed(shop_model(), "orders", "sales"), "total", "amount");
  declare(R"([{"rename": "orders", "to": "sales"},
              {"in": "sales", "rename": "total", "to": "amount"}])"_json);
  settings.views = {{"sum", {.query = "select sum(amount) as total from sales"}}};
  CHECK_THAT(error_of([&] { migrate(model, settings); }).what(),
             Contains("copy") && Contains("dropView"));

  declare(R"([{"dropView": "copy"}])"_json);
  migrate(model, settings);
  require_fresh_build(model);
  CHECK(open(model).collection("sales").get("d") == R"({"id": "d", "amount": 3})"_json);
  CHECK(open(model).view("sum").rows() == R"([{"total": 5}])"_json);
  CHECK(CODE_OF(store::open(shop_model(), {.path = settings.path})) == "JD0002");
}

TEST_CASE_METHOD(old_shop, "a rename does not strand a consumer") {
  settings.views.clear();
  settings.consumers["audit"] = {.from = {"notes"}};
  open(shop_model()).close();
  const auto model = renamed(shop_model(), "notes", "memos");
  declare(R"([{"rename": "notes", "to": "memos"}])"_json);
  settings.consumers.clear();
  CHECK(CODE_OF(migrate(model, settings, allow_loss)) == "MR0005");
  settings.consumers["audit"] = {.from = {"memos"}};
  CHECK_THAT(error_of([&] { migrate(model, settings); }).what(),
             Contains("MR0006") && Contains("audit"));

  store::open(shop_model(), {.path = settings.path}).consumer("audit").start([](auto&) {}).drain();
  migrate(model, settings);
  CHECK(open(model).collection("memos").get(1) == json::value("first"));
}

TEST_CASE_METHOD(old_shop, "whatever loses data needs the flag") {
  auto model = shop_model();
  SECTION("a collection") {
    model = without(model, "/collections/notes");
  }
  SECTION("a member") {
    declare(R"([{"in": "orders", "remove": "total"}])"_json);
  }
  SECTION("a member that a transform leaves out") {
    declare(R"([{"in": "orders", "transform": {"id": "$it.id"}}])"_json);
  }
  SECTION("a member that a rename overwrites") {
    declare(
        R"([{"in": "orders", "set": {"n": 1}}, {"in": "orders", "rename": "n", "to": "total"}])"_json);
  }
  SECTION("a document") {
    declare(R"([{"in": "orders", "transform": {"$if": [{"$gt": ["$it.total", 0]}, "$it"]}}])"_json);
  }
  CHECK(CODE_OF(migrate(model, settings)) == "MR0006");
  CHECK(std::ranges::any_of(migrate(model, settings, {.dry_run = true}),
                            &migration_step::loses_data));
  require_untouched();
  migrate(model, settings, allow_loss);
  require_fresh_build(model);
}

TEST_CASE_METHOD(old_shop, "a step that is declared wrongly is named") {
  const auto* step =
      GENERATE("7", "{}", R"({"in": "ordres", "remove": "x"})", R"({"in": "orders", "sett": {}})",
               R"({"in": "orders", "set": 1})", R"({"in": "orders", "remove": "x", "set": {}})",
               R"({"in": "orders", "rename": "x"})", R"({"rename": "orders", "to": "notes"})");
  declare(json::array(1, parse_json(step)));
  const auto refusal = error_of([&] { migrate(shop_model(), settings); });
  CHECK(refusal.id() == "MR0005");
  CHECK(refusal.details().doc_path == "/migrations/0/0");
}

TEST_CASE_METHOD(old_shop, "a store on the old model is told so, and writes nothing") {
  const auto running = open(shop_model());
  declare(R"([{"in": "orders", "set": {"total": 1}}])"_json);
  migrate(shop_model(), settings);
  CHECK(CODE_OF(running.collection("orders").insert(order("e"))) == "MR2010");
  CHECK(CODE_OF(running.collection("notes").insert("second")) == "MR2010");
  CHECK(CODE_OF(running.view("sum").rows()) == "MR2010");
  CHECK(CODE_OF(running.query("select * from orders")) == "MR2010");
  CHECK(open(shop_model()).view("sum").rows() == R"([{"total": 3}])"_json);
}

TEST_CASE_METHOD(old_shop, "a watcher on the old model ends, and is shown nothing of the new") {
  const auto running = open(shop_model());
  const auto watching =
      running.watch({GENERATE(live_query{.query = "select id, total from orders"},
                              live_query{.from = "sum", .kind = live_kind::view})});
  REQUIRE(watching.next().get().updates.at(0).rows);
  declare(R"([{"in": "orders", "set": {"total": 1}}])"_json);
  migrate(shop_model(), settings);
  CHECK(CODE_OF(watching.next().get()) == "MR2010");
}

TEST_CASE_METHOD(old_shop, "a file of a newer format is not migrated") {
  back_door(settings.path).execute("UPDATE _millrace_meta SET value = 3 WHERE name = 'format'");
  CHECK(CODE_OF(migrate(indexed_shop(), settings)) == "MR0002");
}

TEST_CASE_METHOD(old_shop, "a kill in the middle leaves the old store or the new one") {
  constexpr int count = 3000;
  settings.cache_bytes = 32 << 10;  // So that the half-made table reaches the disk.
  {
    const auto db = open(shop_model());
    db.transaction([&] {
      for (int i = 3; i < count; ++i) db.collection("orders").insert(order(std::to_string(i), i));
    });
  }
  const auto old_settings = settings;
  const auto old_orders = all_of(open(shop_model()), "orders");
  declare(R"([{"in": "orders", "set": {"day": 1}}])"_json);
  const auto kill_at = [&](int document) {
    const auto child = fork();
    if (child == 0) {
      settings.compile_schema = [&](const json::value&) -> validator {
        return [&](const json::value& next) {
          if (next.is_object() && --document == 0) (void)raise(SIGKILL);
          return json::array{};
        };
      };
      migrate(indexed_shop(), settings);
      (void)raise(SIGKILL);
    }
    int status = 0;
    waitpid(child, &status, 0);
    REQUIRE(WTERMSIG(status) == SIGKILL);
  };
  for (const int document : {1, count / 2, count}) {
    kill_at(document);
    CHECK((document == 1 || file_size(folder / "shop.db-wal") > 0));
    const auto db = store::open(shop_model(), old_settings);
    CHECK(all_of(db, "orders") == old_orders);
    CHECK_THAT(db.check().problems, Catch::Equals(lines{}));
  }
  kill_at(count + 1);
  require_fresh_build(indexed_shop());
  CHECK(open(indexed_shop()).query(R"({"$sum": "$.orders[*].day"})"_json).next() == count);
}

struct old_blog {
  old_blog() {
    const auto db = open_blog(settings);
    for (const auto& name : db.collections()) tables[name] = all_of(db, name);
    before = db.position();
  }

  temp_dir folder;
  options settings{.path = folder / "blog.db"};
  json::object tables;
  log_position before = 0;
};

TEST_CASE_METHOD(old_blog, "a rebuilt parent keeps its children, and still cascades") {
  auto model =
      with(blog_model(), "/entities/User/schema/properties/city", R"({"type": "string"})"_json);
  model = with(model, "/entities/Card/schema/properties/pin", R"({"type": "integer"})"_json);
  CHECK(actions(migrate(model, settings)) == lines{"rebuild User", "rebuild Card"});

  const auto db = store::open(model, settings);
  for (const auto& [name, rows] : tables) CHECK(json_equal(all_of(db, name), rows));
  CHECK(events_after(db, before).empty());
  db.collection("User").remove("lin");
  CHECK_THAT(
      events_after(db, before),
      Catch::UnorderedEquals(lines{"REMOVE User lin", "REMOVE Post 4", "REMOVE Post_Tag 4/sql"}));
  CHECK_THAT(db.check().problems, Catch::Equals(lines{}));
}

TEST_CASE_METHOD(old_blog, "a new member of an entity takes its default") {
  const auto model = with(blog_model(), "/entities/Post/schema/properties/lang",
                          R"({"type": "string", "x-entity": {"default": {"value": "en"}}})"_json);
  CHECK(migrate(model, settings).at(0).changed == 4);
  CHECK(store::open(model, settings).collection("Post").get(2)->at("lang") == "en");
}

TEST_CASE_METHOD(old_blog, "a renamed entity keeps its links") {
  const auto model = renamed(blog_model(), "Tag", "Label");
  settings.migrations = {{"labels", R"([{"rename": "Tag", "to": "Label"}])"_json.as_array()}};
  migrate(model, settings);
  const auto db = store::open(model, settings);
  CHECK(json_equal(all_of(db, "Label_Post"), renamed(tables.at("Post_Tag"), "Tag", "Label")));
  CHECK_THAT(db.check().problems, Catch::Equals(lines{}));
}

TEST_CASE_METHOD(old_blog, "a migration cannot orphan a row") {
  settings.migrations = {
      {"keys", R"([{"in": "User", "where": {"$eq": ["$it.id", "lin"]}, "set": {"id": "x"}}])"_json
                   .as_array()}};
  CHECK_THAT(error_of([&] { migrate(blog_model(), settings); }).what(),
             Contains("MR0005") && Contains("missing \"User\""));
}

TEST_CASE("a member that the file keeps in the JSONB moves into its column") {
  const temp_dir folder;
  const options settings{.path = folder / "a.db"};
  const auto model = R"({"$model": "0.1", "entities": {"A": {"schema": {"properties": {
    "id": {"type": "integer", "x-entity": {"key": true}}, "p": {"enum": ["a", 2]}}}}}})"_json;
  store::open(model, settings).collection("A").insert({{"id", 1}, {"p", "a"}});
  back_door(settings.path)
      .execute("UPDATE A SET doc = jsonb_set(doc, '$.p', p); ALTER TABLE A DROP COLUMN p");
  CHECK(CODE_OF(store::open(model, settings)) == "JD0002");
  migrate(model, settings);
  CHECK(all_of(store::open(model, settings), "A") == R"([{"id": 1, "p": "a"}])"_json);
}

}  // namespace
}  // namespace millrace::test
