#include "engine/storage/change_log.hpp"

#include "tests/support/invariant.hpp"
#include "tests/support/log.hpp"

using namespace millrace;
using namespace millrace::test;
using namespace std::chrono_literals;

namespace {

constexpr log_retention keep_nothing{.age = 0s, .bytes = 0};

// Positions 1 and 2 are from second 10, 3 and 4 from second 20, and 5 and 6 from second 30.
struct three_commits : empty_file {
  std::uint64_t chunk_bytes = 0;

  three_commits() {
    for (const int second : {10, 20, 30})
      commit({insert_into("t"), insert_into("t")}, at_second(second));
    chunk_bytes = log.end().bytes / 3;
  }

  bool trim(const log_retention& keep, log_position limit = 6) {
    return log.trim(keep, at_second(30), limit, log_chunk_bytes);
  }
};

}  // namespace

TEST_CASE_METHOD(empty_file, "a new log is empty at position 0") {
  CHECK(log.head() == 0);
  CHECK(log.trimmed() == 0);
  CHECK(log.read(0).empty());
  CHECK_FALSE(log.backlog_after(0));
}

TEST_CASE_METHOD(three_commits, "a scan starts inside a chunk, and stops when it is told to") {
  CHECK(scanned(3) == positions{4, 5, 6});
  CHECK(scanned(6).empty());
  CHECK(scanned(UINT64_MAX).empty());
  int visits = 0;
  log.scan(0, [&](const log_record&) { return ++visits < 3; });
  CHECK(visits == 3);
}

TEST_CASE_METHOD(empty_file, "a read is bounded, and a scan goes on past that bound") {
  const std::string key(log_chunk_bytes / 2, 'k');
  for (int i = 0; i < 5; ++i) commit({insert_into("t", key)});
  CHECK(log.read(0).size() == 2);
  CHECK(scanned(0) == positions{1, 2, 3, 4, 5});
}

TEST_CASE_METHOD(three_commits, "a backlog has the time and size of the chunks still to be read") {
  const auto backlog = log.backlog_after(3).value();
  CHECK(backlog.since == at_second(20));
  CHECK(backlog.bytes == 2 * chunk_bytes);
  CHECK_FALSE(log.backlog_after(6));
}

TEST_CASE_METHOD(three_commits, "a trim removes whole chunks that the retention does not cover") {
  SECTION("none, if it covers them all") {
    trim({.age = 21s, .bytes = 3 * chunk_bytes});
    CHECK(log.trimmed() == 0);
  }
  SECTION("by age") {
    trim({.age = 20s, .bytes = 3 * chunk_bytes});
    CHECK(log.trimmed() == 2);
  }
  SECTION("by size") {
    trim({.age = 1h, .bytes = chunk_bytes});
    CHECK(log.trimmed() == 4);
  }
  SECTION("but not one that the limit divides") {
    trim(keep_nothing, 3);
    CHECK(log.trimmed() == 2);
  }
}

TEST_CASE_METHOD(three_commits, "a trim that runs out of budget says that more may be due") {
  CHECK(log.trim(keep_nothing, at_second(30), 6, 1));
  CHECK(log.trimmed() == 2);
  CHECK_FALSE(trim(keep_nothing));
  CHECK(log.trimmed() == 6);
}

TEST_CASE_METHOD(three_commits, "a reader behind the trim point gets an error") {
  trim(keep_nothing, 4);
  CHECK(CODE_OF(log.read(3)) == "MR2009");
  CHECK(scanned(4) == positions{5, 6});
}

TEST_CASE_METHOD(three_commits, "a log that is trimmed to nothing keeps its head") {
  trim(keep_nothing);
  CHECK(log.read(6).empty());
  CHECK(commit({insert_into("t")}).position == 7);
}

TEST_CASE_METHOD(three_commits, "a reader never steps over a missing chunk") {
  db.run("DELETE FROM _millrace_log WHERE last = 4");
  CHECK(log.read(0).size() == 1);
  CHECK(CODE_OF(scanned(0)) == "JD2050");
}

TEST_CASE_METHOD(three_commits, "the positions in a gap are lost, and count as no changes") {
  log.skip_to(1000, at_second(40));
  commit({insert_into("t")});
  CHECK(scanned(5) == positions{6, 1000, 1001});
  CHECK_FALSE(log.is_lost(6));
  CHECK(log.is_lost(7));
  CHECK(log.is_lost(999));
  CHECK_FALSE(log.is_lost(1000));
  CHECK(log.count_after(4) == 3);
  CHECK(log.count_after(500) == 1);
  CHECK(log.count_after(2000) == 0);
}

TEST_CASE_METHOD(three_commits, "the log stops the process rather than skip or reuse a position") {
  CHECK_FALSE(breaks_invariant([&] { log.append(chunk_of(7, {insert_into("t")})); }));
  CHECK(breaks_invariant([&] { log.append(chunk_of(8, {insert_into("t")})); }));
  CHECK(breaks_invariant([&] { log.append(chunk_of(6, {insert_into("t"), insert_into("t")})); }));
  CHECK(breaks_invariant([&] { log.skip_to(6, {}); }));
}

TEST_CASE_METHOD(three_commits, "the log stops the process rather than trim what is still needed") {
  CHECK(breaks_invariant([&] { trim(keep_nothing, 7); }));
  db.run("INSERT INTO _millrace_checkpoints VALUES ('consumer', 'audit', 0, 2, NULL, NULL)");
  CHECK_FALSE(breaks_invariant([&] { trim(keep_nothing, 2); }));
  CHECK(breaks_invariant([&] { trim(keep_nothing, 4); }));
}
