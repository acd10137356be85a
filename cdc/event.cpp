#include <cctz/time_zone.h>
#include <fmt/format.h>

#include "cdc/log_format.hpp"
#include "millrace/change.hpp"

namespace millrace {
namespace {

std::string_view event_name(const change& source) {
  if (!source.old_image) return "INSERT";
  return source.new_image ? "MODIFY" : "REMOVE";
}

}  // namespace

json::object to_event(change source, std::size_t shard_count) {
  if (shard_count == 0) throw error{errc::bad_option, "shard_count must be at least 1"};
  const auto key =
      source.key.is_string() ? std::string{source.key.get_string()} : to_json(source.key);
  json::object event{{"eventName", event_name(source)},
                     {"table", source.collection},
                     {"keys", {{"pk", key}, {"sk", ""}}}};
  if (source.old_image) event["oldImage"] = *std::move(source.old_image);
  if (source.new_image) event["newImage"] = *std::move(source.new_image);
  event["approximateCreationTime"] =
      cctz::format("%Y-%m-%dT%H:%M:%E3SZ", source.time, cctz::utc_time_zone());
  event["sequenceNumber"] = fmt::format("{:020}", source.position);
  event["shardId"] = std::to_string(shard_of(key, shard_count));
  return event;
}

}  // namespace millrace
