#include "cdc/log/shard.hpp"

#include "tests/support/log.hpp"

using namespace millrace;
using namespace millrace::test;

namespace {

positions positions_in(const change_batch& batch) {
  positions found;
  for (const auto& record : batch.records) found.push_back(record.position);
  return found;
}

// One transaction at positions 1 to 3, and another at 4 and 5.
struct two_commits : empty_file {
  two_commits() {
    commit({insert_into("orders"), insert_into("orders"), insert_into("notes")});
    commit({insert_into("orders"), insert_into("notes")});
  }

  change_batch next_batch(shard& cursor) {
    if (!cursor.has_batch()) cursor.load(log.read(cursor.position()));
    return cursor.take_batch();
  }
};

}  // namespace

TEST_CASE_METHOD(two_commits, "a shard delivers its collections in batches of its size") {
  shard cursor{{.collections = {"orders"}, .batch_size = 2}};
  const auto first = next_batch(cursor);
  CHECK(positions_in(first) == positions{1, 2});
  CHECK(first.through == 2);
  CHECK_FALSE(first.ends_transaction);

  const auto second = next_batch(cursor);
  CHECK(positions_in(second) == positions{4});
  CHECK(second.through == 5);
  CHECK(second.ends_transaction);
  CHECK(cursor.position() == 5);
  CHECK_FALSE(cursor.has_batch());
}

TEST_CASE_METHOD(two_commits, "a batch with no records still moves a shard on") {
  shard cursor{{.collections = {"quiet"}}};
  const auto batch = next_batch(cursor);
  CHECK(batch.records.empty());
  CHECK(batch.through == 5);
}

TEST_CASE_METHOD(two_commits, "a seek drops what was loaded, and can land inside a chunk") {
  shard cursor{{.batch_size = 2}};
  next_batch(cursor);
  cursor.seek(cursor.position());
  CHECK(cursor.has_batch());
  cursor.seek(1);
  CHECK_FALSE(cursor.has_batch());
  CHECK(positions_in(next_batch(cursor)) == positions{2, 3});
}

TEST_CASE_METHOD(two_commits, "a batch keeps its chunks after the shard has let go of them") {
  auto chunks = log.read(0);
  const std::weak_ptr first_chunk = chunks.front();
  shard cursor{{.batch_size = 1}};
  cursor.load(std::move(chunks));
  std::optional batch = cursor.take_batch();
  cursor.seek(5);
  CHECK_FALSE(first_chunk.expired());
  batch.reset();
  CHECK(first_chunk.expired());
}

TEST_CASE_METHOD(empty_file, "a shard gets a view's changes only by name, and never a gap") {
  auto view_row = insert_into("totals");
  view_row.from_view = true;
  commit({insert_into("orders"), view_row});
  log.skip_to(100, {});

  shard everything{{}};
  everything.load(log.read(0));
  const auto batch = everything.take_batch();
  CHECK(positions_in(batch) == positions{1});
  CHECK(batch.through == 100);

  shard of_view{{.collections = {"totals"}}};
  of_view.load(log.read(0));
  CHECK(positions_in(of_view.take_batch()) == positions{2});
}

TEST_CASE_METHOD(empty_file, "the shards of one reader share out the keys, and miss none") {
  for (int i = 0; i < 60; ++i) commit({insert_into("orders", std::to_string(i % 20))});
  std::map<std::string, std::size_t> owners;
  std::size_t delivered = 0;
  for (std::size_t index = 0; index < 3; ++index) {
    shard cursor{{.index = index, .count = 3}};
    cursor.load(log.read(0));
    const auto batch = cursor.take_batch();
    CHECK_FALSE(batch.records.empty());
    delivered += batch.records.size();
    for (const auto& record : batch.records)
      CHECK(owners.emplace(record.key, index).first->second == index);
  }
  CHECK(delivered == 60);
  CHECK(owners.size() == 20);
}

TEST_CASE_METHOD(two_commits, "a damaged chunk gives an error, and no part of a batch") {
  db.run("UPDATE _millrace_log SET changes = substr(changes, 1, 20) WHERE last = 5");
  shard cursor{{}};
  CHECK(CODE_OF(cursor.load(log.read(0))) == "JD2050");
  CHECK_FALSE(cursor.has_batch());
  CHECK(cursor.position() == 0);
}
