// Entities must give the answers that the evaluator, plain SQL and @jarenjs/db give.
#include <boost/algorithm/string/replace.hpp>
#include <sqlite3.h>

#include "engine/documents/keys.hpp"
#include "engine/json/sort_key.hpp"
#include "tests/engine/query/planner/random_query.hpp"
#include "tests/support/blog.hpp"
#include "tests/support/query_suite.hpp"

namespace millrace::test {
namespace {

template <class Run>
std::optional<json::array> unless_refused(const Run& run) {
  try {
    return run();
  } catch (const error&) {
    return std::nullopt;
  }
}

// The entities a and b, which the join table c links, or else a collection c.
struct linked_world {
  explicit linked_world(std::uint64_t seed)
      : random{seed, true}, links{seed % 2 == 0}, db{store::open(model_for(seed))} {
    for (const auto* name : {"a", "b", "c"}) {
      for (int tries = 0; tries < 50; ++tries)
        unless_refused([&] { return db.collection(name).insert(next_for(name)), json::array{}; });
      input.as_object()[name] = db.collection(name).all().to_array();
    }
  }

  json::value model_for(std::uint64_t seed) const {
    auto model = R"({"$model": "0.1", "entities": {"a": {"schema": {"properties": {
      "id": {"type": "integer", "x-entity": {"key": true}}, "n": {"type": "integer"},
      "r": {"type": "number"}, "s": {"type": "string"}, "b": {"type": "boolean"}, "u": {}, "x": {}}}}}})"_json;
    auto& entities = model.at("entities").as_object();
    entities["b"] = json::value(entities.at("a"));
    auto& own = entities.at("a").at_pointer("/schema/properties").as_object();
    if (seed % 4 < 2) own.at("id").at("type") = "string";
    if (seed % 3 != 0)
      for (const auto* name : {"n", "r", "s", "b"})
        own.at(name).as_object()["x-entity"] = json::object{{"index", true}};
    if (links)
      own["bs"] = R"({"x-entity": {"relation": {"to": "b", "many": true, "through": "c"}}})"_json;
    else
      model.as_object()["collections"] =
          R"({"c": {"schema": {}, "key": null, "identity": "integer"}})"_json;
    return model;
  }

  json::value next_for(std::string_view table) {
    if (links && table == "c") return {{"a_key", any_key("a")}, {"b_key", any_key("b")}};
    return random.document(false);
  }

  json::value any_key(std::string_view table) {
    const auto& rows = input.at(table).as_array();
    return rows.empty() ? json::value() : rows[picks.below(rows.size())].at("id");
  }

  // A join table has other members than the generator knows.
  json::value retarget(const json::value& written) const {
    if (!links) return written;
    auto text = to_json(written);
    for (int i = 0; i < 4; ++i) {
      if (text.find(fmt::format(R"("v{}":"$.c[*]")", i)) == std::string::npos &&
          text.find(fmt::format(" c v{}", i)) == std::string::npos)
        continue;
      for (const auto* name : {"id", "n", "r", "s", "b", "u", "x"})
        boost::replace_all(text, fmt::format("v{}.{}", i, name),
                           fmt::format("v{}.{}", i, *name < 'r' ? "(b)" : "(a)"));
    }
    boost::replace_all(text, "(a)", "a_key");
    boost::replace_all(text, "(b)", "b_key");
    return parse_json(text);
  }

  json::array evaluate(const json::value& written, const json::object& externals) const {
    return evaluate_over(input, db, written, externals);
  }

  random_query random;
  random_json picks{1};
  bool links;
  store db;
  json::value input = json::object{};
};

// The `$where` of a random query that has one loop over a table and nothing else, with `$it`.
std::optional<json::value> random_filter(random_query& random) {
  const auto written = random.query();
  const auto* where = written.as_object().if_contains("$where");
  if (where == nullptr) return std::nullopt;
  const auto text = boost::replace_all_copy(to_json(*where), "$v0", "$it");
  if (text.find("$v") != std::string::npos || text.find("$k") != std::string::npos)
    return std::nullopt;
  return parse_json(text);
}

// As the load documents it: by each term, with the absent at one end, and then by key.
void sort_rows(json::array& rows, const json::array& terms) {
  const auto before = [&](const json::value& a, const json::value& b) {
    for (const auto& term : terms) {
      const auto rank = [&](const json::value& row) {
        const auto* value = row.as_object().if_contains(term.at("$key").as_string().subview(4));
        if (value != nullptr && !value->is_null()) return "1" + sort_key(*value);
        return std::string{term.at("$empty") == "least" ? "0" : "2"};
      };
      if (rank(a) != rank(b)) return (rank(a) < rank(b)) == (term.at("$dir") == "asc");
    }
    return sort_key(a.at("id")) < sort_key(b.at("id"));
  };
  std::sort(rows.begin(), rows.end(), before);
}

json::value chinook_model(const json::object& tables) {
  json::object entities;
  for (const auto& [name, rows] : tables) {
    if (name == "PlaylistTrack") continue;
    json::object properties;
    for (const auto& row : rows.as_array())
      for (const auto& [member, value] : row.as_object())
        if (!value.is_null())
          properties[member] = json::object{{"type", value.is_string()   ? "string"
                                                     : value.is_double() ? "number"
                                                                         : "integer"}};
    properties.at(std::string{name} + "Id").as_object()["x-entity"] = json::object{{"key", true}};
    entities[name] = json::object{{"schema", json::object{{"properties", properties}}}};
  }
  const auto relations = R"({
    "Artist": {"albums": ["Album", "ArtistId"]}, "Album": {"tracks": ["Track", "AlbumId"]},
    "Genre": {"tracks": ["Track", "GenreId"]}, "MediaType": {"tracks": ["Track", "MediaTypeId"]},
    "Employee": {"reports": ["Employee", "ReportsTo"], "customers": ["Customer", "SupportRepId"]},
    "Customer": {"invoices": ["Invoice", "CustomerId"]}, "Invoice": {"lines": ["InvoiceLine", "InvoiceId"]},
    "Track": {"sales": ["InvoiceLine", "TrackId"]}, "Playlist": {"tracks": ["Track"]}})"_json;
  for (const auto& [owner, members] : relations.as_object())
    for (const auto& [name, ends] : members.as_object()) {
      json::object relation{{"to", ends.at(0)}, {"many", true}};
      if (ends.as_array().size() > 1)
        relation.insert({{"via", ends.at(1)}, {"onDelete", "restrict"}});
      entities.at(owner).at_pointer("/schema/properties").as_object()[name] =
          json::object{{"x-entity", json::object{{"relation", relation}}}};
    }
  return {{"$model", "0.1"}, {"entities", entities}};
}

// Counts the statements that run on the connections that open while it lives.
struct statement_counter {
  statement_counter() { sqlite3_auto_extension(reinterpret_cast<void (*)()>(&attach)); }
  statement_counter(const statement_counter&) = delete;
  ~statement_counter() { sqlite3_cancel_auto_extension(reinterpret_cast<void (*)()>(&attach)); }

  static int attach(sqlite3* db, char**, const void*) {
    const auto count = [](unsigned, void*, void*, void*) { return ++on_this_thread, 0; };
    return sqlite3_trace_v2(db, SQLITE_TRACE_STMT, count, nullptr);
  }

  static inline thread_local int on_this_thread = 0;
};

}  // namespace

TEST_CASE("the store passes the entity cases of the query suite") {
  const auto folder = shared_path("conformance/query");
  if (!folder) return;
  std::size_t cases = 0;
  for (const auto& suite : query_suites(*folder)) {
    if (!suite.contains("model")) continue;
    const auto db = store::open(suite.at("model"));
    for (const auto& [name, rows] : suite.at("documents").as_object())
      for (const auto& row : rows.as_array()) db.collection(name).insert(row);
    cases += check_cases(suite, [&](const json::value& query, const json::object& externals) {
      return db.query(query, {externals}).to_array();
    });
  }
  CHECK(cases == 87);
}

TEST_CASE("queries and SQL join entities, join tables and collections along their indexes") {
  const auto db = open_blog();
  db.collection("audits").insert({{"id", 1}, {"user", "lin"}});
  const json::value joined = R"(SELECT u.name, l.Tag_key AS tag FROM audits a
      JOIN "User" u ON u.id = a.user JOIN Post p ON p.authorId = u.id
      JOIN Post_Tag l ON l.Post_key = p.id WHERE a.id = 1)";
  // Tables this small would otherwise be read whole.
  const query_options searching{.strict = true, .profile = profile{.refuse_full_scan = true}};
  CHECK(db.query(joined, searching).to_array() == R"([{"name": "Lin", "tag": "sql"}])"_json);
  const auto plan = db.explain(joined, searching);
  for (const auto& scan : plan.at("scans").as_array())
    CHECK_THAT(to_json(scan.at("scanNarrative")), !Catch::Contains("SCAN"));
  const auto names =
      R"({"$for": {"u": "$[*]"}, "$where": {"$gt": ["$u.score", 1]}, "$return": "$u.name"})"_json;
  CHECK(db.collection("User").explain(names).at("indexes") == R"(["User_score"])"_json);
  CHECK_THAT(to_json(db.collection("User").explain(names).at("sql")), !Catch::Contains("doc"));
}

TEST_CASE("the store agrees with the evaluator on random joins of entities") {
  std::size_t answers = 0;
  for (std::uint64_t seed = 0; seed < 36; ++seed) {
    linked_world at{seed};
    for (int i = 0; i < 50; ++i) {
      const auto written = at.retarget(i % 3 == 2 ? at.random.select() : at.random.query());
      const json::object externals{{"p", at.random.value()}};
      const auto expected = unless_refused([&] { return at.evaluate(written, externals); });
      if (!expected) continue;
      INFO("seed " << seed << ": " << to_json(written) << " with " << to_json(externals));
      const auto found = at.db.query(written, {externals}).to_array();
      CAPTURE(found, *expected);
      CHECK(json_equal(found, *expected));
      answers += expected->empty() ? 0 : 1;
    }
  }
  CHECK(answers > 600);
}

TEST_CASE("a load's pages agree with the evaluator on random filters and orders") {
  std::size_t rows_seen = 0;
  for (std::uint64_t seed = 0; seed < 36; ++seed) {
    linked_world at{seed};
    for (int i = 0; i < 150; ++i) {
      const auto where = i % 10 == 0 ? json::value(true) : random_filter(at.random);
      const json::object externals{{"p", at.random.value()}};
      if (!where) continue;
      const json::value query{
          {"$for", json::object{{"it", "$.a[*]"}}}, {"$where", *where}, {"$return", "$it"}};
      auto expected = unless_refused([&] { return at.evaluate(query, externals); });
      if (!expected) continue;
      json::array terms;
      for (auto count = 1 + at.picks.below(2); count > 0; --count)
        terms.push_back(json::object{
            {"$key",
             fmt::format("$it.{}", std::array{"id", "n", "r", "s", "b", "u"}[at.picks.below(6)])},
            {"$dir", at.picks.below(2) == 0 ? "asc" : "desc"},
            {"$empty", at.picks.below(2) == 0 ? "least" : "greatest"}});
      sort_rows(*expected, terms);
      json::object spec{{"where", *where}, {"orderBy", terms}, {"take", 1 + at.picks.below(3)}};
      INFO("seed " << seed << ": " << to_json(spec) << " with " << to_json(externals));
      json::array found;
      do {
        const auto next = at.db.entity("a").load(spec, {externals});
        found.insert(found.end(), next.rows.begin(), next.rows.end());
        spec["after"] = next.cursor.value_or(nullptr);
      } while (!spec.at("after").is_null() && found.size() <= expected->size());
      REQUIRE(json_equal(found, *expected));
      rows_seen += found.size();
    }
  }
  CHECK(rows_seen > 2000);
}

TEST_CASE("Chinook saves as one unit of work, and its graph loads in one statement") {
  const auto file = shared_path("data/chinook.json");
  if (!file) return;
  auto tables = parse_json(read_file(*file)).as_object();
  const temp_dir dir;
  const statement_counter counter;
  const auto db = store::open(chinook_model(tables), {.path = dir / "db"});
  for (auto& playlist : tables.at("Playlist").as_array())
    playlist.as_object()["tracks"].emplace_array();
  for (const auto& link : tables.at("PlaylistTrack").as_array())
    tables.at("Playlist")
        .at(link.at("PlaylistId").as_int64() - 1)
        .at("tracks")
        .as_array()
        .push_back(link.at("TrackId"));
  tables.erase("PlaylistTrack");
  std::ranges::reverse(tables.at("Employee").as_array());  // So that each comes before its boss.

  auto work = db.unit_of_work();
  for (auto& [name, rows] : tables)
    for (auto row : rows.as_array()) {
      if (name == "Employee" && row.at("ReportsTo").is_null()) row.as_object().erase("ReportsTo");
      work.add(name, std::move(row));
    }
  const auto report = work.save();
  CHECK(report.inserted == 6892);
  CHECK(report.join_inserted == 8715);
  CHECK(report.statements.size() < 180);

  const auto artists = db.entity("Artist");
  artists.get(1);  // Opens the read connection.
  statement_counter::on_this_thread = 0;
  const auto graph = artists.load(R"({"include": {"albums": {"include": {"tracks": true}}}})"_json);
  CHECK(statement_counter::on_this_thread == 1);
  json::array tracks;
  for (const auto& artist : graph.rows)
    for (const auto& album : artist.at("albums").as_array())
      for (const auto& track : album.at("tracks").as_array()) {
        REQUIRE((album.at("ArtistId") == artist.at("ArtistId") &&
                 track.at("AlbumId") == album.at("AlbumId")));
        tracks.push_back(track);
      }
  std::ranges::sort(tracks, {},
                    [](const json::value& track) { return track.at("TrackId").as_int64(); });
  CHECK(graph.rows.size() == 275);
  CHECK(json_equal(tracks, tables.at("Track")));
  CHECK(db.entity("Playlist")
            .get(1, R"({"include": {"tracks": {"count": true}}})"_json)
            ->at("tracks") == 3290);

  const std::string revenue =
      R"(SELECT c.Country AS country, round(sum(l.UnitPrice * l.Quantity), 2) AS revenue
      FROM Customer c JOIN Invoice i ON i.CustomerId = c.CustomerId
      JOIN InvoiceLine l ON l.InvoiceId = i.InvoiceId GROUP BY c.Country ORDER BY revenue DESC, country)";
  json::array in_sqlite;
  auto plain = back_door(dir / "db");
  for (auto row = plain.query(revenue); row.step();)
    in_sqlite.push_back(json::object{{"country", row.scalar(0)}, {"revenue", row.scalar(1)}});
  CHECK(in_sqlite.size() == 24);
  CHECK(json_equal(db.query(json::value(revenue)).to_array(), in_sqlite));
}

TEST_CASE("files that @jarenjs/db wrote read the same here, and take writes") {
  const std::string name = GENERATE("collections", "entities");
  const auto folder = std::filesystem::path{MILLRACE_SOURCE_DIR} / "tests/engine/entities/jaren";
  const auto theirs = parse_json(read_file(folder / (name + ".json")));
  const temp_dir dir;
  std::filesystem::copy_file(folder / (name + ".sqlite"), dir / "db");
  const auto db = store::open(theirs.at("model"), {.path = dir / "db", .capture = true});
  for (const auto& load : theirs.at("loads").as_array())
    CHECK(json_equal(db.entity(load.at("from").as_string()).load(load.at("spec")).rows,
                     load.at("found")));
  CHECK(db.check().problems.empty());
  const auto& gets = theirs.at("gets").as_array();
  for (const auto& get : gets) {
    INFO(to_json(get));
    const auto from = db.collection(get.at("from").as_string());
    CHECK(json_equal(from.get(get.at("key")).value_or(nullptr), get.at("found")));
    from.put(get.at("found"), get.at("key"));
  }
  CHECK(db.position() == 0);
  for (auto get = gets.rbegin(); get != gets.rend(); ++get)
    CHECK(db.collection(get->at("from").as_string()).remove(get->at("key")));
}

TEST_CASE("a number in a text key is spelled as SQLite spells it") {
  sqlite::connection db{{}};
  random_json random{7};
  std::size_t unlike = 0;
  for (int i = 0; i < 20'000; ++i) {
    const auto digits = std::to_string(1 + random.below(SIZE_MAX / 2)).substr(0, 1 + i % 17);
    const auto power =
        static_cast<int>(random.below(i % 5 == 0 ? 600 : 50)) - (i % 5 == 0 ? 320 : 30);
    const json::value number =
        std::strtod(fmt::format("{}{}e{}", i % 7 == 0 ? "-" : "", digits, power).c_str(), nullptr);
    const auto spelled = number_as_key(number);
    INFO(to_json(number));
    REQUIRE(std::strtod(spelled.as_string().c_str(), nullptr) == number.as_double());
    unlike += spelled != db.scalar("SELECT CAST(CAST(? AS REAL) AS TEXT)", number) ? 1 : 0;
  }
  // SQLite's arithmetic is not exact, so now and then its 17th digit differs.
  if (sqlite3_libversion_number() / 1000 == 3054) CHECK(unlike < 20);
  CHECK(number_as_key(9007199254740993) == "9007199254740993.0");
  CHECK(number_as_key(100000000000000001) == "100000000000000001.0");
}

}  // namespace millrace::test
