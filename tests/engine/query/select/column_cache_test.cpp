// Whatever the column cache holds, a query sees the table as it is.
#include "tests/engine/query/select/ledger.hpp"

namespace millrace::test {
namespace {

constexpr auto totals = "select count(*), sum(total), sum(id * who), max(note) from bills";

struct cached_ledger {
  cached_ledger() { fill_ledger(db, 3000); }

  options settings(std::size_t cache_bytes, bool trims = false) const {
    options made{.path = folder / "a.db",
                 .durability = durability::normal,
                 .capture = is_logged,
                 .column_cache_bytes = cache_bytes};
    if (trims) made.retention.bytes = 0;
    return made;
  }

  /// Leaves the columns in the cache.
  void check_current() const {
    const auto expected = answer(uncached, totals);
    for (int run = 0; run < 3; ++run) CHECK(answer(db, totals) == expected);
    CHECK(measured(db, totals, "cachedRows") > 0);
  }

  static void write(const store& through, int id) {
    const auto bills = through.collection("bills");
    bills.increment(id, "/total", 100);
    bills.remove(id + 1500);
    bills.insert({{"id", -id}, {"who", 1}, {"total", 0.01}});
    bills.insert({{"id", 5000 + id}, {"who", 2}, {"note", fmt::format("z{}", id)}});
  }

  const bool is_logged = GENERATE(true, false);
  const temp_dir folder;
  const store db = store::open(ledger_model(), settings(options{}.column_cache_bytes));
  const store uncached = store::open(ledger_model(), settings(0));
};

TEST_CASE_METHOD(cached_ledger, "cached columns follow the writes of this store and of others") {
  check_current();
  CHECK(measured(uncached, totals, "cachedRows") == 0);
  for (int id = 1; id <= 4; ++id) {
    write(id % 2 == 0 ? db : uncached, id);
    check_current();
  }
  db.collection("bills").remove_where("id between 100 and 2900");
  check_current();
}

TEST_CASE_METHOD(cached_ledger, "cached columns keep nothing of a transaction that is undone") {
  check_current();
  const auto before = answer(db, totals);
  CHECK_THROWS_AS(db.transaction([&] {
    write(db, 1);
    for (int run = 0; run < 3; ++run) CHECK(answer(db, totals) != before);
    throw std::logic_error{"undo"};
  }),
                  std::logic_error);
  CHECK(answer(db, totals) == before);
  write(db, 2);
  check_current();
}

TEST_CASE_METHOD(cached_ledger, "cached columns follow writes that have left the log") {
  check_current();
  const auto cached_at = db.position();
  const auto trimmer = store::open(ledger_model(), settings(0, true));
  for (int id = 1; id <= 4; ++id) write(trimmer, id);
  if (is_logged) REQUIRE(CODE_OF(db.changes({.after = cached_at})) == "MR2009");
  check_current();
}

TEST_CASE_METHOD(cached_ledger, "columns that do not fit the cache are read from the table") {
  const auto small = store::open(ledger_model(), settings(1000));
  for (int run = 0; run < 3; ++run) CHECK(answer(small, totals) == answer(uncached, totals));
  CHECK(measured(small, totals, "cachedRows") == 0);
}

}  // namespace
}  // namespace millrace::test
