#include "cdc/log/change_finder.hpp"

#include "tests/support/log.hpp"

using namespace millrace;
using namespace millrace::test;

namespace {

struct searched_log : empty_file {
  change_finder finder;

  void change(std::string_view collection, int second) {
    commit({insert_into(collection)}, at_second(second));
  }

  std::optional<timestamp> find_order(log_position after, bool is_committed = true) {
    return finder.find(db, {"orders"}, after, is_committed);
  }
};

}  // namespace

TEST_CASE_METHOD(searched_log, "the finder gives the first change after any position") {
  change("notes", 1);
  change("orders", 2);
  change("notes", 3);
  change("orders", 4);
  CHECK(find_order(0) == at_second(2));
  CHECK(find_order(1) == at_second(2));
  CHECK(find_order(2) == at_second(4));
  CHECK_FALSE(find_order(4));
  CHECK(find_order(0) == at_second(2));
  CHECK(finder.find(db, {"notes", "orders"}, 0, true) == at_second(1));
}

TEST_CASE_METHOD(searched_log, "the finder reads other collections' changes only once") {
  change("notes", 1);
  CHECK_FALSE(find_order(0));
  db.run("UPDATE _millrace_log SET changes = x'ff'");  // Reading it again would throw.
  change("orders", 2);
  CHECK(find_order(0) == at_second(2));
}

TEST_CASE_METHOD(searched_log, "the finder does not remember changes that may be rolled back") {
  db.run("BEGIN");
  change("notes", 1);
  CHECK_FALSE(find_order(0, false));
  db.run("ROLLBACK");
  change("orders", 2);
  CHECK(find_order(0) == at_second(2));
}

TEST_CASE_METHOD(searched_log, "the finder shows an older snapshot no change from its future") {
  change("notes", 1);
  change("orders", 2);
  CHECK(find_order(0) == at_second(2));
  empty_file older;
  older.commit({insert_into("notes")}, at_second(1));
  CHECK_FALSE(finder.find(older.db, {"orders"}, 0, true));
}
