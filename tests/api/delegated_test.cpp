#include <latch>

#include "engine/storage/sqlite/connection.hpp"
#include "tests/support/blog.hpp"

namespace millrace::test {
namespace {

json::value notes_model() {
  return R"({"$model": "0.1", "collections": {
    "notes": {"key": "/id", "schema": {"properties": {"id": {"type": "string"}, "team": {}, "at": {}}}},
    "other": {"key": "/id", "schema": {}}}})"_json;
}

std::vector<operation> put(std::string_view id, std::string_view team, std::string_view by = "") {
  return {op::put{"notes", json::object{{"id", id}, {"team", team}, {"by", by}}}};
}

TEST_CASE("a call's profile binds its writes, its reads by key and its changes") {
  const auto db = store::open(notes_model(), {.capture = true});
  const auto red = parse_profile(
      R"({"collections": ["notes"], "predicates": {"notes": {"$eq": ["$it.team", "red"]}}})"_json);
  db.apply(put("theirs", "blue"));
  db.apply(put("ours", "red"), {.profile = red});

  CHECK(db.get("notes", "ours", red));
  CHECK_FALSE(db.get("notes", "theirs", red));
  CHECK(CODE_OF(db.get("other", "x", red)) == "JD0011");
  CHECK(CODE_OF(db.apply(put("theirs", "red"), {.profile = red})) == "JD0011");
  CHECK(CODE_OF(db.apply(put("ours", "blue"), {.profile = red})) == "JD0011");
  CHECK(CODE_OF(db.apply({op::remove{"other", "x"}}, {.profile = red})) == "JD0011");

  db.apply(put("ours", "blue"));
  const auto seen = db.changes({}, red).changes;
  REQUIRE(seen.size() == 2);
  CHECK_FALSE(seen[0].old_image);
  CHECK_FALSE(seen[1].new_image);
}

TEST_CASE("a write predicate binds the document before and after") {
  const auto db = store::open(notes_model());
  apply_options ann;
  ann.write_predicates["notes"] = R"({"$eq": ["$it.by", "ann"]})"_json;
  db.apply(put("b", "red", "bob"));
  db.apply(put("a", "red", "ann"), ann);
  CHECK(CODE_OF(db.apply(put("b", "red", "ann"), ann)) == "JD0011");
  CHECK(CODE_OF(db.apply(put("a", "red", "bob"), ann)) == "JD0011");
  CHECK(CODE_OF(db.apply({op::remove{"notes", "b"}}, ann)) == "JD0011");
  CHECK(db.collection("notes").get("a")->at("by") == "ann");
}

TEST_CASE("an idempotency key commits with its write, and holds until it expires") {
  const auto db = store::open(notes_model(), {.capture = true});
  const std::vector<operation> add{op::increment{"notes", "a", "/n"}};
  apply_options keyed;
  keyed.once = idempotency{"k", "add"};
  CHECK(CODE_OF(db.apply(add, keyed)) == "JD2006");
  db.apply(put("a", "red"));

  const auto undone = [&] {
    db.apply(add, keyed);
    throw std::runtime_error{"undo"};
  };
  CHECK_THROWS(db.transaction(undone));
  const auto first = db.apply(add, keyed);
  db.apply(put("b", "red"));
  const auto again = db.apply(add, keyed);
  CHECK(again.position == first.position);
  CHECK(again.results == first.results);
  CHECK(db.collection("notes").get("a")->at("n") == 1);
  keyed.once->fingerprint = "another";
  CHECK(CODE_OF(db.apply(add, keyed)) == "MR2003");

  keyed.once = idempotency{"brief", "add", std::chrono::milliseconds{0}};
  db.apply(add, keyed);
  CHECK(db.apply(add, keyed).results.at(0).at("n") == 3);
}

TEST_CASE("a repeat gives the first outcome, and no document that has been removed") {
  const auto db = store::open(notes_model(), {.capture = true});
  db.apply(put("a", "red"));
  const auto once = [&](const std::string& key, const operation& write) {
    return db.apply({write}, {.once = idempotency{key, key}});
  };
  const op::increment add{"notes", "a", "/n"};
  const auto first = once("1", add);
  once("2", add);
  CHECK(once("1", add).results == first.results);

  db.apply({op::increment{"notes", "a", "/m"}});
  CHECK(once("1", add).results == first.results);

  const op::remove removal{"notes", "a"};
  once("3", removal);
  CHECK(once("3", removal).results == json::array{true});
  CHECK(once("1", add).position == first.position);
  CHECK(once("1", add).results.at(0).is_null());
  CHECK(db.status().at("receipts") == 3);
}

TEST_CASE("a repeat of two edits to one document gives both") {
  const auto db = store::open(notes_model());
  db.apply(put("a", "red"));
  const std::vector<operation> both{op::increment{"notes", "a", "/n"},
                                    op::increment{"notes", "a", "/m"}};
  const apply_options keyed{.once = idempotency{"k", "both"}};
  const auto first = db.apply(both, keyed);
  CHECK(db.apply(both, keyed).results == first.results);
}

TEST_CASE("a receipt holds neither a large document nor each of many like outcomes") {
  const temp_dir folder;
  const auto db = store::open(notes_model(), {.path = folder / "a.db"});
  db.apply(put("a", std::string(2000, 'x')));
  db.apply(put("b", "red"));
  std::vector<operation> many(1000, op::remove{"notes", "b"});
  many.emplace_back(op::increment{"notes", "a", "/n"});
  const apply_options keyed{.once = idempotency{"k", "many"}};
  const auto first = db.apply(many, keyed);
  db.apply({many.back()});
  CHECK(db.apply(many, keyed).results == first.results);
  sqlite::connection file{{.path = folder / "a.db"}};
  CHECK(file.scalar("SELECT length(answer) FROM _millrace_receipts").as_int64() < 200);

  db.apply(put("a", "blue"));
  CHECK(db.apply(many, keyed).results.back().is_null());
}

TEST_CASE("a caller whose receipts are full gets no new key, and loses no old one") {
  const temp_dir folder;
  const auto db = store::open(notes_model(), {.path = folder / "a.db"});
  db.apply(put("a", "red"));
  const auto add = [&](const std::string& caller, const std::string& key) {
    db.apply({op::increment{"notes", "a", "/n"}},
             {.once = idempotency{key, "add"}, .caller = caller});
    return db.collection("notes").get("a")->at("n");
  };
  add("busy", "first");
  add("busy", "second");
  sqlite::connection file{{.path = folder / "a.db"}};
  file.execute("UPDATE _millrace_receipts SET end_bytes = 1000 << 20 WHERE key = 'second'");
  CHECK(add("busy", "third") == 3);
  file.execute("UPDATE _millrace_receipts SET end_bytes = 1025 << 20 WHERE key = 'third'");
  CHECK(CODE_OF(add("busy", "fourth")) == "MR2018");
  CHECK(add("busy", "first") == 3);
  CHECK(add("quiet", "other") == 4);

  file.execute("UPDATE _millrace_receipts SET expires = 0 WHERE key = 'first'");
  CHECK(add("busy", "fourth") == 5);
}

TEST_CASE("a receipt in the form of format 1 is honoured") {
  const temp_dir folder;
  const auto db = store::open(notes_model(), {.path = folder / "a.db", .capture = true});
  sqlite::connection{{.path = folder / "a.db"}}.execute(
      R"(INSERT INTO _millrace_receipts (key, fingerprint, expires, answer)
         VALUES ('k', 'add', 99999999999999, '[7, [{"id": "a", "n": 1}]]'))");
  const auto again = [&] {
    return db.apply({op::increment{"notes", "a", "/n"}}, {.once = idempotency{"k", "add"}});
  };
  db.apply(put("a", "red"));
  CHECK(again().position == 7);
  CHECK(again().results.at(0).at("n") == 1);
  db.apply({op::remove{"notes", "a"}});
  CHECK(again().results.at(0).is_null());
}

TEST_CASE("a document too large for any transaction is not met with advice to split one") {
  const auto db = store::open(notes_model());
  db.apply(put("a", std::string(600, 'x')));
  const apply_options bounded{.profile = profile{}, .limits = {.bytes = 1000}};
  const auto why = error_of([&] { db.apply({op::increment{"notes", "a", "/n"}}, bounded); });
  CHECK(why.id() == "MR2002");
  CHECK(why.reason().find("keep documents smaller") != std::string::npos);
}

TEST_CASE("a write under a profile has a budget, and past it writes nothing") {
  const auto db = store::open(notes_model());
  const json::object large{{"id", "a"}, {"text", std::string(200'000, 'x')}};
  db.collection("notes").put(large);
  const std::vector<operation> many(1000, op::increment{"notes", "a", "/n"});
  apply_options bounded{.profile = profile{}};
  CHECK(CODE_OF(db.apply(many, bounded)) == "MR2002");

  bounded.limits.time = std::chrono::hours{1};
  CHECK_THAT(error_of([&] { db.apply(many, bounded); }).reason(), Catch::Contains("bytes"));
  const json::array doubling(6, R"({"op": "copy", "from": "", "path": "/twin"})"_json);
  bounded.limits.bytes = 1 << 20;
  CHECK(CODE_OF(db.apply({op::patch{"notes", "a", doubling}}, bounded)) == "MR2002");

  bounded.limits.time = {};
  const json::array steps(100, R"({"op": "add", "path": "/n", "value": 1})"_json);
  CHECK(CODE_OF(db.apply({op::patch{"notes", "a", steps}}, bounded)) == "MR2002");
  CHECK(db.collection("notes").get("a") == json::value(large));
  CHECK(db.apply({many.front()}, bounded).results.at(0).at("n") == 1);
}

TEST_CASE("a cascade that outruns its budget is undone, and fails no other write") {
  const auto db = store::open(R"({"$model": "0.1", "entities": {
    "Team": {"schema": {"properties": {"id": {"type": "string", "x-entity": {"key": true}},
      "members": {"x-entity": {"relation":
        {"to": "Member", "many": true, "via": "teamId", "onDelete": "cascade"}}}}}},
    "Member": {"schema": {"properties": {"id": {"type": "integer", "x-entity": {"key": true}}}}}
  }})"_json);
  std::vector<operation> rows{op::put{"Team", json::object{{"id", "t"}}}};
  for (int id = 0; id < 500; ++id)
    rows.emplace_back(op::put{"Member", json::object{{"id", id}, {"teamId", "t"}}});
  db.apply(rows);

  apply_options bounded{.profile = profile{}, .limits = {.time = {}}};
  auto before = db.apply_async({op::put{"Team", json::object{{"id", "a"}}}});
  auto removal = db.apply_async({op::remove{"Team", "t"}}, bounded);
  auto after = db.apply_async({op::put{"Team", json::object{{"id", "b"}}}});
  CHECK(CODE_OF(removal.get()) == "MR2002");
  CHECK_NOTHROW(before.get());
  CHECK_NOTHROW(after.get());
  CHECK(db.collection("Member").all().to_array().size() == 500);

  bounded.limits.time = std::chrono::hours{1};
  db.apply({op::remove{"Team", "t"}}, bounded);
  CHECK(db.collection("Member").all().to_array().empty());
}

TEST_CASE("named callers take turns at the write lock") {
  const auto db = store::open(notes_model(), {.capture = true});
  std::vector<future<receipt>> answers;
  // Each is large enough to have a commit to itself.
  const auto send = [&](const std::string& caller) {
    const json::object note{
        {"id", caller}, {"n", answers.size()}, {"text", std::string(1 << 18, 'x')}};
    answers.push_back(db.apply_async({op::put{"notes", note}}, {.caller = caller}));
  };
  std::latch queued{1};
  auto held = db.transaction_async([&] { queued.wait(); });
  for (const auto* caller : {"busy", "busy", "busy", "quiet"}) send(caller);
  queued.count_down();
  held.get();
  std::vector<log_position> order;
  order.reserve(answers.size());
  for (auto& answer : answers) order.push_back(answer.get().position);
  CHECK(order == std::vector<log_position>{1, 3, 4, 2});
}

TEST_CASE("a view's failure quotes no document to a reader under a profile") {
  const auto db = store::open(
      notes_model(),
      {.capture = true,
       .views = {
           {"days", {"select team, date(at) as day, count(*) as n from notes group by 1, 2"}}}});
  db.collection("notes").put(R"({"id": "secret", "team": "blue", "at": "secret"})"_json);
  const profile red{.predicates = {{"days", R"({"$eq": ["$it.team", "red"]})"_json}}};
  CHECK_THAT(error_of([&] { db.view("days").rows(); }).what(), Catch::Contains("secret"));
  CHECK_THAT(to_json(error_of([&] { db.get("days", "x", red); }).to_object()),
             !Catch::Contains("secret"));
}

TEST_CASE("a caller adds links only to a join table that its profile lists") {
  const auto db = open_blog();
  const std::vector<operation> tagged{
      op::insert{"Post", R"({"authorId": "ada", "tags": ["sql"]})"_json}};
  CHECK(CODE_OF(db.apply(tagged, {.profile = profile{.collections = {{"Post"}}}})) == "JD0011");
  db.apply(tagged, {.profile = parse_profile(R"({"collections": ["Post", "Post_Tag"]})"_json)});
  CHECK(db.collection("Post_Tag").all().to_array().size() == 4);
}

}  // namespace
}  // namespace millrace::test
