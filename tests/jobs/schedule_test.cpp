#include "tests/jobs/fixture.hpp"

using namespace millrace;
using namespace millrace::test;

namespace {

using texts = std::vector<std::string>;

options scheduling(const job_schedule& schedule, const std::filesystem::path& file = {}) {
  return {.path = file, .durability = durability::normal, .jobs = {{"mail", {{}, schedule}}}};
}

texts ticks(const job_schedule& schedule, std::string_view after, std::size_t count) {
  const post_office at{{}, scheduling(schedule)};
  texts all;
  for (const auto tick : at.queue.next_ticks("mail", parse_time(after), count))
    all.push_back(to_text(tick));
  return all;
}

texts ticks_enqueued(const store& db) {
  texts all;
  for (const auto& job : db.jobs().list()) all.emplace_back(job.payload.at("at").as_string());
  return all;
}

}  // namespace

TEST_CASE("a time of day ticks once where the clock skips or repeats it") {
  const auto* zone = "America/New_York";
  CHECK(ticks({"30 2 * * *", zone}, "2027-03-13T12:00:00Z", 2) ==
        texts{"2027-03-14T07:00:00Z", "2027-03-15T06:30:00Z"});
  CHECK(ticks({"30 1 * * *", zone}, "2027-11-06T12:00:00Z", 2) ==
        texts{"2027-11-07T05:30:00Z", "2027-11-08T06:30:00Z"});
  CHECK(ticks({"30 1 * * *", zone}, "2027-11-07T06:10:00Z", 1) == texts{"2027-11-08T06:30:00Z"});
  CHECK(ticks({"0,30 2,3 * * *", zone}, "2027-03-14T00:00:00Z", 2) ==
        texts{"2027-03-14T07:00:00Z", "2027-03-14T07:30:00Z"});
  for (const auto* start : {"2027-11-07T04:00:00Z", "2027-03-14T05:00:00Z"}) {
    auto expected = parse_time(start);
    for (const auto& tick : ticks({"* * * * *", zone}, start, 240))
      REQUIRE(tick == to_text(expected += 1min));
  }
}

TEST_CASE("cron takes lists, ranges, steps, names and shorthands") {
  const auto* friday = "2027-01-01T00:00:00Z";
  CHECK(ticks({"5/20 9-17/8 * * MON-tue"}, friday, 4) ==
        texts{"2027-01-04T09:05:00Z", "2027-01-04T09:25:00Z", "2027-01-04T09:45:00Z",
              "2027-01-04T17:05:00Z"});
  CHECK(ticks({"0 0 2 * 7"}, friday, 3) ==
        texts{"2027-01-02T00:00:00Z", "2027-01-03T00:00:00Z", "2027-01-10T00:00:00Z"});
  CHECK(ticks({"0 0 29 feb *"}, "2096-03-01", 1) == texts{"2104-02-29T00:00:00Z"});
  CHECK(ticks({"@weekly", "Asia/Kolkata"}, friday, 1) == texts{"2027-01-02T18:30:00Z"});
  CHECK(ticks({.every = 90s}, friday, 2) == texts{"2027-01-01T00:01:30Z", "2027-01-01T00:03:00Z"});

  for (const auto* bad : {"", "* * * *", "60 * * * *", "*/0 * * * *", "*/90 * * * *", "5-1 * * * *",
                          "1, * * * *", "0 0 30 2 *", "0 0 * mon *", "@often"}) {
    CAPTURE(bad);
    CHECK(error_of([&] { ticks({bad}, friday, 1); }).details().doc_path == "/jobs/mail/cron");
  }
  CHECK(CODE_OF(ticks({"@daily", "Mars/Olympus"}, friday, 1)) == "MR0001");
}

TEST_CASE("each tick enqueues once, however many stores run, until the schedule is dropped") {
  const temp_dir folder;
  const post_office at{{}, scheduling({"* * * * *"}, folder / "a.db")};
  const auto other = at.sim.open(shop_model(), {.path = folder / "a.db"});
  at.queue.start_upkeep();
  other.jobs().start_upkeep();
  at.sim.advance(130s);
  at.sim.jump_clock(-100s);
  at.sim.advance(100s);
  const texts expected{"2020-01-01T00:01:00Z", "2020-01-01T00:02:00Z"};
  CHECK(ticks_enqueued(at.db) == expected);
  other.jobs().drop_schedule("mail");
  at.sim.advance(2min);
  CHECK(ticks_enqueued(at.db) == expected);
  CHECK(CODE_OF(at.queue.drop_schedule("mail")) == "MR2021");
}

TEST_CASE("a schedule goes on once a clock that was far ahead is corrected") {
  const post_office at{{}, scheduling({.cron = "@hourly", .catch_up = false})};
  at.queue.start_upkeep();
  at.sim.jump_clock(8760h + 30min);
  at.sim.advance(5min);
  at.sim.jump_clock(-8760h);
  at.sim.advance(30min);
  CHECK(ticks_enqueued(at.db) == texts{"2020-01-01T01:00:00Z"});
}

TEST_CASE("ticks that pass while nothing runs become one job, or none") {
  const bool catch_up = GENERATE(true, false);
  const post_office at{{}, scheduling({.cron = "@hourly", .catch_up = catch_up})};
  at.sim.advance(5h + 59min);
  at.queue.start_upkeep();
  at.sim.advance(2min);
  CHECK(ticks_enqueued(at.db) == (catch_up ? texts{"2020-01-01T01:00:00Z", "2020-01-01T06:00:00Z"}
                                           : texts{"2020-01-01T06:00:00Z"}));
}
