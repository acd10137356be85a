#include "engine/storage/sqlite/jsonb.hpp"

#include "engine/storage/sqlite/connection.hpp"
#include "tests/support/random_json.hpp"
#include "tests/support/support.hpp"

using namespace millrace;
using namespace millrace::test;

namespace {

std::string encoded(sqlite::connection& db, std::string_view text) {
  auto row = db.query("SELECT jsonb(?)", text);
  row.step();
  return std::string{row.bytes(0)};
}

}  // namespace

TEST_CASE("the reader returns what SQLite encoded") {
  sqlite::connection db{{}};
  random_json random{1};
  for (int i = 0; i < 3000; ++i) {
    const auto value = random.value();
    const auto other = random.value(1);
    const auto blob = encoded(db, to_json(value));
    REQUIRE(to_json(jsonb::decode(blob)) == to_json(value));
    REQUIRE(jsonb::holds(blob, value));
    REQUIRE(jsonb::holds(blob, other) == json_equal(value, other));
    REQUIRE(jsonb::equal(blob, encoded(db, to_json(other))) == json_equal(value, other));
  }
}

TEST_CASE("damaged bytes are refused, or read as SQLite reads them") {
  sqlite::connection db{{}};
  random_json random{2};
  int refused = 0;
  int agreed = 0;
  for (int i = 0; i < 20'000; ++i) {
    auto blob = encoded(db, to_json(random.object(2)));
    blob[random.below(blob.size())] = static_cast<char>(random.below(256));
    try {
      const auto ours = jsonb::decode(blob);
      if (db.scalar("SELECT json_valid(?, 8)", sqlite::blob{blob}) != 1) continue;
      // Duplicate members are left out: the text parser keeps the last, and SQLite the first.
      const auto text = db.scalar("SELECT json(?)", sqlite::blob{blob});
      const auto members = "SELECT count(*) = count(DISTINCT fullkey) FROM json_tree(?)";
      if (db.scalar(members, sqlite::blob{blob}) != 1) continue;
      const auto theirs = parse_json(text.as_string());
      REQUIRE(json_equal(ours, theirs));
      ++agreed;
    } catch (const error&) {
      ++refused;
    }
  }
  CHECK(refused > 1000);
  CHECK(agreed > 1000);
}

TEST_CASE("equal values are equal whatever their bytes") {
  sqlite::connection db{{}};
  const auto same = [&](std::string_view a, std::string_view b) {
    return jsonb::equal(encoded(db, a), encoded(db, b));
  };
  CHECK(same(R"({"a":1,"b":["\u0041"]})", R"({"b":["A"],"a":1.0})"));
  CHECK_FALSE(same(R"({"a":1})", R"({"a":1,"b":2})"));
  CHECK_FALSE(same("[1,2]", "[2,1]"));
}

TEST_CASE("only the named members are decoded") {
  sqlite::connection db{{}};
  const std::vector<std::string> names{"b", "z"};
  CHECK(jsonb::decode_members(encoded(db, R"({"a":1,"b":{"a":2}})"), names) ==
        R"({"b":{"a":2}})"_json);
}

TEST_CASE("a SQLite below the floor is refused by its version") {
  CHECK_THAT(error_of([] { sqlite::require_supported(3'051'002); }).what(),
             Catch::StartsWith("JD0001: SQLite 3.51.2 "));
  CHECK_NOTHROW(sqlite::require_supported(3'051'003));
}
