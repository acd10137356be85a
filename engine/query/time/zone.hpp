#pragma once

#include <chrono>
#include <optional>
#include <string_view>

#include <cctz/time_zone.h>

#include "engine/query/time/moment.hpp"

namespace millrace::query {

/// Which instant a local time means if it happens twice, or never.
enum class disambiguation { reject, earlier, later };

struct wall_clock {
  cctz::time_zone zone = cctz::utc_time_zone();
  disambiguation choice = disambiguation::reject;
};

/// A zone of the system's database by its IANA name. Never a file's path or the host's own zone.
std::optional<cctz::time_zone> find_zone(std::string_view name);

/// Whether `width` can space buckets: whole months alone, or at least one whole millisecond.
bool is_bucket_width(const period& width);

/// The start of the bucket that holds `at`. Buckets are `width` apart, and one starts at `origin`,
/// or else at the start of 1970 on the clock. Months and whole days follow the clock. Returns
/// nothing if the clock rejects the start. All instants lie within the years 0 to 9999.
std::optional<std::chrono::milliseconds> bucket_start(
    std::chrono::milliseconds at, const period& width,
    std::optional<std::chrono::milliseconds> origin, const wall_clock& clock);

}  // namespace millrace::query
