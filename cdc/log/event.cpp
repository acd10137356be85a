#include <cctz/time_zone.h>
#include <fmt/format.h>

#include "engine/storage/log_format.hpp"
#include "millrace/change.hpp"

namespace millrace {
namespace {

// A composite key's second part as text, or a JSON array if there are more.
std::string later_parts(const json::value& key) {
  if (!key.is_object() || key.get_object().size() < 2) return {};
  json::array rest;
  for (const auto& part : key.get_object())
    if (&part != key.get_object().begin()) rest.push_back(part.value());
  return rest.size() == 1 ? partition_key(rest.front()) : to_json(rest);
}

}  // namespace

json::object to_event(change source, std::size_t shard_count) {
  if (shard_count == 0) throw error{errc::bad_option, "shard_count must be at least 1"};
  const auto key = partition_key(source.key);
  json::object event{{"eventName", event_name(source)},
                     {"table", source.collection},
                     {"model", source.collection},
                     {"keys", {{"pk", key}, {"sk", later_parts(source.key)}}}};
  if (source.old_image) event["oldImage"] = *std::move(source.old_image);
  if (source.new_image) event["newImage"] = *std::move(source.new_image);
  event["approximateCreationTime"] =
      cctz::format("%Y-%m-%dT%H:%M:%E3SZ", source.time, cctz::utc_time_zone());
  event["sequenceNumber"] = fmt::format("{:020}", source.position);
  event["shardId"] = std::to_string(shard_of(key, shard_count));
  if (source.expired) event["expired"] = true;
  return event;
}

}  // namespace millrace
