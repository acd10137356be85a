#include "engine/storage/log_format.hpp"

#include <fmt/format.h>

#include "engine/bytes.hpp"
#include "engine/storage/sqlite/jsonb.hpp"

namespace millrace {
namespace {

constexpr char chunk_version = 1;
constexpr std::string_view gap_bytes = "\x02";

enum flag : std::uint8_t {
  ends_transaction = 1,
  key_is_number = 2,
  has_whole_key = 4,
  from_view = 8,
  expired = 16,
  all_flags = 31
};

}  // namespace

std::string empty_chunk_bytes() {
  return {chunk_version};
}

std::string gap_chunk_bytes() {
  return std::string{gap_bytes};
}

void append_record(std::string& bytes, const log_record& record) {
  append_varint(bytes, (record.ends_transaction ? ends_transaction : 0) |
                           (record.key_is_number ? key_is_number : 0) |
                           (record.whole_key.empty() ? 0 : has_whole_key) |
                           (record.from_view ? from_view : 0) | (record.expired ? expired : 0));
  append_sized(bytes, record.collection);
  append_varint(bytes, static_cast<std::uint64_t>(record.rowid));
  append_sized(bytes, record.key);
  if (!record.whole_key.empty()) append_sized(bytes, record.whole_key);
  append_sized(bytes, record.old_image);
  append_sized(bytes, record.new_image);
}

void mark_transaction_end(std::string& bytes, std::size_t offset) {
  bytes[offset] = static_cast<char>(bytes[offset] | ends_transaction);
}

record_reader::record_reader(const log_chunk& chunk)
    : chunk_{chunk}, rest_{chunk.bytes}, record_{.position = chunk.first - 1, .time = chunk.time} {
  if (rest_ != gap_bytes && take_number() != chunk_version) damaged();
}

const log_record* record_reader::next() {
  if (rest_.empty() != (record_.position == chunk_.last)) damaged();
  if (rest_.empty()) return nullptr;
  if (chunk_.bytes == gap_bytes) {
    rest_ = {};
    record_.position = chunk_.last;
    record_.ends_transaction = true;
    return &record_;
  }
  const auto flags = take_number();
  ++record_.position;
  record_.ends_transaction = (flags & ends_transaction) != 0;
  record_.key_is_number = (flags & key_is_number) != 0;
  record_.from_view = (flags & from_view) != 0;
  record_.expired = (flags & expired) != 0;
  record_.collection = take_bytes();
  record_.rowid = static_cast<std::int64_t>(take_number());
  record_.key = take_bytes();
  record_.whole_key = (flags & has_whole_key) != 0 ? take_bytes() : std::string_view{};
  record_.old_image = take_bytes();
  record_.new_image = take_bytes();
  if (flags > all_flags || (record_.old_image.empty() && record_.new_image.empty())) damaged();
  return &record_;
}

std::uint64_t record_reader::take_number() {
  if (const auto number = take_varint(rest_)) return *number;
  damaged();
}

std::string_view record_reader::take_bytes() {
  if (const auto field = take_sized(rest_)) return *field;
  damaged();
}

void record_reader::damaged() const {
  throw error{errc::corrupt_log,
              fmt::format("the change log is damaged between positions {} and {}", chunk_.first,
                          chunk_.last)};
}

json::value key_of(const log_record& record) {
  if (!record.whole_key.empty()) return parse_json(record.whole_key);
  return record.key_is_number ? parse_json(record.key) : json::value(record.key);
}

record_key::record_key(const json::value& key)
    : first_part_{partition_key(key)},
      whole_{key.is_number() || key.is_string() ? "" : to_json(key)},
      is_number_{key.is_number()} {}

void record_key::put_in(log_record& record) const {
  record.key = first_part_;
  record.whole_key = whole_;
  record.key_is_number = is_number_;
}

change to_change(const log_record& record) {
  change decoded{.position = record.position,
                 .time = record.time,
                 .collection = std::string{record.collection},
                 .key = key_of(record),
                 .ends_transaction = record.ends_transaction,
                 .expired = record.expired};
  if (!record.old_image.empty()) decoded.old_image = jsonb::decode(record.old_image);
  if (!record.new_image.empty()) decoded.new_image = jsonb::decode(record.new_image);
  return decoded;
}

std::string partition_key(const json::value& key) {
  const auto* parts = key.if_object();
  const auto& first = parts != nullptr && !parts->empty() ? parts->begin()->value() : key;
  return first.is_string() ? std::string{first.get_string()} : to_json(first);
}

std::size_t shard_of(std::string_view key, std::size_t shard_count) {
  std::uint32_t hash = 2'166'136'261;
  for (const char c : key) hash = (hash ^ static_cast<std::uint8_t>(c)) * 16'777'619;
  return hash % shard_count;
}

std::string_view event_name(const change& source) {
  if (!source.old_image) return "INSERT";
  return source.new_image ? "MODIFY" : "REMOVE";
}

std::size_t shard_of(const change& source, std::size_t shard_count) {
  return shard_of(partition_key(source.key), shard_count);
}

}  // namespace millrace
