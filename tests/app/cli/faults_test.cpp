// What the world can do to the real program. Each fault must lose nothing, and pass by itself.
#include <fstream>
#include <random>

#include <fmt/format.h>

#include "tests/app/cli/shop.hpp"

namespace millrace::test {
namespace {

using Catch::Contains;

struct stocked_shop : shop {
  static constexpr int count = 30'000;

  stocked_shop() {
    std::ofstream lines{folder / "orders.jsonl"};
    for (int id = 0; id < count; ++id)
      lines << fmt::format(R"({{"id": "{}", "customer": "c{}", "total": 1}})", id, id % 500)
            << '\n';
  }

  // `prelude` is shell, and ends with whatever is to run the program.
  finished_process run_under(const std::string& prelude, arguments command) const {
    command.insert(command.begin(), {"sh", "-c", prelude + R"( "$0" "$@")", program});
    return process{std::move(command), folder.path()}.finish();
  }

  // Kills the command later and later, until it finishes. `verify` is told whether it did.
  void kill_until_done(const arguments& command, const std::function<void(bool)>& verify) const {
    std::mt19937 random{7};
    int kills = 0;
    for (auto delay = 5 + random() % 10;; delay += delay / 2 + random() % 10, ++kills) {
      const auto done =
          run_under(fmt::format("exec timeout --foreground -s KILL {}e-3", delay), command);
      INFO(done.err);
      REQUIRE((done.status == 0 || done.status == 128 + SIGKILL));
      verify(done.status == 0);
      if (done.status == 0) break;
    }
    CHECK(kills > 0);
  }

  json::value total(const std::string& database = "shop.db") const {
    ok({"check", "--db", database});
    return ok({"query", "select total(total) as n from orders", "--db", database})
        .at_pointer("/0/n");
  }
};

TEST_CASE_METHOD(stocked_shop, "a killed import is there whole, or not at all") {
  ok({"apply"});
  kill_until_done({"import", "orders", "orders.jsonl"}, [&](bool finished) {
    const auto stored = total();
    REQUIRE((stored == count || (!finished && stored == 0)));
    ok({"delete", "orders", "true"});
  });
}

TEST_CASE_METHOD(stocked_shop, "a killed backfill goes on") {
  ok({"import", "orders", "orders.jsonl"});
  configure(R"({"each": {"sql": "select id, sum(total) as total from orders group by id"}})");
  kill_until_done({"views"}, [](bool) {});
  CHECK(ok({"query", "select sum(total) as n from \"each\""}).at_pointer("/0/n") == count);
  ok({"check"});
}

TEST_CASE_METHOD(stocked_shop, "a killed migration happens once") {
  ok({"import", "orders", "orders.jsonl"});
  auto settings = parse_json(read_file(folder / "millrace.json"));
  settings.as_object()["migrations"] =
      R"({"m": [{"in": "orders", "set": {"total": {"$add": ["$it.total", 1]}}}]})"_json;
  write_file(folder / "millrace.json", to_json(settings));
  kill_until_done({"migrate"}, [](bool) {});
  CHECK(total() == 2 * count);
}

TEST_CASE_METHOD(stocked_shop, "a killed backup leaves no file that could pass for one") {
  ok({"import", "orders", "orders.jsonl"});
  kill_until_done({"backup", "copy.db"}, [&](bool finished) {
    if (finished || exists(folder / "copy.db")) CHECK(total("copy.db") == count);
    remove(folder / "copy.db");
  });
}

TEST_CASE_METHOD(stocked_shop,
                 "a full disk, or too few descriptors, gives a coded error that passes") {
  ok({"import", "orders", "-"}, R"({"id": "first", "total": 1})");
  const arguments import{"import", "orders", "orders.jsonl"};
  const auto coded = Catch::Matches(R"(millrace: (JD|MR)2\d+: [\s\S]*)");
  CHECK_THAT(run_under("ulimit -f 1000; exec", import).err, coded);
  constexpr int not_loaded = 127;
  int refusals = 0;
  for (int limit = 4;; ++limit) {
    REQUIRE(total() == 1);
    const auto done = run_under(fmt::format("ulimit -n {}; exec", limit), import);
    if (done.status == 0) break;
    if (done.status == not_loaded) continue;
    REQUIRE_THAT(done.err, coded);
    ++refusals;
  }
  CHECK(refusals > 0);
  CHECK_THAT(run_under("ulimit -f 1000; exec", {"backup", "copy.db"}).err,
             Contains("cannot write copy.db"));
  CHECK(total() == count + 1);
}

TEST_CASE_METHOD(stocked_shop, "a truncated file is refused") {
  ok({"import", "orders", "orders.jsonl"});
  resize_file(folder / "shop.db", GENERATE(50, 4096, 500'000));
  for (const auto& command : {arguments{"check"}, {"export", "orders"}, {"view", "revenue"}})
    CHECK_THAT(fails(command), Contains("shop.db"));
}

}  // namespace
}  // namespace millrace::test
