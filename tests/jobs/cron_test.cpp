#include "jobs/cron.hpp"

#include "millrace/change.hpp"
#include "tests/support/support.hpp"

using namespace millrace;
using namespace std::chrono_literals;

namespace {

// Walks through the first nine weeks of a leap year, and expects a tick at just those minutes.
void require_ticks(std::string_view text, const std::function<bool(cctz::civil_minute)>& is_tick) {
  const jobs::cron schedule{text};
  const auto utc = cctz::utc_time_zone();
  const auto start = parse_time("2028-01-01T00:00:00Z");
  auto next = schedule.next(start - 1ms, utc);
  for (auto at = start; at < start + std::chrono::weeks{9}; at += 1min) {
    if (!is_tick(cctz::civil_minute{cctz::convert(at, utc)})) continue;
    REQUIRE(to_text(next) == to_text(at));
    next = schedule.next(at, utc);
  }
  CHECK(next >= start + std::chrono::weeks{9});
}

bool is_midnight(cctz::civil_minute at) {
  return at.hour() == 0 && at.minute() == 0;
}

bool is_friday(cctz::civil_minute at) {
  return cctz::get_weekday(cctz::civil_day{at}) == cctz::weekday::friday;
}

}  // namespace

TEST_CASE("cron: a step counts from its start, and a range may wrap around") {
  require_ticks("10/25 23-1 * feb *", [](cctz::civil_minute at) {
    return (at.minute() == 10 || at.minute() == 35) && (at.hour() == 23 || at.hour() <= 1) &&
           at.month() == 2;
  });
}

TEST_CASE("cron: a date and a weekday are alternatives, unless one starts with a star") {
  require_ticks("0 0 13 * fri", [](cctz::civil_minute at) {
    return is_midnight(at) && (at.day() == 13 || is_friday(at));
  });
  require_ticks("0 0 */2 * fri", [](cctz::civil_minute at) {
    return is_midnight(at) && at.day() % 2 == 1 && is_friday(at);
  });
}

TEST_CASE("cron: the last day of a month follows leap years") {
  require_ticks("0 0 L * *", [](cctz::civil_minute at) {
    return is_midnight(at) && (cctz::civil_day{at} + 1).day() == 1;
  });
}
