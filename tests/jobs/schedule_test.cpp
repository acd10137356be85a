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
  CHECK(CODE_OF(ticks({"@daily", "Mars/Olympus"}, friday, 1)) == "MR0001");
}

TEST_CASE("cron takes the forms of Vixie cron, cronie and Quartz") {
  // The first three ticks after Friday 1 January 2027, as month, day and time.
  const auto [text, expected] = GENERATE(table<std::string, std::string>({
      {"0 0 * * SAT-SUN", "01-02T00:00 01-03T00:00 01-09T00:00"},
      {"0 0 * * 6-0", "01-02T00:00 01-03T00:00 01-09T00:00"},
      {"0 0 ? * Saturday-tues/2", "01-02T00:00 01-04T00:00 01-09T00:00"},
      {"0 0 * * 7-1", "01-03T00:00 01-04T00:00 01-10T00:00"},
      {"0 0 * * 0-7", "01-02T00:00 01-03T00:00 01-04T00:00"},
      {"0 22-2/2 * * *", "01-01T02:00 01-01T22:00 01-02T00:00"},
      {"0 0 1 dec-February ?", "02-01T00:00 12-01T00:00 01-01T00:00"},
      {"*/60 * * * *", "01-01T01:00 01-01T02:00 01-01T03:00"},
      {"/30 */24 * * */7", "01-03T00:00 01-03T00:30 01-10T00:00"},
      {"0 0 L * *", "01-31T00:00 02-28T00:00 03-31T00:00"},
      {"0 0 15,L-2 * ?", "01-15T00:00 01-29T00:00 02-15T00:00"},
      {"0 0 LW * *", "01-29T00:00 02-26T00:00 03-31T00:00"},
      {"0 0 1W 5-8 *", "05-03T00:00 06-01T00:00 07-01T00:00"},
      {"0 0 31W * *", "01-29T00:00 03-31T00:00 05-31T00:00"},
      {"0 0 ? * 5L", "01-29T00:00 02-26T00:00 03-26T00:00"},
      {"0 0 * * MON#1,7#5", "01-04T00:00 01-31T00:00 02-01T00:00"},
      {" @MIDNIGHT ", "01-02T00:00 01-03T00:00 01-04T00:00"},
      {"@annually", "01-01T00:00 01-01T00:00 01-01T00:00"},
  }));
  std::string found;
  for (const auto& tick : ticks({text}, "2027-01-01T00:00:00Z", 3))
    found += " " + tick.substr(5, 11);
  CAPTURE(text);
  CHECK(found.substr(1) == expected);
}

TEST_CASE("a schedule that cannot be obeyed is refused, with the reason") {
  const auto [text, reason] = GENERATE(table<std::string, std::string>({
      {"", "either a cron expression or an interval"},
      {"* * * *", "five fields"},
      {"0 0 12 * * ?", "leave out any seconds"},
      {"60 * * * *", "is no minute"},
      {"? * * * *", "is no minute"},
      {"1, * * * *", "is no minute"},
      {"*/0 * * * *", "from 1 to 60"},
      {"*/90 * * * *", "use everyMs"},
      {"0~30 * * * *", "random"},
      {"H * * * *", "random"},
      {"0 0 30 2 *", "no month"},
      {"0 0 L-31 * *", "is no day of the month"},
      {"0 0 * mon *", "is no month"},
      {"0 0 * * L", "FRIL"},
      {"0 0 * * 1#6", "is no weekday"},
      {"TZ=UTC 0 0 * * *", "timezone"},
      {"@reboot", "names no time"},
      {"@every 5m", "use everyMs"},
  }));
  const auto refusal = error_of([&, text = text] { ticks({text}, "2027-01-01", 1); });
  CHECK(refusal.details().doc_path == "/jobs/mail/cron");
  CHECK_THAT(refusal.what(), Catch::Contains(reason));
}

TEST_CASE("an interval refuses a time zone, which it would ignore") {
  const job_schedule daily{.timezone = "Europe/Paris", .every = 24h};
  CHECK(error_of([&] { ticks(daily, "2027-01-01", 1); }).details().doc_path ==
        "/jobs/mail/timezone");
}

TEST_CASE("a schedule ends when its kind is declared without it, but not when it is only worked") {
  const temp_dir folder;
  const options plain{.path = folder / "a.db", .durability = durability::normal};
  const post_office at{{.max_attempts = 9}, scheduling({.every = 1min}, plain.path)};
  const auto other = at.sim.open(shop_model(), plain);
  const auto worker = other.jobs().work("mail", [](job&) {});
  at.sim.advance(130s);
  CHECK(ticks_enqueued(at.db).size() == 2);
  CHECK(at.queue.get(1).max_attempts == 9);
  at.open({}, plain).close();
  at.sim.advance(5min);
  CHECK(ticks_enqueued(at.db).size() == 2);
  CHECK_FALSE(at.queue.kinds().at(0).next_tick);
}

TEST_CASE("a schedule can skip its ticks while its last job is unfinished") {
  const post_office at{{}, scheduling({.every = 1min, .skip_if_unfinished = true})};
  at.add({.payload = {{"at", "by hand"}}, .delay = 1h});
  const auto worker = at.queue.work("mail", [](job& current) { current.sleep(150s); });
  at.sim.advance(450s);
  CHECK(ticks_enqueued(at.db) ==
        texts{"by hand", "2020-01-01T00:01:00Z", "2020-01-01T00:04:00Z", "2020-01-01T00:07:00Z"});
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
