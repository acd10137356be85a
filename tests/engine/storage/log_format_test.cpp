#include "engine/storage/log_format.hpp"

#include "tests/support/log.hpp"

using namespace millrace;
using namespace millrace::test;

TEST_CASE("the log's bytes are as documented, and damage to them is JD2050") {
  using namespace std::string_literals;
  auto bytes = empty_chunk_bytes();
  append_record(bytes, {.collection = "t",
                        .rowid = 300,
                        .key = "7",
                        .key_is_number = true,
                        .new_image = "\x01",
                        .ends_transaction = true});
  CHECK(bytes ==
        "\x01\x03\x01t\xac\x02\x01"
        "7\x00\x01\x01"s);

  const auto read_all = [](const log_chunk& chunk) {
    for (record_reader reader{chunk}; const auto* record = reader.next();) to_change(*record);
  };
  CHECK_NOTHROW(read_all({5, 5, {}, bytes}));
  CHECK(CODE_OF(read_all({5, 6, {}, bytes})) == "JD2050");
  CHECK(CODE_OF(read_all({5, 5, {}, bytes + "\x01"})) == "JD2050");
  for (std::size_t size = 0; size < bytes.size(); ++size)
    CHECK(CODE_OF(read_all({5, 5, {}, bytes.substr(0, size)})) == "JD2050");
}

TEST_CASE("a record is read as it was written, with its chunk's position and time") {
  const log_record expired{.collection = "events",
                           .rowid = -5,
                           .key = "a",
                           .old_image = "\x02",
                           .from_view = true,
                           .expired = true};
  const auto chunk = chunk_of(8, {expired, insert_into("notes")}, at_second(3));
  record_reader reader{chunk};

  const auto first = *reader.next();
  CHECK(first.rowid == -5);
  CHECK(first.from_view);
  const auto removal = to_change(first);
  CHECK(removal.position == 8);
  CHECK(removal.time == at_second(3));
  CHECK(removal.collection == "events");
  CHECK(removal.old_image == json::value(false));
  CHECK(removal.expired);
  CHECK_FALSE(removal.ends_transaction);
  CHECK(event_name(removal) == "REMOVE");

  const auto insert = to_change(*reader.next());
  CHECK(insert.position == 9);
  CHECK(insert.ends_transaction);
  CHECK_FALSE(insert.expired);
  CHECK(event_name(insert) == "INSERT");
  CHECK(reader.next() == nullptr);
}

TEST_CASE("a key of any type comes back from the log as itself") {
  const auto keys = R"([7, "7", "", 1.5, true, {"tenant": "a", "id": 2}])"_json;
  for (const auto& key : keys.as_array()) {
    CAPTURE(key);
    auto record = insert_into("t");
    const record_key encoded{key};
    encoded.put_in(record);
    const auto chunk = chunk_of(1, {record});
    CHECK(to_json(key_of(*record_reader{chunk}.next())) == to_json(key));
  }
}

TEST_CASE("a key's shard is the FNV-1a hash of its first part") {
  CHECK(shard_of("a", 1000) == 0xe40c292c % 1000);
  CHECK(shard_of("foobar", 1000) == 0xbf9cf968 % 1000);
  CHECK(partition_key(R"({"tenant": "a", "id": 2})"_json) == "a");
  CHECK(partition_key(7) == "7");
}

TEST_CASE("a gap reads as one record at its last position") {
  const log_chunk gap{4, 900, {}, gap_chunk_bytes()};
  record_reader reader{gap};
  const auto record = *reader.next();
  CHECK(record.is_gap());
  CHECK(record.position == 900);
  CHECK(record.ends_transaction);
  CHECK(reader.next() == nullptr);
}
