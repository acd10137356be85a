#include "engine/query/time/zone.hpp"

#include <cmath>

#include <re2/re2.h>

namespace millrace::query {
namespace {

using namespace std::chrono;

// A reading of a wall clock, as the time since it read 1970-01-01T00:00.
using reading = milliseconds;

reading read_clock(milliseconds instant, const cctz::time_zone& zone) {
  return instant + seconds{zone.lookup(sys_seconds{floor<seconds>(instant)}).offset};
}

struct resolved {
  milliseconds instant;
  bool unique;
};

resolved resolve(reading local, const wall_clock& clock) {
  const auto whole = floor<seconds>(local);
  const auto found = clock.zone.lookup(cctz::civil_second{} + whole.count());
  const auto chosen = clock.choice == disambiguation::later ? std::max(found.pre, found.post)
                                                            : std::min(found.pre, found.post);
  return {chosen.time_since_epoch() + (local - whole),
          found.kind == cctz::time_zone::civil_lookup::UNIQUE};
}

std::int64_t floor_divide(std::int64_t a, std::int64_t positive) {
  return a / positive - (a % positive < 0 ? 1 : 0);
}

double fixed_length(const period& width) {
  return width.days * 86'400'000 + width.milliseconds;
}

sys_days date_of(reading local) {
  return sys_days{floor<days>(local)};
}

}  // namespace

std::optional<cctz::time_zone> find_zone(std::string_view name) {
  static const RE2 iana{R"([A-Z][\w+-]{0,31}(/[A-Z][\w+-]{0,31}){0,2})"};
  cctz::time_zone zone;
  if (!RE2::FullMatch(name, iana) || !cctz::load_time_zone(std::string{name}, &zone))
    return std::nullopt;
  return zone;
}

bool is_bucket_width(const period& width) {
  const double length = fixed_length(width);
  const auto whole_up_to = [](double value, double most) {
    return value >= 1 && value <= most && std::abs(value - std::round(value)) < 1e-6;
  };
  return width.months == 0 ? whole_up_to(length, 0x1p48)
                           : length == 0 && whole_up_to(width.months, 120'000);
}

std::optional<milliseconds> bucket_start(milliseconds at, const period& width,
                                         std::optional<milliseconds> origin,
                                         const wall_clock& clock) {
  const milliseconds length{std::llround(fixed_length(width))};
  const auto month_count = std::llround(width.months);
  if (month_count == 0 && (width.milliseconds != 0 || length % days{1} != 0ms)) {
    const auto first = origin ? *origin : resolve(0ms, clock).instant;
    return first + length * floor_divide((at - first).count(), length.count());
  }

  const reading anchor = origin ? read_clock(*origin, clock.zone) : 0ms;
  const reading now = read_clock(at, clock.zone);
  const auto start = [&](std::int64_t index) {
    const auto moved = add_months(date_of(anchor), index * month_count) - date_of(anchor);
    return resolve(anchor + moved + index * length, clock);
  };
  auto index = month_count != 0
                   ? floor_divide(months_apart(date_of(anchor), date_of(now)), month_count)
                   : floor_divide((now - anchor).count(), length.count());
  // The clock's own reading can be a bucket off, where it has jumped.
  const auto next = start(index + 1);
  if (next.instant <= at && clock.choice != disambiguation::reject) ++index;
  auto found = start(index);
  while (found.instant > at) found = start(--index);
  if (!found.unique && clock.choice == disambiguation::reject) return std::nullopt;
  return found.instant;
}

}  // namespace millrace::query
