#include "engine/posix_file_system.hpp"
#include "millrace/catch2.hpp"
#include "millrace/declarations.hpp"
#include "millrace/migration.hpp"
#include "sim/node.hpp"
#include "tests/support/shop.hpp"

namespace millrace::test {
namespace {

using namespace std::chrono_literals;

// Runs `code` once, in a process that meets no faults.
void run_in_process(const simulation& sim, const std::function<void(simulation::process&)>& code) {
  bool is_done = false;
  sim.start("shop", [&](simulation::process& self) {
    code(self);
    is_done = true;
  });
  sim.advance(10s);
  sim.stop();
  REQUIRE(is_done);
}

std::map<std::string, std::string> files_in(const std::filesystem::path& folder) {
  std::map<std::string, std::string> found;
  for (const auto& entry : std::filesystem::directory_iterator{folder})
    found[entry.path()] = read_file(entry.path());
  return found;
}

TEST_CASE("the real and the simulated file system behave alike") {
  const temp_dir folder;
  const auto real = make_posix_file_system();
  const auto process =
      std::make_shared<sim::node>(std::make_shared<sim::machine>(1), std::string{"shop"});
  auto& files = GENERATE(true, false) ? *real : process->files();
  const std::string path = folder / "a";
  const std::string renamed = folder / "b";

  CHECK(files.is_missing(path));
  CHECK(!files.info(path));
  CHECK(!files.open(path));
  CHECK(!files.canonical(path));
  CHECK_THROWS_AS(files.open_side_file(path, "-turn", file_access::read), std::system_error);

  files.create(path, "")->write(2, "abc");
  CHECK_THROWS_AS(files.create(path, ""), std::system_error);
  const auto before = files.info(path).value();
  CHECK(before.size == 5);
  std::string bytes(8, '?');
  CHECK(files.open(path)->read(1, bytes) == 4);
  CHECK(bytes == std::string{"\0abc????", 8});
  CHECK(files.open(path)->read(9, bytes) == 0);

  auto first = files.open_side_file(path, "-turn", file_access::read);
  const auto second = files.open_side_file(path, "-turn", file_access::read);
  CHECK(first->try_lock());
  CHECK(!second->try_lock());
  first.reset();
  CHECK(second->try_lock());

  files.rename(path, renamed);
  CHECK_THROWS_AS(files.rename(path, renamed), std::system_error);
  CHECK(files.info(renamed).value().inode == before.inode);
  files.remove(renamed);
  CHECK(!files.exists(renamed));
}

TEST_CASE("a simulated process never touches a real file of the same name") {
  const temp_dir folder;
  options settings{.path = folder / "shop.db", .capture = true};
  store::open(shop_model(), settings).collection("orders").put(order("real", 1));
  const auto before = files_in(folder / "");

  const simulation sim{1};
  run_in_process(sim, [&](simulation::process& self) {
    const auto raise = R"([{"in": "orders", "set": {"total": 7}}])"_json.as_array();
    auto upgraded = settings;
    upgraded.migrations = {{"raise", raise}};
    CHECK(migrate(shop_model(), upgraded).empty());  // There is no such file yet.
    {
      const auto db = store::open(shop_model(), settings);
      db.collection("orders").put(order("simulated", 1));
      CHECK(db.status().at("file").at("walBytes") ==
            sim.read_file(folder / "shop.db-wal").value().size());
      db.backup(folder / "first.db");
    }
    CHECK(!migrate(shop_model(), upgraded).empty());
    backup(settings.path, folder / "second.db");

    for (const auto& [name, total] : {std::pair{"first", 1}, {"second", 7}}) {
      const auto restored = folder / (std::string{name} + "-restored.db");
      restore(folder / (std::string{name} + ".db"), restored);
      const auto& db = self.open(shop_model(), {.path = restored});
      CHECK(db.collection("orders").all().to_array() == json::array{order("simulated", total)});
      // The gap after a restore comes from the simulated clock.
      CHECK(std::chrono::microseconds{db.position()} <= sim.now().time_since_epoch());
      CHECK(db.position() > 1'000'000);
    }
  });
  CHECK((files_in(folder / "") == before));
}

TEST_CASE("a simulated process reads declarations from the simulated file") {
  const simulation sim{1};
  run_in_process(sim, [&](simulation::process& self) {
    options settings{.path = "shop.db"};
    settings.jobs["tick"] = {};
    self.open(shop_model(), settings).close();
    settings.jobs["tick"].schedule = {.every = 1h};
    self.open(shop_model(), settings);
    settings.jobs["tick"].schedule.reset();
    CHECK(kinds_that_unschedule(settings).contains("tick"));
  });
}

TEST_CASE("a large result spills to the simulated disk") {
  const simulation sim{1};
  run_in_process(sim, [&](simulation::process& self) {
    const auto notes = self.open(shop_model()).collection("notes");
    for (int i = 0; i < 10; ++i) notes.insert(json::string(1 << 20, 'x'));
    CHECK(notes.all().to_array().size() == 10);
    sim.fill_disk(1s);
    CHECK_THROWS_WITH(notes.all(), Catch::Contains("temporary file"));
  });
}

TEST_CASE("a crash ends the waits on a store that the process opened for itself") {
  const simulation sim{1};
  int lives = 0;
  sim.start("shop", [&](simulation::process&) {
    ++lives;
    const auto db = store::open(shop_model(), {.path = "shop.db", .capture = true});
    const auto watching = db.watch({{"all", "select * from orders"}});
    while (true) watching.next().get();
  });
  sim.advance(1s);
  sim.crash("shop");
  sim.advance(1s);
  CHECK_NOTHROW(sim.stop());
  CHECK(lives == 2);
}

TEST_CASE("a test can read, replace and remove simulated files") {
  const simulation sim{1};
  CHECK(!sim.read_file("notes.txt"));
  sim.write_file("notes.txt", "a longer text");
  sim.write_file("/notes.txt", "short");
  sim.cut_power();
  CHECK(sim.read_file("./notes.txt") == "short");
  sim.remove_file("notes.txt");
  CHECK(!sim.read_file("notes.txt"));
}

}  // namespace
}  // namespace millrace::test
