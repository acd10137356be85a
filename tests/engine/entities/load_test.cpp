#include <boost/describe/class.hpp>

#include "tests/support/blog.hpp"

using namespace millrace;
using namespace millrace::test;
using Catch::Contains;

namespace {

// The member `name` of each row.
json::value each(const json::value& rows, std::string_view name = "id") {
  json::array values;
  for (const auto& row : rows.as_array()) values.push_back(row.at(name));
  return values;
}

json::value pages_of(const entity& from, json::value spec) {
  json::array pages;
  for (;;) {
    const auto next = from.load(spec);
    pages.push_back(each(next.rows));
    if (!next.cursor) return pages;
    spec.as_object()["after"] = parse_json(to_json(*next.cursor));
  }
}

std::string narrative(const entity& from, const json::value& spec) {
  return std::string{from.explain_load(spec).at("scanNarrative").as_string()};
}

struct post {
  std::string title;
  std::vector<std::string> tags;
};

struct card {
  int id;
};
BOOST_DESCRIBE_STRUCT(card, (), (id))

struct author {
  std::string name;
  std::vector<post> posts;
  std::optional<card> holds;
};

std::string name_of(const json::value& raw) {
  return from_json<std::string>(raw.at("name"));
}

}  // namespace

TEST_CASE("a load nests each kind of relation, with its clauses inside") {
  const auto db = open_blog();
  const auto spec =
      R"({"where": {"$gt": ["$it.age", "$least"]}, "orderBy": "$it.name", "select": ["name"],
    "include": {
      "card": {"select": ["id"]}, "reports": {"count": true},
      "posts": {"where": {"$ge": ["$it.stars", 2]}, "orderBy": {"$key": "$it.stars", "$dir": "desc"},
                "take": 2, "select": ["title"], "include": {"tags": true, "author": false}}}})"_json;
  const auto expected = R"([
    {"name": "Ada", "card": {"id": 7}, "reports": 2, "posts": [
      {"title": "engines", "tags": [{"name": "c++"}, {"name": "sql"}]}, {"title": "notes", "tags": []}]},
    {"name": "Lin", "card": null, "reports": 0, "posts": [{"title": "joins", "tags": [{"name": "sql"}]}]}])"_json;
  const query_options adults{.externals = {{"least", 17}}};
  const auto users = db.entity("User");
  CHECK(users.load(spec, adults).rows == expected);
  CHECK(users.load_async(spec, adults).get().rows == expected);
  CHECK(users.get("lin", spec, adults) == expected.at(1));
  CHECK(!users.get_async("kid", spec, adults).get());
  CHECK(!users.get(5));
  CHECK(users.load().rows == db.collection("User").all().to_array());
  CHECK(CODE_OF(users.load(spec)) == "JQ2006");

  const json::value plan = users.explain_load(spec, adults);
  CHECK(plan.at("tables") == R"(["Card", "Post", "Post_Tag", "Tag", "User"])"_json);
  CHECK(each(plan.at("includes"), "path") == R"(["card", "reports", "posts", "posts.tags"])"_json);
  CHECK(plan.at_pointer("/includes/0/join") == "left (fk optional)");
  CHECK(
      db.entity("Post").explain_load(R"({"include": {"author": true}})"_json)["includes"].at(0).at(
          "join") == "inner (fk required)");
  for (const std::string table : {"Card", "Post", "Tag"})
    CHECK_THAT(to_json(plan.at("scanNarrative")), !Contains("SCAN " + table));
}

TEST_CASE("a load says where its specification is wrong") {
  const auto [spec, code, place] = GENERATE(table<std::string, std::string, std::string>({
      {R"([])", "JD0032", ""},
      {R"({"limit": 1})", "JD0032", "/limit"},
      {R"({"take": -1})", "JD0032", "/take"},
      {R"({"select": ["name", "posts"]})", "JD0032", "/select/1"},
      {R"({"include": {"post": true}})", "JD0032", "/include/post"},
      {R"({"include": {"posts": {"after": 1}}})", "JD0032", "/include/posts/after"},
      {R"({"include": {"posts": {"count": true, "take": 1}}})", "JD0032", "/include/posts/take"},
      {R"({"include": {"posts": {"where": {"$nope": 1}}}})", "JQ0002", "/include/posts/where"},
      {R"({"include": {"posts": {"orderBy": {"$add": ["$it.stars", 1]}}}})", "JD0032",
       "/include/posts/orderBy"},
      {R"({"where": {"$eq": ["$it.id", "$.Post[*].authorId"]}})", "JD0032", "/where"},
      {R"({"maxDepth": 1, "include": {"posts": {"include": {"tags": true}}}})", "JD0032",
       "/include/posts/include/tags"},
      {R"({"orderBy": "$it.name", "after": "Ada"})", "JD0032", "/after"},
      {R"({"orderBy": "$it.name", "after": [1, "ada"]})", "JD0032", "/after"},
      {R"({"after": []})", "JD0032", "/after"},
  }));
  const auto db = open_blog();
  const auto refusal = error_of([&, &spec = spec] { db.entity("User").load(parse_json(spec)); });
  CHECK(refusal.id() == code);
  CHECK_THAT(refusal.details().doc_path.value_or("none"), Catch::StartsWith(place));
  CHECK(CODE_OF(db.entity("audits")) == "JD2004");
}

TEST_CASE("includes nest three deep, or as deep as maxDepth says") {
  const auto db = open_blog();
  json::value spec = json::object{};
  for (int depth = 0; depth < 16; ++depth)
    spec = json::object{{"include", json::object{{depth % 2 == 0 ? "author" : "posts", spec}}},
                        {"take", 1}};
  CHECK_THAT(error_of([&] { db.entity("User").load(spec); }).reason(), Contains("deeper than 3"));
  spec.as_object()["maxDepth"] = 20;
  std::string path;
  for (int depth = 0; depth < 8; ++depth) path += "/posts/0/author";
  CHECK(db.entity("User").load(spec).rows.at(0).at_pointer(path + "/id") == "ada");
  spec.as_object().erase("maxDepth");
  spec = json::object{{"include", json::object{{"author", spec}}}, {"maxDepth", 20}};
  CHECK_THAT(error_of([&] { db.entity("Post").load(spec); }).reason(), Contains("at most 16 deep"));
}

TEST_CASE("pages pass through absent and tied values") {
  const auto db = store::open(blog_model());
  const auto rows = R"([{"id": "f", "score": 2}, {"id": "b"}, {"id": "e", "score": 1}, {"id": "c"},
                        {"id": "d", "score": 1}, {"id": "a"}])"_json;
  for (const auto& row : rows.as_array()) db.collection("User").insert(row);
  const auto users = db.entity("User");
  CHECK(pages_of(users, R"({"orderBy": "$it.score", "take": 2})"_json) ==
        R"([["a", "b"], ["c", "d"], ["e", "f"]])"_json);
  CHECK(pages_of(users, R"({"take": 4})"_json) == R"([["f", "b", "e", "c"], ["d", "a"]])"_json);
  CHECK(pages_of(users, R"({"take": 0})"_json) == "[[]]"_json);
  CHECK(each(users.load(R"({"orderBy": "$it.id", "after": "d"})"_json).rows) ==
        R"(["e", "f"])"_json);

  const auto later =
      R"({"orderBy": {"$key": "$it.score", "$dir": "desc"}, "after": [1, "d"], "take": 2})"_json;
  CHECK(each(users.load(later).rows) == R"(["e", "a"])"_json);
  CHECK_THAT(narrative(users, later), Contains("User_score") && !Contains("SCAN User"));
  CHECK(users.explain_load(later).at("pagination") == "keyset");
  CHECK(users.explain_load({{"skip", 5}}).at("pagination") == "offset");
  CHECK(users.explain_load(R"({"after": [1], "skip": 5})"_json).at("pagination") == "offset");
  CHECK(each(users.load({{"skip", 5}}).rows) == R"(["a"])"_json);
}

TEST_CASE("an epoch column narrows a load, and its text decides") {
  const auto db = store::open(blog_model());
  for (const std::string second : {"00Z", "00.5Z", "01Z"})
    db.collection("User").insert({{"id", second}, {"joined", "2026-01-05T10:00:" + second}});
  const auto spec = R"({"where": {"$gt": ["$it.joined", "2026-01-05T10:00:00.5Z"]},
                        "orderBy": "$it.joined"})"_json;
  CHECK(each(db.entity("User").load(spec).rows) == R"(["00Z", "01Z"])"_json);
  CHECK_THAT(narrative(db.entity("User"), spec), Contains("INDEX User_joined"));
}

TEST_CASE("profiles bind a load and all that it includes") {
  const temp_dir dir;
  open_blog({.path = dir / "db"});
  const auto db = store::open(blog_model(), {.path = dir / "db", .profile = parse_profile(R"({
      "predicates": {"Post": {"$ge": ["$it.stars", 3]}, "User": {"$ne": ["$it.id", "lin"]}}})"_json)});
  const auto users = db.entity("User");
  const auto counted = R"({"select": ["id"], "include": {"posts": {"count": true}}})"_json;
  CHECK(users.load(counted).rows ==
        R"([{"id": "ada", "posts": 2}, {"id": "kid", "posts": 0}])"_json);
  CHECK(!users.get("lin"));
  CHECK(!db.unit_of_work().get("User", "lin"));
  CHECK(db.entity("Post").get(4, R"({"include": {"author": true}})"_json)->at("author").is_null());

  const auto under = [](const json::value& written) {
    return query_options{.profile = parse_profile(written)};
  };
  const auto graph =
      R"({"select": [], "include": {"posts": {"select": ["id"], "include": {"tags": true}}}})"_json;
  CHECK(users.get("ada", graph, under(R"({"predicates": {"Post": {"$lt": ["$it.id", 3]},
                     "Post_Tag": {"$eq": ["$it.Tag_key", "sql"]}}})"_json)) ==
        R"({"posts": [{"id": 1, "tags": [{"name": "sql"}]}]})"_json);
  CHECK(users.load(graph, under({{"maxRows", 6}})).rows.size() == 2);
  CHECK(CODE_OF(users.load(graph, under({{"maxRows", 5}}))) == "JD2007");
  CHECK(CODE_OF(users.load(graph, under(R"({"collections": ["User", "Post"]})"_json))) == "JD0011");
  CHECK(CODE_OF(users.load(R"({"where": {"$eq": ["$it.id", "$who"]}})"_json)) == "JD0011");
  CHECK(CODE_OF(users.load(graph, under({{"refuseFullScan", true}}))) == "JD0011");
  CHECK(users.get("ada", graph, under({{"refuseFullScan", true}})));
}

TEST_CASE("a load stops when it is cancelled, even inside its statement") {
  const auto db = open_blog();
  std::stop_source stop;
  stop.request_stop();
  CHECK(CODE_OF(db.entity("User").load_async(json::object{}, {.cancel = stop.get_token()}).get()) ==
        "MR2012");
  json::value endless = json::object{};
  for (int depth = 0; depth < 16; ++depth)
    endless =
        json::object{{"select", json::array{}},
                     {"include", json::object{{depth % 2 == 0 ? "author" : "posts", endless}}}};
  endless.as_object()["maxDepth"] = 16;
  for (int i = 0; i < 20; ++i) db.collection("Post").insert({{"authorId", "ada"}});
  CHECK(CODE_OF(db.entity("User").load(endless, {.timeout = std::chrono::milliseconds{20}})) ==
        "MR2011");
  CHECK(db.entity("User").load().rows.size() == 3);
}

TEST_CASE("a live load follows every table that it reads") {
  const auto db = open_blog();
  const auto spec =
      R"({"where": {"$eq": ["$it.id", "$who"]}, "include": {"posts": {"include": {"tags": true}}}})"_json;
  const json::object who{{"who", "lin"}};
  const auto source =
      db.watch({{.query = spec, .from = "User", .externals = who, .kind = live_kind::load}});
  json::array rows;
  const auto follow = [&] {
    source.catch_up().get();
    while (const auto event = source.poll()) event->updates.at(0).apply_to(rows);
    CHECK(json_equal(rows, db.entity("User").load(spec, {who}).rows));
  };
  follow();
  db.collection("Post_Tag").insert({{"Post_key", 4}, {"Tag_key", "c++"}});
  follow();
  db.entity("Tag").update("c++", {{"colour", "red"}});
  follow();
  CHECK(rows.at(0).at_pointer("/posts/0/tags/0/colour") == "red");
  db.collection("User").remove("lin");
  follow();
  CHECK(rows.empty());
}

TEST_CASE("an include keeps insertion order, whatever other index its filter has") {
  const auto db = open_blog();
  for (const int score : {3, 1, 2})
    db.collection("User").insert(
        {{"id", std::to_string(score)}, {"score", score}, {"bossId", "lin"}});
  const auto spec = R"({"include": {"reports": {"where": {"$gt": ["$it.score", 0]}}}})"_json;
  CHECK(each(db.entity("User").get("lin", spec)->at("reports")) == R"(["3", "1", "2"])"_json);
  CHECK_THAT(narrative(db.entity("User"), spec), Contains("INDEX User_bossId"));
}

TEST_CASE("a factory gives the call its type, and never sees an absent document") {
  const auto db = open_blog();
  const auto users = db.entity("User");
  const auto names = R"({"select": ["name"], "take": 2})"_json;
  int calls = 0;
  const auto boxed = [&](const json::value& raw) {
    return ++calls, std::make_unique<std::string>(name_of(raw));
  };
  using box = std::unique_ptr<std::string>;
  STATIC_REQUIRE(std::same_as<decltype(users.get("", names)), std::optional<json::value>>);
  STATIC_REQUIRE(std::same_as<decltype(users.get("", names, boxed)), std::optional<box>>);
  STATIC_REQUIRE(
      std::same_as<decltype(users.load_async(names, boxed)), future<page<std::vector<box>>>>);
  STATIC_REQUIRE(!factory<int (*)(int)>);
  STATIC_REQUIRE(!factory<void (*)(json::value)>);

  CHECK(!users.get("nobody", names, boxed));
  CHECK(!users.get_async("nobody", names, boxed).get());
  CHECK(calls == 0);
  CHECK(**users.get("lin", names, boxed) == "Lin");
  const auto listed = users.load_async(names, name_of).get();
  CHECK(listed.rows == lines{"Ada", "Lin"});
  CHECK(listed.cursor == users.load(names).cursor);

  struct own_failure {};
  const auto failing = [](const json::value&) -> int { throw own_failure{}; };
  CHECK_THROWS_AS(users.get("ada", names, failing), own_failure);
  CHECK_THROWS_AS(users.load_async(names, failing).get(), own_failure);
}

TEST_CASE("a collection's reads take a factory too") {
  const auto db = open_blog();
  const auto users = db.collection("User");
  STATIC_REQUIRE(std::same_as<decltype(users.get("", name_of)), std::optional<std::string>>);
  CHECK(users.get("lin", name_of) == "Lin");
  CHECK(users.async().get("lin", name_of).get() == "Lin");
  CHECK(to_vector(users.query("$[0:2]"), name_of) == lines{"Ada", "Lin"});

  struct own_failure {};
  const auto failing = [](const json::value&) -> int { throw own_failure{}; };
  CHECK(!users.get("nobody", failing));
  CHECK(!users.async().get("nobody", failing).get());
  CHECK_THROWS_AS(users.async().get("ada", failing).get(), own_failure);
  CHECK_THROWS_AS(to_vector(users.all(), failing), own_failure);
}

TEST_CASE("each relation can have its own factory") {
  const auto db = open_blog();
  const auto make_post = [](const json::value& raw, std::vector<std::string> tags) {
    return post{from_json<std::string>(raw.at("title")), std::move(tags)};
  };
  const auto make_author = with_relations(
      [](const json::value& raw, std::vector<post> posts, std::optional<card> holds) {
        CHECK(!raw.as_object().contains("posts"));
        return author{name_of(raw), std::move(posts), holds};
      },
      many("posts", with_relations(make_post, many("tags", name_of))),
      one("card", from_json<card>));
  const auto users = db.entity("User");
  const auto spec = R"({"include": {"card": true, "posts": {"include": {"tags": true}}}})"_json;
  const std::vector<author> authors = users.load(spec, make_author).rows;
  CHECK(authors.at(0).posts.at(0).tags == lines{"c++", "sql"});
  CHECK(authors.at(0).holds->id == 7);
  CHECK(authors.at(1).posts.at(0).title == "joins");
  CHECK(!authors.at(1).holds);
  CHECK(CODE_OF(users.load(json::object{}, make_author)) == "JD0032");
}

TEST_CASE("an updatable document keeps the key that its projection leaves out") {
  const auto db = open_blog();
  db.collection("Seat").insert({{"row", "F"}, {"number", 2}, {"price", 5}});
  const auto seats = db.entity("Seat");
  const auto seat = seats.load(R"({"select": ["price"]})"_json, as_updatable).rows.at(0);
  CHECK(seat.document == R"({"price": 5})"_json);
  CHECK(seats.update(seat.key, {{"price", 6}}) == R"({"row": "F", "number": 2, "price": 6})"_json);
  CHECK(db.entity("Card").update_async(7, {{"holder", "ada"}}).get().at("version") == 1);
  CHECK(CODE_OF(db.entity("Card").update(8, {{"holder", "ada"}})) == "JD2006");
}

TEST_CASE("hooks run on every level before the factory, and leave the plan alone") {
  lines seen;
  const auto hide = [&](std::string_view entity, json::object& document) {
    seen.emplace_back(entity);
    document.erase("age");
    return document.at("id") != 2 && document.at("id") != "lin";
  };
  const auto db = open_blog({.after_fetch = {hide}});
  const auto users = db.entity("User");
  const auto spec = R"({"select": ["id", "age"], "include": {"posts": {"select": ["id"]}}})"_json;
  const auto note = [&](const json::value& raw) { return seen.emplace_back("factory"), raw; };
  CHECK(users.get("ada", spec, note) == R"({"id": "ada", "posts": [{"id": 1}, {"id": 3}]})"_json);
  CHECK(seen == lines{"Post", "Post", "Post", "User", "factory"});
  CHECK(!users.get("lin", spec, note));
  CHECK(users.load_async(spec, as_updatable).get().rows.at(1).key == "kid");
  CHECK(db.entity("Post").get(4, R"({"include": {"author": true}})"_json)->at("author").is_null());
  CHECK(users.explain_load(spec) == open_blog().entity("User").explain_load(spec));
  CHECK(db.unit_of_work().get("User", "lin")->at("age") == 64);
  CHECK(db.collection("User").get("lin")->at("age") == 64);  // A put of it must lose nothing.
}

TEST_CASE("the store's row bound holds for all, and counts only what the caller may see") {
  const profile bounds{.max_rows = 3,
                       .predicates = {{"Post", R"({"$gt": ["$it.stars", 1]})"_json}}};
  const temp_dir dir;
  open_blog({.path = dir / "db"});
  const auto db = store::open(blog_model(), {.path = dir / "db", .profile = bounds});
  const auto posts = db.collection("Post");
  CHECK(posts.all().to_array().size() == 3);
  posts.insert({{"authorId", "ada"}, {"stars", 2}});
  CHECK(CODE_OF(posts.all()) == "JD2007");
  CHECK(CODE_OF(posts.async().all().get()) == "JD2007");
}

TEST_CASE("a join that indexes can serve is no full scan, in either order of its loops") {
  const auto db = open_blog();
  const std::string tables = GENERATE(R"("User" u JOIN Post p)", R"(Post p JOIN "User" u)");
  const auto titles = [&](const std::string& test, const profile& bounds) {
    const auto text = "SELECT p.title FROM " + tables + " ON p.authorId = u.id WHERE " + test;
    return db.query(json::value(text), {.profile = bounds}).to_array();
  };
  const profile indexed{.max_rows = 1, .refuse_full_scan = true};
  for (const auto* test : {"u.id = 'lin'", "p.id = 4"})
    CHECK(titles(test, indexed) == R"([{"title": "joins"}])"_json);
  CHECK(CODE_OF(titles("u.age = 64", indexed)) == "JD0011");
  auto young = indexed;
  young.predicates["User"] = R"({"$lt": ["$it.age", 50]})"_json;
  CHECK(titles("u.id = 'lin'", young).empty());

  db.transaction([&] {
    for (int i = 0; i < 2500; ++i)
      db.entity("Post").create({{"authorId", db.entity("User").create({{"score", 1}}).at("id")}});
  });
  for (const auto* test : {"u.score = 1", "p.id > 4"}) {
    const auto text = "SELECT count(*) AS n FROM " + tables + " ON p.authorId = u.id WHERE " + test;
    CHECK(db.query(json::value(text), {.profile = profile{.steps = 100, .refuse_full_scan = true}})
              .to_array() == R"([{"n": 2500}])"_json);
  }
}

TEST_CASE(
    "under a profile, ranges use their indexes, joins their results' bound, and loads their "
    "memory") {
  const auto db = open_blog();
  const auto users = db.entity("User");
  users.update(
      "lin",
      {{"score", 4}, {"joined", "2021-01-01T00:00:00.5Z"}, {"motto", std::string(40'000, 'x')}});
  const query_options indexed{.profile = profile{.refuse_full_scan = true}};
  for (const auto* test :
       {R"({"$gt": ["$it.score", 3]})", R"({"$le": ["$it.joined", "2021-01-01T00:00:00Z"]})"}) {
    const auto where = parse_json(test);
    CHECK(each(users.load({{"where", where}, {"take", 5}}, indexed).rows) == json::array{"lin"});
    const json::object query{
        {"$for", json::object{{"it", "$.User[*]"}}}, {"$where", where}, {"$return", "$it.id"}};
    CHECK(db.query(query, indexed).to_array() == json::array{"lin"});
  }
  CHECK(db.query("select u.id from \"User\" u join Card c on c.id = u.cardId",
                 {.profile = profile{.max_rows = 1}})
            .to_array()
            .size() == 1);
  CHECK(CODE_OF(users.load(json::object{}, {.profile = profile{.memory_bytes = 30'000}})) ==
        "JQ2009");
  CHECK(CODE_OF(users.load(R"({"where": {"$eq": ["$it.card.id", 7]}})"_json)) == "JD0032");
}

TEST_CASE("a page by an epoch column starts in its index, and follows the text") {
  const auto db = open_blog();
  // The first two share a millisecond, and the third is the earliest but sorts after them.
  const auto times =
      R"({"a": "00.0001Z", "b": "00.0002Z", "c": "00Z", "d": "00Z", "e": "09Z"})"_json;
  for (const auto& [id, second] : times.as_object())
    db.collection("User").insert(
        {{"id", id}, {"joined", "2026-01-05T10:00:" + std::string{second.as_string()}}});
  const auto [direction, expected] = GENERATE(table<std::string, std::string>(
      {{"asc", R"([["ada"],["kid"],["lin"],["a"],["b"],["c"],["d"],["e"]])"},
       {"desc", R"([["e"],["c"],["d"],["b"],["a"],["ada"],["kid"],["lin"]])"}}));
  auto spec =
      parse_json(R"({"take": 1, "orderBy": {"$key": "$it.joined", "$dir": ")" + direction + "\"}}");
  CHECK(to_json(pages_of(db.entity("User"), spec)) == expected);
  spec.as_object()["after"] = json::array{"2026-01-05T10:00:00Z", "c"};
  CHECK_THAT(narrative(db.entity("User"), spec), Contains("User_joined") && !Contains("SCAN User"));
}
