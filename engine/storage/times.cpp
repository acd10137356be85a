#include "engine/storage/times.hpp"

#include "engine/json/writer.hpp"
#include "engine/query/time/moment.hpp"
#include "engine/text.hpp"

namespace millrace {

std::chrono::milliseconds doubling_wait(std::chrono::milliseconds base,
                                        std::chrono::milliseconds cap, std::uint64_t failures) {
  auto wait = base;
  for (; failures > 1 && wait < cap && wait.count() > 0; --failures) wait *= 2;
  return std::min(wait, cap);
}

std::string to_text(timestamp time) {
  const auto moment = query::moment_at(static_cast<double>(millis(time)));
  if (!moment) throw error{errc::limit_exceeded, "a time must be in the years 0 to 9999"};
  return query::format_moment(*moment);
}

timestamp parse_time(std::string_view text) {
  const auto time = query::parse_moment(text);
  if (!time || !time->date)
    throw error{errc::bad_input,
                excerpt(json::value(text)) + " is not a time such as 2027-03-14T07:00:00Z"};
  return timestamp{query::epoch_of(*time)};
}

}  // namespace millrace
