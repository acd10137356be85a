#include <thread>

#include "tests/support/blog.hpp"

using namespace millrace;
using namespace millrace::test;
using Catch::Contains;

namespace {

json::value with(const frozen& document, const json::object& changes) {
  auto next = *document;
  for (const auto& [name, value] : changes) next.as_object()[name] = value;
  return next;
}

std::vector<std::size_t> rows_of(const save_report& report) {
  std::vector<std::size_t> rows;
  rows.reserve(report.statements.size());
  for (const auto& one : report.statements) rows.push_back(one.rows);
  return rows;
}

}  // namespace

TEST_CASE("a save writes only what differs, in one statement for each entity") {
  const auto db = open_blog();
  auto work = db.unit_of_work();
  const auto ada = work.get("User", "ada");
  work.put("User", *ada);
  CHECK(work.save().statements.empty());

  auto next = with(ada, {{"age", 37}, {"joined", "2026-01-05T10:00:00Z"}});
  next.at_pointer("/profile/langs/0") = "de";
  next.as_object().erase("name");
  work.put("User", next);
  auto report = work.save();
  REQUIRE(report.statements.size() == 1);
  CHECK_THAT(report.statements[0].sql,
             Contains(R"(SET "name" = ?, "age" = ?, "joined" = ?, "doc" = jsonb_set(jsonb_set()"));
  CHECK(report.updated == 1);
  CHECK(report.fallbacks == 0);
  CHECK(report.unversioned == lines{"User"});
  CHECK(report.position == db.position());
  CHECK(db.collection("User").get("ada") == next);
  CHECK(ada->at("age") == 36);

  next.at_pointer("/profile/langs") = json::array{"de", "no", "fr"};
  work.put("User", next);
  CHECK(work.save().fallbacks == 1);
  CHECK(db.collection("User").get("ada") == next);
  CHECK(work.save().statements.empty());
}

TEST_CASE("a save orders inserts, updates, links and removals by their foreign keys") {
  const auto db = open_blog();
  const auto before = db.position();
  auto work = db.unit_of_work();
  work.remove("User", "ada");
  work.remove("User", "lin");
  work.put("User", with(work.get("User", "kid"), {{"bossId", "top"}}));
  work.add("Post", R"({"authorId": "low", "tags": ["new", {"name": "sql"}, "new"]})"_json);
  work.add("Post", {{"id", 5}, {"authorId", "top"}});
  work.add("Tag", {{"name", "new"}});
  work.add("User", {{"id", "low"}, {"bossId", "top"}});
  work.add("User", {{"id", "top"}, {"bossId", "top"}});
  const auto report = work.save();
  auto events = events_after(db, before);
  std::erase_if(events, [](const std::string& one) { return one.starts_with("REMOVE Post"); });
  CHECK(events == lines{"INSERT User top", "INSERT User low", "INSERT Post 5", "INSERT Post 6",
                        "INSERT Tag new", "MODIFY User kid", "INSERT Post_Tag 6/new",
                        "INSERT Post_Tag 6/sql", "REMOVE User lin", "REMOVE User ada"});
  CHECK(std::ranges::count(db.changes({.after = before}).changes, true,
                           &change::ends_transaction) == 1);
  CHECK(report.allocated == json::array{6});
  CHECK(std::array{report.inserted, report.updated, report.join_inserted, report.deleted} ==
        std::array<std::size_t, 4>{5, 1, 2, 2});

  work.put("Post", R"({"id": 6, "authorId": "low", "stars": 1, "tags": ["sql"]})"_json);
  CHECK(work.save().join_deleted == 1);
  CHECK(db.collection("Post").get(6)->at("stars") == 1);
}

TEST_CASE("inserts go in batches, and allocated keys pair with their rows") {
  const auto db = open_blog();
  auto work = db.unit_of_work();
  for (int i = 0; i < 250; ++i)
    CHECK(!work.add("Post", {{"authorId", "kid"}, {"stars", i}})->as_object().contains("id"));
  const auto report = work.save();
  CHECK(rows_of(report) == std::vector<std::size_t>{100, 100, 50});
  for (int i = 0; i < 250; ++i)
    REQUIRE(db.collection("Post").get(report.allocated.at(i))->at("stars") == i);

  // A user has eleven parameters. The chain is deeper than a recursive sort could go.
  constexpr int chain = 20'000;
  for (int i = 0; i < chain; ++i)
    work.add("User",
             {{"id", std::to_string(i)}, {"bossId", std::to_string(std::min(i + 1, chain - 1))}});
  CHECK(rows_of(work.save()).front() == 900 / 11);
  CHECK(work.size() == 250 + chain);
}

TEST_CASE("a cycle among the rows is named, and two saves get past it") {
  const auto db = open_blog();
  auto work = db.unit_of_work();
  work.add("User", {{"id", "a"}, {"bossId", "b"}});
  work.add("User", {{"id", "b"}, {"bossId", "a"}});
  const auto refusal = error_of([&] { work.save(); });
  CHECK(refusal.id() == "JD0040");
  CHECK_THAT(refusal.reason(), Contains(R"(User "a" -> User "b" -> User "a")"));
  work.put("User", {{"id", "b"}});
  CHECK(work.save().inserted == 2);
  work.put("User", {{"id", "b"}, {"bossId", "a"}});
  CHECK(work.save().updated == 1);
  work.remove("User", "a");
  work.remove("User", "b");
  CHECK(CODE_OF(work.save_async().get()) == "JD0040");
}

TEST_CASE("a many-to-many member changes by its set of keys, and other relations not at all") {
  const auto db = open_blog();
  auto work = db.unit_of_work();
  const auto ada = work.get("User", "ada", R"({"include": {"posts": {"include": {
      "author": true, "tags": {"where": {"$eq": ["$it.name", "sql"]}}}}}})"_json);
  CHECK(work.size() == 5);
  auto first = ada->at_pointer("/posts/0");
  first.at("tags") = json::array{};
  auto second = ada->at_pointer("/posts/1");
  second.at("tags") = R"([{"name": "sql"}])"_json;
  work.put("Post", first);
  work.put("Post", second);
  work.put("User", with(ada, {{"age", 40}}));
  CHECK(CODE_OF(work.put("User", with(ada, {{"posts", json::array{}}}))) == "JD2003");
  CHECK(CODE_OF(work.put("Post", {{"id", 3}, {"authorId", "ada"}, {"tags", 1}})) == "JD2003");
  const auto before = db.position();
  work.save();
  CHECK(events_after(db, before) ==
        lines{"MODIFY User ada", "REMOVE Post_Tag 1/sql", "INSERT Post_Tag 2/sql"});
  CHECK(db.collection("Post_Tag").get({{"Post_key", 1}, {"Tag_key", "c++"}}));
  CHECK(!db.collection("User").get("ada")->as_object().contains("posts"));
}

TEST_CASE("a stale version undoes the whole save, and leaves the unit ready to retry") {
  const auto db = open_blog();
  auto work = db.unit_of_work();
  const bool removing = GENERATE(false, true);
  const auto change = [&] {
    const auto card = work.get("Card", 7);
    removing ? work.remove("Card", 7) : work.put("Card", with(card, {{"note", 1}}));
  };
  work.add("Tag", {{"name", "new"}});
  change();
  db.entity("Card").update(7, {{"holder", "lin"}});
  CHECK(work.get("Card", 7)->at("version") == 1);
  for (int attempt = 0; attempt < 2; ++attempt) {
    const auto conflict = error_of([&] { work.save(); });
    CHECK(conflict.id() == "JD2040");
    CHECK(conflict.details().collection == "Card");
    CHECK(conflict.details().key == 7);
    CHECK(!db.collection("Tag").get("new"));
  }
  work.discard("Card", 7);
  change();
  const auto report = work.save();
  CHECK(report.checked == 1);
  CHECK(report.inserted == 1);
  CHECK(report.unversioned == lines{"Tag"});
  const auto card = db.collection("Card").get(7);
  CHECK((removing ? !card : card->at("version") == 2 && card->at("holder") == "lin"));
}

TEST_CASE("a row that has gone conflicts with an update, and its key is not used again") {
  const auto db = open_blog();
  auto work = db.unit_of_work();
  work.put("Post", with(work.get("Post", 4), {{"stars", 0}}));
  db.collection("Post").remove(4);
  CHECK(CODE_OF(work.save()) == "JD2040");
  work.add("Post", {{"authorId", "ada"}});
  CHECK(CODE_OF(work.save()) == "JD2040");
  work.discard("Post", 4);
  work.remove("Post", 99);
  const auto report = work.save();
  CHECK(report.allocated == json::array{5});
  CHECK(report.deleted == 0);
}

TEST_CASE("a unit of work refuses at once what it can, and names the row that SQLite refuses") {
  const auto db = open_blog();
  auto work = db.unit_of_work();
  CHECK(CODE_OF(work.put("User", {{"id", "ada"}})) == "JD2006");
  CHECK(CODE_OF(work.put("User", 5)) == "JD2002");
  CHECK(CODE_OF(work.add("User", {{"age", -1}})) == "JD2003");
  CHECK(CODE_OF(work.add("audits", {{"id", 1}})) == "JD2004");
  CHECK(CODE_OF(work.remove("Seat", "F")) == "JD2002");
  CHECK(CODE_OF(work.load("User", R"({"include": {"posts": {"select": []}}})"_json)) == "JD0032");
  CHECK(CODE_OF(work.put("User", with(work.get("User", "ada"), {{"age", -1}}))) == "JD2003");
  CHECK(CODE_OF(work.add("User", {{"id", "ada"}})) == "JD2001");

  for (const auto* id : {"x", "lin", "y"}) work.add("User", {{"id", id}});
  const auto taken = error_of([&] { work.save(); });
  CHECK(taken.id() == "JD2001");
  CHECK(taken.details().key == "lin");
  work.remove("User", "lin");
  CHECK(work.save().inserted == 2);
  CHECK(db.collection("User").get("lin"));
}

TEST_CASE("a unit of work runs asynchronously, and joins a transaction") {
  const temp_dir dir;
  const auto db = open_blog({.path = dir / "db"});
  auto work = db.unit_of_work();
  work.put("User", with(work.get_async("User", "kid").get(), {{"age", 9}}));
  CHECK(work.load_async("Tag").get().rows.size() == 2);
  std::optional<future<save_report>> saved;
  db.transaction([&] {
    std::thread{[&] { saved = work.save_async(); }}.join();  // It waits for this transaction.
    CHECK(CODE_OF(work.add("Tag", {{"name", "late"}})) == "MR2003");
    CHECK(CODE_OF(work.save_async().get()) == "MR2003");
  });
  CHECK(saved->get().updated == 1);

  CHECK_THROWS_AS(db.transaction([&] {
    auto inner = db.unit_of_work();
    inner.add("Post", {{"authorId", "kid"}});
    CHECK(inner.get("Post", inner.save().allocated.at(0)));
    throw std::domain_error{"undo"};
  }),
                  std::domain_error);
  CHECK(!db.collection("Post").get(5));
}

TEST_CASE("the store's predicates bind a save") {
  const temp_dir dir;
  open_blog({.path = dir / "db"});
  const auto bounds =
      parse_profile(R"({"predicates": {"Post": {"$eq": ["$it.authorId", "ada"]}}})"_json);
  const auto db = store::open(blog_model(), {.path = dir / "db", .profile = bounds});
  auto work = db.unit_of_work();
  work.add("Post", R"({"authorId": "ada", "tags": ["sql"]})"_json);
  work.add("Post", {{"id", 9}, {"authorId", "lin"}});
  work.remove("Post", 4);
  CHECK(CODE_OF(work.save()) == "JD0011");
  work.discard("Post", 9);
  const auto report = work.save();
  CHECK(report.allocated == json::array{5});
  CHECK(report.join_inserted == 1);
  CHECK(report.deleted == 0);
  work.put("Post", with(work.get("Post", 1), {{"authorId", "lin"}}));
  CHECK(CODE_OF(work.save()) == "JD0011");
}

TEST_CASE("a unit of work whose save was rolled back can save again") {
  const auto db = open_blog();
  auto kept = db.unit_of_work();
  auto lost = db.unit_of_work();
  const auto save_and_fail = [&] {
    lost.add("Tag", {{"name", "lost"}});
    db.transaction([&] { lost.save(); });
    db.collection("Tag").insert({{"name", "lost"}});
  };
  if (GENERATE(true, false)) {
    CHECK(CODE_OF(db.transaction(save_and_fail)) == "JD2001");
  } else {
    db.transaction([&] {
      kept.add("Tag", {{"name", "kept"}});
      kept.save();
      CHECK(CODE_OF(db.transaction(save_and_fail)) == "JD2001");
    });
    CHECK(kept.get("Tag", "kept"));
  }
  CHECK(kept.save().statements.empty());
  CHECK(lost.save().inserted == 1);
  CHECK(db.collection("Tag").get("lost"));
}

TEST_CASE("a rollback returns a unit of work to where it stood before its first save") {
  const auto db = open_blog();
  auto work = db.unit_of_work();
  const auto kid = work.get("User", "kid");
  work.put("Card", with(work.get("Card", 7), {{"holder", "lin"}}));
  work.add("Post", R"({"authorId": "kid", "tags": ["sql"]})"_json);
  work.remove("Post", 2);
  const bool async = GENERATE(false, true);
  CHECK_THROWS_AS(db.transaction([&] {
    CHECK((async ? work.save_async().get() : work.save()).allocated == json::array{5});
    work.put("User", with(kid, {{"age", 9}}));
    work.add("Post_Tag", {{"Post_key", 5}, {"Tag_key", "c++"}});
    work.save();
    work.add("Tag", {{"name", "late"}});
    throw std::domain_error{"undo"};
  }),
                  std::domain_error);

  db.collection("Post").insert({{"authorId", "lin"}});  // It takes the key that was given back.
  const auto before = db.position();
  CHECK(work.size() == 4);
  work.save();
  CHECK(events_after(db, before) ==
        lines{"INSERT Post 6", "MODIFY Card 7", "INSERT Post_Tag 6/sql", "REMOVE Post 2"});
  work.put("User", with(kid, {{"age", 9}}));
  CHECK(work.save().updated == 1);
}

TEST_CASE("a save names each entity that it touches and that has no version") {
  const auto db = open_blog();
  auto work = db.unit_of_work();
  work.add("Card", {{"id", 8}});
  work.add("User", R"({"id": "new", "posts": []})"_json);
  CHECK(work.save().unversioned == lines{"User"});
  CHECK(db.collection("User").get("new") == R"({"id": "new"})"_json);

  work.put("Card", *work.get("Card", 7));
  work.put("Post", with(work.get("Post", 2), {{"tags", json::array{"sql"}}}));
  const auto report = work.save();
  CHECK(report.updated == 0);
  CHECK(report.unversioned == lines{"Post"});

  auto unread = db.unit_of_work();
  unread.remove("Card", 8);
  const auto removal = unread.save();
  CHECK(removal.deleted == 1);
  CHECK(removal.checked == 0);
  CHECK(removal.unversioned.empty());
}

TEST_CASE("inserts under a predicate go in batches, and each row is held to it") {
  const auto bounds = parse_profile(R"({"predicates": {"Post": {"$gt": ["$it.stars", 1]},
    "Post_Tag": {"$eq": ["$it.Tag_key", "sql"]}}})"_json);
  const temp_dir dir;
  open_blog({.path = dir / "db"});
  const auto db = store::open(blog_model(), {.path = dir / "db", .profile = bounds});
  const bool allocated = GENERATE(true, false);
  const auto save_with = [&](const json::object& changes) {
    auto work = db.unit_of_work();
    for (int id = 10; id < 13; ++id) {
      auto post = R"({"authorId": "ada", "stars": 2, "tags": ["sql"]})"_json.as_object();
      if (!allocated) post["id"] = id;
      if (id == 11)
        for (const auto& [name, value] : changes) post[name] = value;
      work.add("Post", post);
    }
    return work.save();
  };
  const auto hidden = error_of([&] { save_with({{"stars", 0}}); });
  CHECK(hidden.id() == "JD0011");
  CHECK(hidden.details().key == (allocated ? 6 : 11));
  CHECK(CODE_OF(save_with({{"id", 2}})) == "JD0011");  // The key of a hidden row.
  CHECK(CODE_OF(save_with({{"tags", json::array{"c++"}}})) == "JD0011");
  CHECK(db.collection("Post").all().to_array().size() == 3);
  CHECK(rows_of(save_with({})) == std::vector<std::size_t>{3, 3});
}

TEST_CASE("a predicate on a join table binds the links inside a document") {
  const profile only_open{.predicates = {{"Post_Tag", R"({"$eq": ["$it.Tag_key", "open"]})"_json}}};
  const auto db = store::open(blog_model(), {.profile = only_open});
  db.apply({op::put{"User", {{"id", "a"}}}, op::put{"Tag", {{"name", "open"}}},
            op::put{"Tag", {{"name", "shut"}}}});
  const auto posts = db.collection("Post");
  posts.insert(R"({"authorId": "a", "tags": ["open"]})"_json);
  CHECK(CODE_OF(posts.insert(R"({"authorId": "a", "tags": ["open", "shut"]})"_json)) == "JD0011");
  CHECK(posts.all().to_array().size() == 1);
  CHECK(CODE_OF(db.entity("Post").update(1, R"({"tags": ["shut"]})"_json)) == "JD0011");
}

TEST_CASE("a copy of a row that was made anew does not replace it") {
  const auto db = open_blog();
  db.entity("Card").update(7, {{"holder", "lin"}});
  auto work = db.unit_of_work();
  const auto card = work.get("Card", 7);
  db.apply({op::remove{"Card", 7}, op::put{"Card", {{"id", 7}}}});
  if (GENERATE(false, true)) {
    db.collection("Card").remove(7);
    work.get("Card", 7);
    work.put("Card", *work.add("Card", {{"id", 7}}));
    work.save();
  }
  work.get("Card", 7);
  work.put("Card", with(card, {{"note", 1}}));
  CHECK(CODE_OF(work.save()) == "JD2040");
}

TEST_CASE("a version that a rollback undid does not pass for another writer's") {
  const auto db = open_blog();
  auto work = db.unit_of_work();
  const bool wrote = GENERATE(false, true);
  const bool is_async = GENERATE(false, true);
  frozen card;
  const auto body = [&] {
    if (wrote) db.entity("Card").update(7, {{"holder", "undone"}});
    card = is_async ? work.get_async("Card", 7).get() : work.get("Card", 7);
    throw std::runtime_error{"undone"};
  };
  CHECK_THROWS_WITH(db.transaction(body), "undone");
  if (wrote) db.entity("Card").update(7, {{"holder", "lin"}});
  work.put("Card", with(card, {{"holder", "kid"}}));
  if (wrote)
    CHECK(CODE_OF(work.save()) == "JD2040");
  else
    CHECK(work.save().checked == 1);
}

TEST_CASE("a key that a read finds gone can be added again") {
  const auto db = open_blog();
  auto work = db.unit_of_work();
  work.get("Tag", "sql");
  CHECK(!work.get("Tag", "sql", {{"where", false}}));
  CHECK(CODE_OF(work.add("Tag", {{"name", "sql"}})) == "JD2001");
  db.collection("Tag").remove("sql");
  CHECK(!(GENERATE(false, true) ? work.get("Tag", "sql") : work.get_async("Tag", "sql").get()));
  work.add("Tag", {{"name", "sql"}});
  CHECK(work.save().inserted == 1);
  CHECK(CODE_OF(work.add("Tag", {{"name", "sql"}})) == "JD2001");
}

TEST_CASE("a copy with a part of the links drops none, whenever it was read") {
  const auto db = open_blog();
  auto work = db.unit_of_work();
  const auto read = [&](const json::value& tags) {
    return work.get("Post", 1, {{"include", json::object{{"tags", tags}}}});
  };
  const auto edit = [&] { work.put("Post", with(read(true), {{"stars", 0}})); };
  const auto first = R"({"take": 1})"_json;
  frozen part;
  SECTION("while a change was pending") {
    edit();
    part = read(first);
  }
  SECTION("in a transaction that rolled back") {
    edit();
    const auto body = [&] {
      work.save();
      part = read(first);
      throw std::runtime_error{"undone"};
    };
    CHECK_THROWS_WITH(db.transaction(body), "undone");
  }
  SECTION("before a count") {
    part = read(first);
    read({{"count", true}});
    read(true);
  }
  CHECK(CODE_OF(work.put("Post", with(part, {{"stars", 1}}))) == "MR2003");
}

TEST_CASE("a link that every read showed can be dropped") {
  const auto db = open_blog();
  const auto window =
      GENERATE(R"({"take": 10})"_json, R"({"where": {"$ne": ["$it.name", ""]}})"_json);
  const json::value spec{{"include", json::object{{"tags", window}}}};
  auto work = db.unit_of_work();
  work.add("Tag", {{"name", "new"}});
  work.put("Post", with(work.get("Post", 1, spec), {{"tags", json::array{"sql", "c++", "new"}}}));
  CHECK(work.save().join_inserted == 1);
  db.entity("Tag").update("sql", {{"seen", true}});
  work.put("Post", with(work.get("Post", 1, spec), {{"tags", json::array{"sql", "new"}}}));
  CHECK(work.save().join_deleted == 1);

  const auto part =
      work.get("Post", 1, R"({"include": {"tags": {"where": {"$eq": ["$it.name", "new"]}}}})"_json);
  CHECK(CODE_OF(work.put("Post", with(part, {{"tags", json::array{}}}))) == "MR2003");
  work.put("Post", with(part, {{"tags", json::array{"sql"}}}));
  CHECK(work.save().join_deleted == 1);
}

TEST_CASE("a copy from before a refresh undoes nobody else's change") {
  const auto db = open_blog();
  auto work = db.unit_of_work();
  const auto card = work.get("Card", 7);
  for (const auto* note : {"one", "two"}) {  // The unit's own saves leave a copy usable.
    work.put("Card", with(card, {{"note", note}}));
    CHECK(work.save().updated == 1);
  }
  db.entity("Card").update(7, {{"holder", "lin"}});
  work.get("Card", 7);
  work.put("Card", with(card, {{"note", "three"}}));
  CHECK(CODE_OF(work.save()) == "JD2040");
  CHECK(db.collection("Card").get(7)->at("holder") == "lin");
  work.discard("Card", 7);
  work.get("Card", 7);
  work.put("Card", with(card, {{"note", "three"}}));
  CHECK(CODE_OF(work.save()) == "JD2040");
  work.discard("Card", 7);
  work.put("Card", with(work.get("Card", 7), {{"note", "three"}}));
  CHECK(work.save().checked == 1);

  const auto post = work.get("Post", 1, R"({"include": {"tags": {"take": 1}}})"_json);
  work.load("Post", R"({"include": {"tags": true}})"_json);
  CHECK(CODE_OF(work.put("Post", with(post, {{"stars", 0}}))) == "MR2003");
  db.entity("Tag").create({{"name", "new"}});
  work.put("Post", with(post, {{"tags", json::array{"sql", "c++", "new"}}}));  // It drops no link.
  CHECK(work.save().join_inserted == 1);
}

TEST_CASE("links from before the document's latest read are checked only if they are edited") {
  const auto db = open_blog();
  auto work = db.unit_of_work();
  const auto post = work.get("Post", 1, R"({"include": {"tags": true}})"_json);
  db.collection("Post_Tag").remove({{"Post_key", 1}, {"Tag_key", "sql"}});
  work.get("Post", 1);
  work.put("Post", with(post, {{"stars", 0}}));
  CHECK(work.save().join_inserted == 0);
  work.put("Post", with(post, {{"tags", json::array{"sql"}}}));
  CHECK(CODE_OF(work.save()) == "JD2040");
  CHECK(db.query("select Tag_key from Post_Tag where Post_key = 1").to_array() ==
        R"([{"Tag_key": "c++"}])"_json);
}

TEST_CASE("a removal does not conflict with its own cascade") {
  const auto model =
      R"({"$model": "0.1", "entities": {"Node": {"schema": {"type": "object", "properties": {
      "id": {"type": "integer", "x-entity": {"key": true}}, "up": {"type": "integer"},
      "rev": {"type": "integer", "x-entity": {"version": true}},
      "below": {"x-entity": {"relation": {"to": "Node", "many": true, "via": "up", "onDelete": "cascade"}}}}}}}})"_json;
  const auto db = store::open(model);
  db.apply({op::put{"Node", {{"id", 1}}}, op::put{"Node", {{"id", 2}, {"up", 1}}},
            op::put{"Node", {{"id", 3}, {"up", 2}}}});
  auto work = db.unit_of_work();
  for (const int id : {1, 3}) work.remove("Node", work.get("Node", id)->at("id"));
  work.save();
  CHECK(db.collection("Node").all().to_array().empty());
}
