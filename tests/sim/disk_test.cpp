#include "sim/disk.hpp"

#include <set>

#include "tests/support/support.hpp"

using namespace millrace;

TEST_CASE("a power cut keeps what was synced, and tears the rest between sectors") {
  const std::string old_sector(sim::sector_bytes, 'a');
  const std::string new_sector(sim::sector_bytes, 'b');
  std::set<std::string> outcomes;
  for (std::uint64_t seed = 0; seed < 100; ++seed) {
    sim::disk_file file{1, {}};
    file.write(0, old_sector + old_sector, {});
    file.sync();
    file.write(0, new_sector + new_sector, {});
    std::mt19937_64 random{seed};
    file.cut_power(random);
    outcomes.emplace(file.bytes());
  }
  CHECK((outcomes == std::set{old_sector + old_sector, old_sector + new_sector,
                              new_sector + old_sector, new_sector + new_sector}));
}

TEST_CASE("a power cut can undo a rename until its own folder is synced") {
  const auto names_after = [](const std::string& synced) {
    std::set<std::string> names;
    for (std::uint64_t seed = 0; seed < 20; ++seed) {
      sim::disk files;
      files.find_or_create("vault/old", {});
      files.rename("vault/old", "vault/new");
      files.sync_folder(synced);
      std::mt19937_64 random{seed};
      files.cut_power(random);
      REQUIRE(!files.find("vault/old") != !files.find("vault/new"));
      names.insert(files.find("vault/old") ? "old" : "new");
    }
    return names;
  };
  CHECK(names_after("/vault") == std::set<std::string>{"new"});
  CHECK(names_after("/") == std::set<std::string>{"new", "old"});
}
