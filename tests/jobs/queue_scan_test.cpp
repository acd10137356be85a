#include "jobs/queue_scan.hpp"

#include "tests/jobs/queue_file.hpp"

using namespace millrace;
using namespace millrace::jobs;

TEST_CASE_METHOD(queue_file, "queue_scan: a kind has work from when its job is due") {
  CHECK_FALSE(scan_queue(db, now).kinds.at(0).has_work);
  CHECK_FALSE(scan_queue(db, now).next_due);

  add({.delay = 5s});
  CHECK_FALSE(scan_queue(db, now).kinds.at(0).has_work);
  CHECK(scan_queue(db, now).next_due == now + 5s);

  const auto later = scan_queue(db, now + 5s);
  CHECK(later.kinds.at(0).row.name == "mail");
  CHECK(later.kinds.at(0).has_work);
  CHECK_FALSE(later.next_due);
}

TEST_CASE_METHOD(queue_file, "queue_scan: a finished job needs upkeep once it is old") {
  add();
  end(take().at(0));
  const auto scan = scan_queue(db, now);
  CHECK(scan.need_upkeep.empty());
  REQUIRE(scan.next_due);
  CHECK(scan_queue(db, *scan.next_due).need_upkeep == std::vector<std::string>{"mail"});
}
