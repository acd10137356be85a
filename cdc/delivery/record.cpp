#include "cdc/delivery/record.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "engine/json/writer.hpp"
#include "engine/text.hpp"

namespace millrace {
namespace {

std::string_view without_zeros(std::string_view digits) {
  while (digits.size() > 1 && digits.front() == '0') digits.remove_prefix(1);
  return digits;
}

}  // namespace

change_record to_record(change source) {
  auto sequence_number = fmt::format("{:020}", source.position);
  return {std::move(source), std::move(sequence_number)};
}

json::object to_event(const change_record& source) {
  auto event = to_event(static_cast<const change&>(source), source.shard_count);
  event["sequenceNumber"] = source.sequence_number;
  if (source.snapshot) event["snapshot"] = true;
  if (source.redriven) event["redriven"] = true;
  return event;
}

log_position held_record::position() const {
  return std::visit([](const auto& record) { return record->position; }, record_);
}

change_record held_record::decode() const {
  const auto* decoded = std::get_if<0>(&record_);
  return decoded != nullptr ? **decoded : to_record(to_change(*std::get<1>(record_)));
}

json::object to_stored(const change_record& record) {
  json::object stored{{"position", record.position},
                      {"time", record.time.time_since_epoch().count()},
                      {"collection", record.collection},
                      {"endsTransaction", record.ends_transaction}};
  stored["key"] = record.key;
  if (record.old_image) stored["old"] = *record.old_image;
  if (record.new_image) stored["new"] = *record.new_image;
  if (record.snapshot) stored["snapshot"] = true;
  if (record.expired) stored["expired"] = true;
  return stored;
}

change_record from_stored(const json::value& stored) try {
  const auto& members = stored.as_object();
  auto record = to_record(
      {.position = members.at("position").to_number<log_position>(),
       .time = timestamp{std::chrono::milliseconds{members.at("time").to_number<std::int64_t>()}},
       .collection = std::string{members.at("collection").as_string()},
       .key = members.at("key"),
       .ends_transaction = members.at("endsTransaction").as_bool()});
  if (!members.contains("new") || members.contains("old")) record.old_image = members.at("old");
  if (members.contains("new")) record.new_image = members.at("new");
  record.snapshot = members.contains("snapshot") && members.at("snapshot").as_bool();
  record.expired = members.contains("expired") && members.at("expired").as_bool();
  return record;
} catch (const std::exception&) {
  throw error{errc::bad_input, "this is not a recorded change: " + excerpt(stored)};
}

record_batch::record_batch(std::vector<change_record> records, std::size_t shard)
    : records_{std::move(records)}, shard_{shard} {}

void record_batch::fail(const change_record& record, std::string reason) {
  if (const auto index = index_of(record)) failures_.emplace(*index, std::move(reason));
}

void record_batch::fail(std::string_view sequence_number, std::string reason) {
  const auto is_named = [&](const change_record& record) {
    return without_zeros(record.sequence_number) == without_zeros(sequence_number);
  };
  const auto named = std::ranges::find_if(records_, is_named);
  if (named == records_.end())
    return fail_all("the handler failed a record that is not in its batch: " +
                    excerpt(json::value(valid_utf8(sequence_number))));
  const bool is_shared = std::any_of(named + 1, records_.end(), [&](const change_record& other) {
    return is_named(other) && (other.snapshot || named->snapshot);
  });
  if (is_shared)
    fail_all(std::move(reason));
  else
    fail(*named, std::move(reason));
}

void record_batch::give_up(const change_record& record, std::string reason) {
  if (const auto index = index_of(record)) given_up_.insert(*index);
  fail(record, std::move(reason));
}

void record_batch::fail_all(std::string reason) {
  if (!whole_failure_) whole_failure_ = std::move(reason);
}

void record_batch::stage(const change_record& record, operation write) {
  if (const auto index = index_of(record)) staged_.push_back({index, std::move(write)});
}

void record_batch::stage(operation write) {
  staged_.push_back({std::nullopt, std::move(write)});
}

std::optional<std::size_t> record_batch::index_of(const change_record& record) {
  const auto* first = records_.data();
  if (!std::less{}(&record, first) && std::less{}(&record, first + records_.size()))
    return &record - first;
  const auto original = std::ranges::find_if(records_, [&](const change_record& own) {
    return own.sequence_number == record.sequence_number && own.collection == record.collection &&
           own.key == record.key;
  });
  if (original != records_.end()) return original - records_.begin();
  fail_all("the handler named a record that is not in its batch");
  return std::nullopt;
}

}  // namespace millrace
