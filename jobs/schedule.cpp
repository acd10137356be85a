#include "jobs/schedule.hpp"

#include <fmt/format.h>

#include "engine/json/writer.hpp"
#include "engine/query/time/zone.hpp"
#include "engine/text.hpp"
#include "jobs/kinds.hpp"

namespace millrace::jobs {
namespace {

using namespace std::chrono_literals;

[[noreturn]] void refuse(std::string_view member, std::string reason) {
  throw error{errc::bad_option, std::move(reason), {.doc_path = fmt::format("/{}", member)}};
}

}  // namespace

schedule::schedule(job_schedule defined) : defined_{std::move(defined)} {
  if (defined_.cron.empty() != defined_.every.has_value())
    refuse("cron", "a schedule takes either a cron expression or an interval");
  if (defined_.every && !is_span(*defined_.every, 10ms))
    refuse("everyMs", "an interval must be from 10 ms to 100 years");
  if (defined_.payload) to_document_json(*defined_.payload);
  const auto zone = query::find_zone(defined_.timezone);
  if (!zone)
    refuse("timezone", excerpt(json::value(defined_.timezone)) +
                           " is no time zone here; use an IANA name such as Europe/Paris");
  zone_ = *zone;
  if (!defined_.every) cron_.emplace(defined_.cron);
}

std::string schedule::encode() const {
  json::object out{
      {"cron", defined_.cron}, {"timezone", defined_.timezone}, {"catchUp", defined_.catch_up}};
  if (defined_.every) out["everyMs"] = defined_.every->count();
  if (defined_.skip_if_unfinished) out["skipIfUnfinished"] = true;
  if (defined_.payload) out["payload"] = *defined_.payload;
  return to_json(out);
}

schedule schedule::decode(std::string_view text) {
  const auto stored = parse_json(text).as_object();
  job_schedule defined{.cron = std::string{stored.at("cron").as_string()},
                       .timezone = std::string{stored.at("timezone").as_string()},
                       .catch_up = stored.at("catchUp").as_bool(),
                       .skip_if_unfinished = stored.contains("skipIfUnfinished")};
  if (const auto* every = stored.if_contains("everyMs"))
    defined.every = milliseconds{every->as_int64()};
  if (const auto* payload = stored.if_contains("payload")) defined.payload = *payload;
  return schedule{std::move(defined)};
}

timestamp schedule::next(timestamp after) const {
  if (cron_) return cron_->next(after, zone_);
  const auto every = *defined_.every;
  return after - (after.time_since_epoch() % every + every) % every + every;
}

}  // namespace millrace::jobs
