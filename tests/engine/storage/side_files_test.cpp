#include "engine/posix_file_system.hpp"
#include "engine/storage/high_water_mark.hpp"
#include "engine/storage/turn_lock.hpp"
#include "engine/storage/wal_mark.hpp"
#include "tests/support/support.hpp"

namespace millrace::test {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

struct bare_database {
  bare_database() { db.execute("PRAGMA journal_mode = WAL; CREATE TABLE t (text TEXT)"); }

  void commit_and_mark(sqlite::wal_mark& mark) {
    db.execute("BEGIN; INSERT INTO t VALUES ('a')");
    mark.prepare();
    mark.record(vfs.commit(db).value());
  }

  temp_dir folder;
  std::string path = folder / "a.db";
  std::unique_ptr<file_system> files = make_posix_file_system();
  sqlite::gathering_vfs vfs{nullptr};
  sqlite::connection db{{.path = path, .vfs = vfs.name(), .busy_timeout = 0ms}};
};

TEST_CASE_METHOD(bare_database, "a WAL is refused if it ends before its mark") {
  sqlite::wal_mark mark{*files, path};
  commit_and_mark(mark);
  CHECK_NOTHROW(sqlite::require_whole_wal(*files, path));
  fs::resize_file(path + "-wal", fs::file_size(path + "-wal") - 1);
  CHECK(CODE_OF(sqlite::require_whole_wal(*files, path)) == "JD2005");
}

TEST_CASE_METHOD(bare_database, "a WAL that has started over may be shorter than its old mark") {
  fs::last_write_time(path, fs::last_write_time(path) - 1h);
  sqlite::wal_mark mark{*files, path};
  commit_and_mark(mark);
  db.execute("PRAGMA wal_checkpoint(TRUNCATE)");
  CHECK_NOTHROW(sqlite::require_whole_wal(*files, path));
  db.execute("INSERT INTO t VALUES ('b')");
  CHECK_NOTHROW(sqlite::require_whole_wal(*files, path));
}

TEST_CASE_METHOD(bare_database, "a missing WAL is refused while no checkpoint can have copied it") {
  fs::last_write_time(path, fs::last_write_time(path) - 1h);
  sqlite::wal_mark mark{*files, path};
  commit_and_mark(mark);
  fs::remove(path + "-wal");
  CHECK(CODE_OF(sqlite::require_whole_wal(*files, path)) == "JD2005");
}

TEST_CASE_METHOD(bare_database,
                 "a high-water mark keeps its position, and knows if it was copied") {
  high_water_mark mark{*files, path};
  CHECK(!mark.read());
  mark.reset("one", 5);
  mark.raise(9);
  const auto found = high_water_mark{*files, path}.read().value();
  CHECK(found.position == 9);
  CHECK(found.identity == "one");
  CHECK(!found.is_copy);

  const std::string copy = folder / "b.db";
  for (const auto* suffix : {"", "-head"}) fs::copy_file(path + suffix, copy + suffix);
  CHECK(high_water_mark{*files, copy}.read().value().is_copy);
}

TEST_CASE_METHOD(bare_database, "a writer waits for the turn, and gives it up however it fares") {
  sqlite::turn_lock turn{*files, path};
  const auto rival = files->open_side_file(path, "-turn", file_access::read);
  REQUIRE(rival->try_lock());
  CHECK(error_of([&] { turn.begin(db); }).details().cause == "SQLITE_BUSY");
  rival->unlock();

  sqlite::connection other{{.path = path}};
  const bool is_locked = GENERATE(true, false);
  if (is_locked) {
    other.run("BEGIN IMMEDIATE");
    CHECK(error_of([&] { turn.begin(db); }).details().cause == "SQLITE_BUSY");
  } else {
    turn.begin(db);
    CHECK(db.in_transaction());
  }
  CHECK(rival->try_lock());
}

}  // namespace
}  // namespace millrace::test
