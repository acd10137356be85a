#include <atomic>

#include "tests/support/shop.hpp"

namespace millrace::test {
namespace {

namespace fs = std::filesystem;

struct restorable_shop {
  restorable_shop() { fs::create_directory(home); }

  store open() const { return store::open(shop_model(), settings); }

  // Returns the last position.
  log_position write(const std::string& prefix, int count) const {
    const auto db = open();
    for (int i = 0; i < count; ++i)
      db.collection("orders").put(order(prefix + std::to_string(i), 1));
    return db.position();
  }

  temp_dir folder;
  fs::path home = folder / "home";
  options settings{.path = home / "shop.db",
                   .durability = durability::normal,
                   .capture = true,
                   .consumers = {{"mailer", {.from = {"orders"}, .shard_count = 2}}}};
};

TEST_CASE_METHOD(restorable_shop, "a cursor from a lost history is refused, however it was lost") {
  const auto kept = write("kept", 2);
  const auto saved = folder / "saved";
  fs::copy(home, saved);
  backup(settings.path, folder / "backup.db");
  const auto lost = write("lost", 3);

  constexpr auto over = fs::copy_options::overwrite_existing;
  const auto clear = [&] {
    fs::remove_all(home);
    fs::create_directory(home);
  };
  SECTION("restore") {
    fs::remove(settings.path);
    restore(folder / "backup.db", settings.path);
  }
  SECTION("a backup is copied over the file") {
    fs::copy_file(folder / "backup.db", settings.path, over);
  }
  SECTION("an older copy is copied over the file") {
    fs::copy_file(saved / "shop.db", settings.path, over);
  }
  SECTION("an older copy is put in an empty folder") {
    clear();
    fs::copy_file(saved / "shop.db", settings.path);
  }
  SECTION("the older folder is copied over the folder") {
    fs::copy(saved, home, over | fs::copy_options::recursive);
  }
  SECTION("the older folder takes the folder's place") {
    fs::remove_all(home);
    fs::rename(saved, home);
  }
  SECTION("a migration is the first to open it") {
    fs::copy_file(saved / "shop.db", settings.path, over);
    settings.migrations = {{"none", R"([{"in": "notes", "remove": "x"}])"_json.as_array()}};
    migrate(shop_model(), settings);
  }

  const auto head = write("new", 5);
  CHECK(head < (log_position{1} << 53));
  const auto db = open();
  for (const auto cursor : {kept + 1, lost, head + 1}) {
    CHECK(CODE_OF(db.changes({.after = cursor})) == "MR2009");
    CHECK(CODE_OF(db.subscribe([](auto) {}, {.after = cursor})) == "MR2009");
    CHECK(CODE_OF(db.consumer("mailer").reset(cursor)) == "MR2009");
  }
  CHECK(db.changes({.after = kept}).changes.size() == 5);
  CHECK(db.position() == head);
}

TEST_CASE_METHOD(restorable_shop, "readers in the file go on across a gap, which is no lag") {
  settings.views = {{"sum", {.query = "select sum(total) as total from orders"}}};
  open().consumer("mailer").reset(starting_position::latest);
  for (int round = 0; round < 3; ++round) {
    write(std::to_string(round) + "-", 2);
    const auto copy = folder / ("copy" + std::to_string(round));
    backup(settings.path, copy);
    settings.path = copy;
  }
  const auto db = open();
  const auto logged = db.check().changes;
  CHECK(db.check().problems.empty());
  CHECK(db.consumer("mailer").status().lag == logged);
  CHECK(db.status().at("log").at("changes") == logged);
  CHECK(all_changes(db).size() == 6);

  std::atomic<std::size_t> heard = 0;
  const auto running =
      db.consumer("mailer").start([&](record_batch& batch) { heard += batch.records().size(); });
  running.drain();
  CHECK(heard == 6);
  CHECK(db.consumer("mailer").status().lag == 0);
  db.collection("orders").put(order("last", 1));
  CHECK(db.view("sum").rows().at(0).at("total") == 7);
}

TEST_CASE_METHOD(restorable_shop, "a job that a restore has lost does not lend its id to another") {
  write("kept", 1);
  backup(settings.path, folder / "backup.db");
  const auto lost = open().jobs().enqueue("mail", 1);
  settings.path = folder / "backup.db";
  CHECK(open().jobs().enqueue("mail", 2) > lost);
}

TEST_CASE_METHOD(restorable_shop, "opening, backing up and moving the folder leave no gap") {
  CHECK(write("a", 2) == 2);
  backup(settings.path, folder / "backup.db");
  const auto other = open();
  CHECK(write("b", 2) == 4);
  other.collection("orders").remove("a0");
  fs::rename(home, folder / "moved");
  settings.path = folder / "moved" / "shop.db";
  CHECK(write("c", 1) == 6);
}

TEST_CASE_METHOD(restorable_shop, "a new store refuses the cursors of one that it replaces") {
  const auto old = write("a", 5);
  fs::remove(settings.path);
  const auto head = write("b", 8);
  CHECK(write("c", 1) == head + 1);
  const auto db = open();
  CHECK(CODE_OF(db.changes({.after = old})) == "MR2009");
  CHECK(all_changes(db).size() == 9);
  CHECK(db.check().problems.empty());
}

}  // namespace
}  // namespace millrace::test
