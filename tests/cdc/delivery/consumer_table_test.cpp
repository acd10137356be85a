#include "cdc/delivery/consumer_table.hpp"

#include "engine/catalog/catalog.hpp"
#include "engine/storage/change_log.hpp"
#include "tests/support/support.hpp"

using namespace millrace;
using namespace std::chrono_literals;

namespace {

using positions = std::vector<log_position>;

// A file in memory, whose log holds ten changes, with a consumer of two shards.
struct consumer_file {
  sqlite::connection db{{}};
  timestamp now{1000h};

  consumer_file() {
    catalog{db}.install();
    log_chunk chunk{1, 10, now, empty_chunk_bytes()};
    for (int i = 0; i < 10; ++i)
      append_record(chunk.bytes, {.collection = "t", .key = "k", .ends_transaction = true});
    change_log{db}.append(chunk);
    define({.shard_count = 2});
  }

  void define(const consumer_definition& wanted) {
    consumer_table::define(db, "audit", wanted, {"t"});
  }

  consumer_table table() { return {db, "audit"}; }
  consumer_status status() { return table().status(db, {}, now); }

  // Commits the verdict under a lease of ten seconds.
  shard_state commit(std::size_t shard, const verdict& outcome) {
    const shard_state next{.version = table().shard(db, shard).version,
                           .reached = outcome.reached,
                           .attempts = outcome.attempts,
                           .holder = "me",
                           .renewed = now,
                           .expires = now + 10s};
    return table().store(db, shard, next, outcome);
  }
};

}  // namespace

TEST_CASE_METHOD(consumer_file, "consumer_table: a write raises only its own shard's version") {
  const auto before = table().shards(db);
  commit(1, {.reached = {7}, .attempts = 2});
  const auto after = table().shards(db);
  CHECK(after[0].version == before[0].version);
  CHECK(after[1].version > before[1].version);
  CHECK(after[1].attempts == 2);
  CHECK(status().checkpoints == positions{0, 7});
  CHECK(catalog{db}.consumed() == 0U);
  commit(0, {.reached = {9}});
  CHECK(catalog{db}.consumed() == 7U);
  CHECK(status().lag == 3);
}

TEST_CASE_METHOD(consumer_file, "consumer_table: a reset ends every lease, with a newer version") {
  commit(0, {.reached = {4}});
  const auto held = commit(0, {.reached = {8}});
  table().reset(db, checkpoint{2});
  for (const auto& row : table().shards(db)) {
    CHECK(row.version > held.version);
    CHECK(row.reached.position == 2);
    CHECK_FALSE(row.is_leased(now));
  }
}

TEST_CASE_METHOD(consumer_file, "consumer_table: a stall extends a lease, and keeps its version") {
  const auto held = commit(0, {});
  CHECK(held.is_leased(now + 9s));
  CHECK_FALSE(held.is_leased(now + 10s));
  CHECK_FALSE(held.is_leased(now - 1s));
  table().extend_leases(db, {now + 1s, now + 1min});
  const auto rows = table().shards(db);
  CHECK(rows[0].is_leased(now + 1min + 9s));
  CHECK(rows[0].version == held.version);
  CHECK_FALSE(rows[1].is_leased(now + 1min));
}

TEST_CASE_METHOD(consumer_file, "consumer_table: new shards start at the lowest checkpoint") {
  commit(0, {.reached = {3}});
  commit(1, {.reached = {8}});
  const auto old = table();
  define({.shard_count = 3});
  CHECK(status().checkpoints == positions{3, 3, 3});
  CHECK(table().origin(db).handled == std::vector<positions>{{3, 8}});
  CHECK(CODE_OF(old.shards(db)) == "MR2010");
}

TEST_CASE_METHOD(consumer_file, "consumer_table: a dead letter is redriven to its key's shard") {
  const auto record = to_record({.position = 5, .collection = "t", .key = "k", .new_image = 1});
  const auto shard = shard_of(record, 2);
  commit(shard, {.reached = {5}, .deaths = {{{held_record{record}}, 3, "no"}}});
  const auto letters = table().dead_letters(db, 0, 10);
  REQUIRE(letters.size() == 1);
  CHECK(letters[0].attempts == 3);
  CHECK(table().redriven(db, shard).records.empty());

  CHECK(table().redrive(db, std::nullopt) == 1);
  CHECK(table().redriven(db, 1 - shard).records.empty());
  CHECK(table().redriven(db, shard).records.at(0).record.decode().new_image == record.new_image);
  commit(shard, {.reached = {5}, .letters = {letters[0].id}});
  CHECK(status().dead_letters == 0);
}

TEST_CASE_METHOD(consumer_file, "consumer_table: past its cap, a consumer lets go of the log") {
  define({.shard_count = 2, .max_lag_bytes = 1});
  table().enforce_cap(db);
  CHECK(status().state == "cut off");
  CHECK(catalog{db}.consumed() == std::nullopt);
  CHECK(CODE_OF(table().shards(db)) == "MR2009");
  table().reset(db, starting_position::latest, {});
  CHECK(status().checkpoints == positions{10, 10});
}

TEST_CASE_METHOD(consumer_file, "consumer_table: a name that is used again is another consumer") {
  const auto old = table();
  old.drop(db);
  CHECK(CODE_OF(table()) == "JD2004");
  define({.shard_count = 2});
  CHECK(CODE_OF(old.shards(db)) == "MR2010");
}
