#include "engine/storage/gathering_vfs.hpp"

#include <random>

#include <fmt/format.h>

#include "tests/support/faulty_disk.hpp"
#include "tests/support/support.hpp"

using namespace millrace;
using namespace millrace::test;

namespace {

json::value contents(sqlite::connection& db) {
  return db.scalar("SELECT group_concat(rowid || text, '') FROM t");
}

}  // namespace

// A small cache spills, so that a commit also overwrites frames and rewrites their checksums.
TEST_CASE("a gathered commit is whole for other connections, and after a crash") {
  const auto page_bytes = GENERATE(512, 4096, 65536);
  const temp_dir folder;
  sqlite::gathering_vfs vfs{nullptr};
  sqlite::connection db{{.path = folder / "a.db", .vfs = vfs.name(), .cache_bytes = 64 << 10}};
  db.execute(
      fmt::format(R"(PRAGMA page_size = {}; PRAGMA journal_mode = WAL; PRAGMA synchronous = {};
                            CREATE TABLE t (text TEXT))",
                  page_bytes, GENERATE("OFF", "FULL")));
  sqlite::connection other{{.path = folder / "a.db"}};
  std::mt19937 random{7};
  for (int commit = 0; commit < 20; ++commit) {
    db.run("BEGIN IMMEDIATE");
    for (auto left = commit % 3 == 0 ? 300 : commit % 4; left > 0; --left)
      db.run("INSERT OR REPLACE INTO t (rowid, text) VALUES (?, ?)", random() % 200,
             std::string(random() % 3000, static_cast<char>('a' + commit)));
    const auto expected = contents(db);
    vfs.commit(db);
    REQUIRE((contents(other) == expected));

    // With no index of the WAL, SQLite takes only the frames whose checksums hold.
    const temp_dir copy;
    for (const auto* name : {"a.db", "a.db-wal"}) copy_file(folder / name, copy / name);
    sqlite::connection recovered{{.path = copy / "a.db"}};
    REQUIRE((contents(recovered) == expected));
  }
}

TEST_CASE("a gathered commit that cannot be written fails before anyone sees it") {
  const temp_dir folder;
  const faulty_disk disk;
  sqlite::gathering_vfs vfs{faulty_disk::name};
  sqlite::connection db{{.path = folder / "a.db", .vfs = vfs.name()}};
  db.execute("PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF; CREATE TABLE t (text TEXT)");
  faulty_disk::write_status = SQLITE_FULL;
  db.execute("BEGIN; INSERT INTO t VALUES ('lost')");
  CHECK(error_of([&] { vfs.commit(db); }).details().cause == "SQLITE_FULL");
  faulty_disk::write_status = SQLITE_OK;
  db.execute("BEGIN; INSERT INTO t VALUES ('kept')");
  vfs.commit(db);
  CHECK(contents(db) == "1kept");
}

TEST_CASE("a commit of several pages is one write, and says where it ends") {
  const temp_dir folder;
  const faulty_disk disk;
  sqlite::gathering_vfs vfs{faulty_disk::name};
  sqlite::connection db{{.path = folder / "a.db", .vfs = vfs.name()}};
  db.execute("PRAGMA journal_mode = WAL; CREATE TABLE t (text TEXT)");
  db.execute("BEGIN; INSERT INTO t VALUES (zeroblob(20000))");
  const auto writes = faulty_disk::writes;
  const auto end = vfs.commit(db);
  CHECK(faulty_disk::writes == writes + 1);
  const auto wal = read_file(folder / "a.db-wal");
  REQUIRE(end);
  CHECK(end->bytes == wal.size());
  CHECK(std::string(end->salts.begin(), end->salts.end()) == wal.substr(16, 8));

  db.run("BEGIN IMMEDIATE");
  CHECK(!vfs.commit(db));
}

TEST_CASE("with a rollback journal, a commit has no end in a WAL") {
  const temp_dir folder;
  sqlite::gathering_vfs vfs{nullptr};
  sqlite::connection db{{.path = folder / "a.db", .vfs = vfs.name()}};
  db.execute("BEGIN; CREATE TABLE t (text TEXT); INSERT INTO t VALUES ('kept')");
  CHECK(!vfs.commit(db));
  sqlite::connection other{{.path = folder / "a.db"}};
  CHECK(contents(other) == "1kept");
}
