#include <fmt/format.h>

#include "engine/json/writer.hpp"
#include "engine/query/operators/dates.hpp"
#include "engine/query/real.hpp"
#include "engine/query/time/zone.hpp"
#include "engine/text.hpp"

namespace millrace::query {
namespace {

using std::chrono::milliseconds;

constexpr std::string_view a_width =
    R"(a width: whole milliseconds, or a duration such as "PT1H" or "P1M" that does not mix months with less)";
constexpr std::string_view an_instant =
    "an instant: epoch milliseconds, or an RFC 3339 date or date-time";

struct buckets {
  std::optional<period> width;  // If it is a literal.
  wall_clock clock;
};

std::optional<period> width_of(const json::value& value) {
  std::optional<period> width;
  if (value.is_string()) width = parse_period(value.get_string());
  if (value.is_number()) width = period{.milliseconds = real_of(value)};
  return width && is_bucket_width(*width) ? width : std::nullopt;
}

std::optional<milliseconds> instant_of(const json::value& value) {
  std::optional<moment> read;
  if (value.is_string()) read = parse_moment(value.get_string());
  if (value.is_number()) read = moment_at(real_of(value));
  return read && read->date ? std::optional{epoch_of(*read)} : std::nullopt;
}

[[noreturn]] void refuse_literal(std::string_view wanted, const json::value& got, const node& at) {
  fail(errc::query_bad_phrase,
       fmt::format("$time-bucket needs {}, but got {}", wanted, excerpt(got)), at.doc_path);
}

void set_option(wall_clock& clock, std::string_view name, const json::value& value,
                const node& at) {
  if (name == "zone") {
    const auto zone = value.is_string() ? find_zone(value.get_string()) : std::nullopt;
    if (!zone) refuse_literal(R"(an IANA time zone such as "Europe/Paris")", value, at);
    clock.zone = *zone;
  } else if (name == "offset") {
    const auto east = to_int64(value);
    if (!east || *east <= -1440 || *east >= 1440)
      refuse_literal("an offset in whole minutes, under a day", value, at);
    clock.zone = cctz::fixed_time_zone(std::chrono::minutes{*east});
  } else if (name == "disambiguation") {
    if (value != "reject" && value != "earlier" && value != "later")
      refuse_literal(R"("reject", "earlier" or "later")", value, at);
    clock.choice = value == "reject"    ? disambiguation::reject
                   : value == "earlier" ? disambiguation::earlier
                                        : disambiguation::later;
  } else {
    fail(errc::query_bad_phrase,
         fmt::format("$time-bucket has no option {}{}", excerpt(json::value(name)),
                     did_you_mean(name, {"zone", "offset", "disambiguation"})),
         at.doc_path);
  }
}

wall_clock clock_of(const node& at) {
  const auto& given = at.as<literal>()->value;
  const auto* options = given.if_object();
  if (options == nullptr || (options->contains("zone") && options->contains("offset")))
    refuse_literal("an object with either a zone or an offset", given, at);
  wall_clock clock;
  for (const auto& option : *options) set_option(clock, option.key(), option.value(), at);
  return clock;
}

template <class Result>
Result read(const operands& args, std::size_t i, const item& value, std::string_view wanted,
            std::optional<Result> (*parse)(const json::value&)) {
  args.run.tick_over(*value);
  const auto parsed = parse(*value);
  if (!parsed) args.refuse(i, wanted, value);
  return *parsed;
}

}  // namespace

std::any prepare_time_bucket(std::span<const expr> args) {
  buckets prepared;
  if (const auto* width = args[1]->as<literal>()) {
    prepared.width = width_of(width->value);
    if (!prepared.width) refuse_literal(a_width, width->value, *args[1]);
  }
  if (const auto* origin = args.size() > 2 ? args[2]->as<literal>() : nullptr)
    if (!origin->value.is_null() && !instant_of(origin->value))
      refuse_literal(an_instant, origin->value, *args[2]);
  if (args.size() > 3) prepared.clock = clock_of(*args[3]);
  return prepared;
}

item time_bucket(const operands& args) {
  const auto& prepared = std::any_cast<const buckets&>(args.applied.prepared);
  const auto at = args.any(0);
  const auto every = args.any(1);
  if (!at || !every) return {};
  const auto instant = read(args, 0, at, an_instant, instant_of);
  const auto width = prepared.width ? *prepared.width : read(args, 1, every, a_width, width_of);
  std::optional<milliseconds> origin;
  if (const auto given = args.size() > 2 ? args.any(2) : item{}; given && !given->is_null())
    origin = read(args, 2, given, an_instant, instant_of);
  const auto start = bucket_start(instant, width, origin, prepared.clock);
  if (!start)
    fail(
        errc::query_type,
        fmt::format(
            R"(the bucket of {} starts at a local time that happens twice or never; set "disambiguation" to "earlier" or "later")",
            excerpt(*at)),
        args[0].doc_path);
  return item::integer(start->count());
}

}  // namespace millrace::query
