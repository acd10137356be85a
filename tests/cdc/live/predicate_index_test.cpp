#include "cdc/live/predicate_index.hpp"

#include "engine/storage/sqlite/connection.hpp"
#include "tests/support/support.hpp"

using namespace millrace;

namespace {

using queries = std::set<predicate_index::query_id>;
using tests = std::vector<range_test>;

key_range between(const char* member, const json::value& least, const json::value& greatest) {
  return {{member}, index_key(least), index_key(greatest)};
}

key_range equal_to(const char* member, const json::value& value) {
  return between(member, value, value);
}

struct indexed {
  predicate_index index;
  sqlite::connection db{{}};

  queries matches(const json::value& document) {
    auto image = db.query("SELECT jsonb(?)", to_json(document));
    image.step();
    queries found;
    index.each_match(image.bytes(0), [&](auto query) { found.insert(query); });
    return found;
  }
};

}  // namespace

TEST_CASE_METHOD(indexed, "predicate_index: a document reaches only the queries that it may suit") {
  const tests either{{equal_to("city", "Oslo"), between("total", 10, 20)}};
  const tests paid{{equal_to("paid", 1)}};
  index.add(1, either);
  index.add(2, paid);
  CHECK(index.add(3, {}) == nullptr);
  CHECK(matches({{"city", "Oslo"}}) == queries{1, 3});
  CHECK(matches({{"city", "Rome"}, {"total", 20}, {"paid", true}}) == queries{1, 2, 3});
  CHECK(matches({{"total", 20.5}}) == queries{3});
  index.remove(3, nullptr);
  CHECK(matches({{"total", "15"}}).empty());
}

TEST_CASE_METHOD(indexed, "predicate_index: a query is indexed by its least shared test") {
  const tests open{{equal_to("state", "open")}};
  const tests open_and_mine{{equal_to("state", "open")}, {equal_to("owner", 7)}};
  index.add(1, open);
  CHECK(index.add(2, open_and_mine) == &open_and_mine[1]);
  CHECK(matches({{"state", "open"}, {"owner", 8}}) == queries{1});
}

TEST_CASE_METHOD(indexed, "predicate_index: it agrees with a scan as ranges come and go") {
  struct added {
    std::uint64_t least, greatest;
    tests all;
  };
  std::map<predicate_index::query_id, added> model;
  std::mt19937_64 random{1};
  for (int step = 0; step < 2000; ++step) {
    const auto query = random() % 100;
    if (const auto old = model.find(query); old != model.end()) {
      index.remove(query, old->second.all.data());
      model.erase(old);
    } else {
      const auto least = random() % 40;
      const auto greatest = least + random() % 10;
      model[query] = {least, greatest, {{between("n", least, greatest)}}};
      index.add(query, model[query].all);
    }
    const auto value = random() % 50;
    queries expected;
    for (const auto& [id, one] : model)
      if (one.least <= value && value <= one.greatest) expected.insert(id);
    REQUIRE(matches({{"n", value}}) == expected);
  }
}
