#include "engine/storage/log_buffer.hpp"

#include "tests/support/invariant.hpp"
#include "tests/support/log.hpp"

using namespace millrace;
using namespace millrace::test;

namespace {

struct open_commit : empty_file {
  log_buffer buffer;

  open_commit() { buffer.reset(log.end(), at_second(1)); }

  void add(std::string_view collection, std::size_t key_bytes = 1) {
    buffer.add(insert_into(collection, std::string(key_bytes, 'k')));
    buffer.spill(log);
  }

  // Flushes, and returns each logged record's collection, with a dot after each transaction.
  std::string logged() {
    buffer.flush(log);
    std::string all;
    log.scan(0, [&](const log_record& record) {
      all += record.collection;
      if (record.ends_transaction) all += '.';
      return true;
    });
    return all;
  }
};

}  // namespace

TEST_CASE_METHOD(open_commit, "a commit's transactions reach the log as one chunk") {
  add("a");
  add("b");
  buffer.end_transaction();
  add("c");
  buffer.end_transaction();
  CHECK(buffer.position() == 3);
  CHECK(log.head() == 0);

  const auto chunk = buffer.flush(log);
  CHECK(chunk->first == 1);
  CHECK(chunk->last == 3);
  CHECK(chunk->time == at_second(1));
  CHECK(buffer.written().position == 3);
  CHECK(logged() == "ab.c.");
}

TEST_CASE_METHOD(open_commit, "a commit with no changes logs nothing") {
  buffer.end_transaction();
  CHECK(buffer.flush(log) == nullptr);
  CHECK(log.head() == 0);
}

TEST_CASE_METHOD(open_commit, "changes that are rolled back give up their positions") {
  add("a");
  buffer.savepoint();
  add("x");
  buffer.savepoint();
  add("y");
  buffer.release();
  buffer.rollback_to_savepoint();
  CHECK(buffer.position() == 1);
  buffer.savepoint();
  add("b");
  buffer.release();
  buffer.end_transaction();
  CHECK(logged() == "ab.");
}

TEST_CASE_METHOD(open_commit, "a large transaction is written early, and still ends only once") {
  add("a", log_chunk_bytes);
  CHECK(log.head() == 0);
  add("b", log_chunk_bytes);
  add("c", log_chunk_bytes);
  CHECK(log.head() == 2);
  buffer.end_transaction();
  CHECK(logged() == "abc.");
}

TEST_CASE_METHOD(open_commit, "a rollback brings back the earlier changes that a spill wrote") {
  add("a");
  db.run("SAVEPOINT large");
  buffer.savepoint();
  add("x", log_chunk_bytes);
  add("y");
  REQUIRE(log.head() == 2);
  db.execute("ROLLBACK TO large; RELEASE large");
  buffer.rollback_to_savepoint();
  add("b");
  buffer.end_transaction();
  CHECK(logged() == "ab.");
}

TEST_CASE_METHOD(open_commit, "a buffer that is out of step stops the process") {
  add("a");
  CHECK(breaks_invariant([&] { buffer.release(); }));
  CHECK(breaks_invariant([&] { buffer.rollback_to_savepoint(); }));
  CHECK(breaks_invariant([&] {
    buffer.savepoint();
    buffer.flush(log);
  }));
  commit({insert_into("another")});
  CHECK(breaks_invariant([&] { buffer.flush(log); }));
}
