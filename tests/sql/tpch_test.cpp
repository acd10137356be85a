#include "tests/reference/tpch.hpp"

#include <fmt/format.h>

#include "millrace/millrace.hpp"
#include "tests/sql/needs_postgres.hpp"

namespace millrace::test {
namespace {

class tpch_fixture {
public:
  tpch_fixture(const std::filesystem::path& folder, bool as_views)
      : suite_{folder}, as_views_{as_views}, ours_{store::open(suite_.model(), settings_)} {
    suite_.load(ours_, theirs_, 1);
    if (as_views) {
      for (const auto& query : suite_.queries())
        settings_.views[query.name] = {.query = query.sql.c_str(), .incremental = true};
      ours_.close();
      ours_ = store::open(suite_.model(), settings_);
    }
    REQUIRE(suite_.queries().size() == 22);
  }

  /// A query's later runs read the columns that its first left in the cache.
  void check_answers(int runs) const {
    for (const auto& query : suite_.queries()) {
      const auto expected = theirs_.query(query.sql);
      for (int run = 1; run <= (as_views_ ? 1 : runs); ++run) {
        CAPTURE(query.name, run);
        REQUIRE_FALSE(expected.rows.empty());
        const auto result =
            as_views_ ? ours_.view(query.name).rows() : ours_.query(query.sql.c_str()).to_array();
        CHECK(query.difference(result, expected).value_or("none") == "none");
      }
    }
  }

  /// Adds the rows of a second copy whose `column`, a key, is below `end` in the first.
  void insert(const std::string& table, const char* column, int end) const {
    json::array added;
    for (const auto& row : suite_.documents(table, 1))
      if (row.at(column).as_int64() < 100'000 + end) added.push_back(row);
    REQUIRE_FALSE(added.empty());
    theirs_.insert(table, added);
    ours_.transaction([&] {
      for (const auto& row : added) ours_.collection(table).insert(row);
    });
  }

  void update(const char* table, const char* where, const char* column,
              const json::value& to) const {
    ours_.collection(table).update_where(where, {{column, to}});
    const auto text = to.is_string() ? to.get_string().c_str() : to_json(to);
    theirs_.execute(fmt::format("update {} set {} = '{}' where {}", table, column, text, where));
  }

  void remove(const char* table, const char* where) const {
    ours_.collection(table).remove_where(where);
    theirs_.execute(fmt::format("delete from {} where {}", table, where));
  }

private:
  temp_dir files_;
  reference::tpch suite_;
  reference::postgres theirs_;
  bool as_views_;
  options settings_{.path = files_ / "tpch.db", .capture = true};
  store ours_;
};

void follow_writes(bool as_views) {
  const auto folder = shared_path("yardsticks/tpch");
  if (!folder || !has_postgres()) return;
  const tpch_fixture both{*folder, as_views};
  both.check_answers(3);

  INFO("after a few writes");
  both.update("lineitem", "l_orderkey % 500 = 1", "l_discount", 0.055);
  both.update("lineitem", "l_orderkey % 700 = 2", "l_shipdate", "1995-09-15");
  both.update("customer", "c_custkey % 90 = 0", "c_mktsegment", "BUILDING");
  both.update("supplier", "s_suppkey % 25 = 0", "s_nationkey", 7);
  both.remove("orders", "o_orderkey % 400 = 3");
  both.remove("lineitem", "l_orderkey % 400 = 3");
  both.remove("partsupp", "ps_partkey % 100 = 4");
  both.insert("customer", "c_custkey", 200);
  both.insert("orders", "o_orderkey", 300);
  both.insert("lineitem", "l_orderkey", 300);
  both.check_answers(2);

  INFO("after writes to much of the data");
  both.update("orders", "o_orderkey % 3 = 0", "o_orderpriority", "2-HIGH");
  both.remove("lineitem", "l_quantity < 8 or l_orderkey between 20000 and 25000");
  both.insert("part", "p_partkey", 2001);
  both.insert("supplier", "s_suppkey", 101);
  both.insert("partsupp", "ps_partkey", 1000);
  both.check_answers(2);
}

TEST_CASE("the TPC-H queries give PostgreSQL's answers, again and again, and after writes") {
  follow_writes(false);
}

TEST_CASE("the TPC-H queries give PostgreSQL's answers as incremental views") {
  follow_writes(true);
}

}  // namespace
}  // namespace millrace::test
