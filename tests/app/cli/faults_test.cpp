// What the world can do to the real program. Each fault must lose nothing, and pass by itself.
#include <fstream>

#include <fmt/format.h>
#include <sys/resource.h>

#include "engine/storage/sqlite/connection.hpp"
#include "tests/app/cli/shop.hpp"

namespace millrace::test {
namespace {

using Catch::Contains;

namespace fs = std::filesystem;

constexpr int not_loaded = 127;

auto coded() {
  return Catch::Matches(R"(millrace: .*(JD|MR)2\d+: [\s\S]*)");
}

// A prelude that gives the program the faults in tests/app/preload.
std::string with_faults(const std::string& settings = "") {
  return fmt::format(
      R"(exec env LD_PRELOAD='{}' ASAN_OPTIONS="$ASAN_OPTIONS:verify_asan_link_order=0" {})",
      MILLRACE_FAULTS, settings);
}

std::string put_order(int id) {
  return fmt::format(R"({{"op": "put", "in": "orders", "doc": {{"id": "{}", "total": 1}}}})", id) +
         '\n';
}

struct unlucky_shop : shop {
  // `prelude` is shell, and ends with whatever is to run the program.
  process start_under(const std::string& prelude, arguments command) const {
    command.insert(command.begin(), {"sh", "-c", prelude + R"( "$0" "$@")", program});
    return {std::move(command), folder.path()};
  }

  finished_process run_under(const std::string& prelude, arguments command) const {
    return start_under(prelude, std::move(command)).finish();
  }

  void add_setting(std::string_view name, const json::value& value) const {
    auto settings = parse_json(read_file(folder / "millrace.json"));
    settings.as_object()[name] = value;
    write_file(folder / "millrace.json", to_json(settings));
  }

  json::value total(const std::string& database = "shop.db") const {
    ok({"check", "--db", database});
    return ok({"query", "select total(total) as n from orders", "--db", database})
        .at_pointer("/0/n");
  }

  // Gives the answer of a running `apply`.
  static std::string put_through(process& writer, int id) {
    writer.send(put_order(id));
    return writer.read_line().value();
  }
};

/// With the consumer "audit", which appends to `seen`, and the kind of job "task".
struct working_shop : unlucky_shop {
  void define(const std::string& task, const std::string& audit = "") const {
    const auto running = [](const std::string& script) {
      return json::object{{"command", json::array{"sh", "-c", script}}, {"leaseMs", 300}};
    };
    auto consumer = running("cat >> seen; " + audit);
    consumer["from"] = "orders";
    consumer["shardCount"] = 1;
    add_setting("consumers", json::object{{"audit", consumer}});
    add_setting("jobs", json::object{{"task", running(task)}});
  }

  std::size_t jobs_in(const char* state) const {
    return ok({"jobs", "list", "--state", state}).as_array().size();
  }

  // A drain does not wait for a job that was put off.
  void finish_work(std::size_t jobs, const std::string& prelude = "exec") const {
    do {
      REQUIRE(run_under(prelude, {"work", "--drain"}).status == 0);
      REQUIRE(jobs_in("dead") == 0);
    } while (jobs_in("done") < jobs);
    const auto audit = ok({"consumers"}).at(0);
    CHECK((audit.at("lag") == 0 && audit.at("deadLetters") == 0));
  }
};

struct stocked_shop : unlucky_shop {
  static constexpr int count = 30'000;

  stocked_shop() {
    std::ofstream lines{folder / "orders.jsonl"};
    for (int id = 0; id < count; ++id)
      lines << fmt::format(R"({{"id": "{}", "customer": "c{}", "total": 1}})", id, id % 500)
            << '\n';
  }

  void add_migration() const {
    add_setting("migrations",
                R"({"m": [{"in": "orders", "set": {"total": {"$add": ["$it.total", 1]}}}]})"_json);
  }

  // Kills the command after more and more writing, until it finishes. `is_done` checks what it
  // left, and says whether that is the whole work.
  void kill_until_done(const arguments& command, const std::function<bool()>& is_done) const {
    int cut_short = 0;
    for (int bytes = 100'000;; bytes *= 3) {  // Far more than starting up writes.
      const auto ended = run_under(with_faults(fmt::format("KILL_AFTER_BYTES={}", bytes)), command);
      INFO(ended.err);
      REQUIRE((ended.status == 0 || ended.status == 128 + SIGKILL));
      const bool done = is_done();
      cut_short += done ? 0 : 1;
      if (ended.status != 0) continue;
      CHECK(done);
      break;
    }
    CHECK(cut_short > 0);
  }
};

TEST_CASE_METHOD(stocked_shop, "a killed import is there whole, or not at all") {
  ok({"apply"});
  kill_until_done({"import", "orders", "orders.jsonl"}, [&] {
    const auto stored = total();
    REQUIRE((stored == count || stored == 0));
    ok({"delete", "orders", "true"});
    return stored == count;
  });
}

TEST_CASE_METHOD(stocked_shop, "a killed backfill goes on") {
  ok({"import", "orders", "orders.jsonl"});
  configure(R"({"each": {"sql": "select id, sum(total) as total from orders group by id"}})");
  kill_until_done({"views"}, [&] {
    return to_json(ok({"status"}).at_pointer("/0/views")).find("backfill") == std::string::npos;
  });
  CHECK(ok({"query", "select sum(total) as n from \"each\""}).at_pointer("/0/n") == count);
  ok({"check"});
}

TEST_CASE_METHOD(stocked_shop, "a killed migration happens once") {
  ok({"import", "orders", "orders.jsonl"});
  add_migration();
  kill_until_done({"migrate"}, [&] { return ok({"migrate", "--dry-run"}).as_array().empty(); });
  CHECK(total() == 2 * count);
}

TEST_CASE_METHOD(stocked_shop,
                 "a killed backup or restore leaves no file that could pass for one") {
  ok({"import", "orders", "orders.jsonl"});
  ok({"backup", "backup.db"});
  const auto command = GENERATE(arguments{"backup", "copy.db"},
                                arguments{"restore", "backup.db", "--db", "copy.db"});
  kill_until_done(command, [&] {
    if (exists(folder / "copy.db")) CHECK(total("copy.db") == count);
    return remove(folder / "copy.db");
  });
}

TEST_CASE_METHOD(unlucky_shop, "apply acknowledges only what fits on the disk, and then goes on") {
  ok({"apply"});
  write_file(folder / "disk-is-full", "");
  auto writer = start_under(with_faults("FULL_AFTER_BYTES=200000"), {"apply"});
  int acknowledged = 0;
  std::string answer;
  while ((answer = put_through(writer, acknowledged)).starts_with("{\"position")) ++acknowledged;
  CHECK(acknowledged > 0);
  CHECK_THAT(answer, Contains("JD2005") && Contains("SQLITE_FULL"));
  remove(folder / "disk-is-full");
  CHECK_THAT(put_through(writer, -1), Catch::StartsWith("{\"position"));
  CHECK_THAT(writer.finish().err, Contains("refused 1 of") && Contains("disk is full"));
  CHECK(total() == acknowledged + 1);
  CHECK(ok({"view", "revenue"}).at_pointer("/0/total") == acknowledged + 1);
}

TEST_CASE_METHOD(stocked_shop, "a migration that fills the disk changes nothing") {
  ok({"import", "orders", "orders.jsonl"});
  const auto old_settings = read_file(folder / "millrace.json");
  add_migration();
  write_file(folder / "disk-is-full", "");
  const auto refused = run_under(with_faults("FULL_AFTER_BYTES=200000"), {"migrate"});
  CHECK(refused.status == 1);
  CHECK_THAT(refused.err, Contains("JD2005") && Contains("disk is full"));
  write_file(folder / "millrace.json", old_settings);
  CHECK(total() == count);
  add_migration();
  ok({"migrate"});
  CHECK(total() == 2 * count);
}

TEST_CASE_METHOD(working_shop, "work says that the disk is full, and goes on once it is not") {
  const std::string fill = "[ -e once ] || touch once disk-is-full";
  const bool in_job = GENERATE(true, false);
  in_job ? define(fill) : define("true", fill);
  ok({"apply"}, put_order(1));
  if (in_job) ok({"jobs", "enqueue", "task"});
  auto worker = start_under("exec 2>&1; " + with_faults(), {"work"});
  CHECK_THAT(worker.read_line().value(), Contains("JD2005") && Contains("disk is full"));
  remove(folder / "disk-is-full");
  while ((in_job && jobs_in("done") == 0) || ok({"consumers"}).at_pointer("/0/lag") != 0) continue;
  worker.kill(SIGTERM);
  CHECK(worker.finish().status == 0);
  CHECK(total() == 1);
}

TEST_CASE_METHOD(working_shop, "work that lacks descriptors says so, and loses nothing") {
  define("true");
  rlimit usual{};
  getrlimit(RLIMIT_NOFILE, &usual);
  int rounds = 0;
  int complaints = 0;
  for (int limit = 5;; limit += 2) {
    ok({"apply"}, put_order(++rounds) + R"({"op": "enqueue", "kind": "task"})");
    auto worker = start_under(fmt::format("exec 2>&1; echo $$; ulimit -Sn {}; exec", limit),
                              {"work", "--drain"});
    const auto id = std::stoi(worker.read_line().value());
    const auto complaint = worker.read_line();
    prlimit(id, RLIMIT_NOFILE, &usual, nullptr);  // It may be waiting for the shortage to end.
    const int status = worker.finish().status;
    if (status == 0 && !complaint) break;
    if (status == not_loaded) continue;
    REQUIRE_THAT(complaint.value(), coded() && Contains("Too many open files"));
    REQUIRE(status <= 1);
    ++complaints;
  }
  CHECK(complaints > 0);
  finish_work(rounds);
  for (int id = 1; id <= rounds; ++id)
    CHECK_THAT(read_file(folder / "seen"), Contains(fmt::format(R"("pk":"{}")", id)));
}

TEST_CASE_METHOD(working_shop, "a clock set back reorders nothing, and holds up no work") {
  define("[ -e once ] || { : > once; kill -KILL $PPID; }");
  ok({"jobs", "enqueue", "task"});
  REQUIRE(run({"work"}).status == 128 + SIGKILL);  // Its leases now end a day ahead.
  ok({"jobs", "enqueue", "task"});
  auto writer = start_under(with_faults(), {"apply"});
  put_through(writer, 1);
  write_file(folder / "clock-is-back", "");
  put_through(writer, 2);
  CHECK(writer.finish().status == 0);

  finish_work(2, with_faults());
  const auto changes = ok({"changes", "--from", "orders"});
  CHECK(changes.at_pointer("/1/keys/pk") == "2");
  CHECK(changes.at_pointer("/1/approximateCreationTime").as_string() <
        changes.at_pointer("/0/approximateCreationTime").as_string());
  CHECK_THAT(read_file(folder / "seen"), Contains(R"("pk":"1")") && Contains(R"("pk":"2")"));
  CHECK(total() == 2);
}

TEST_CASE_METHOD(unlucky_shop, "a read-only folder refuses a write until it is writable") {
  ok({"apply"}, put_order(1));
  const auto write = [&] {
    return start({"apply"}, {.obeys_permissions = true}).finish(put_order(2));
  };
  fs::permissions(folder.path(), fs::perms::owner_write, fs::perm_options::remove);
  const auto refused = write();
  fs::permissions(folder.path(), fs::perms::owner_all);
  CHECK((refused.status == 1 && refused.out.empty()));
  CHECK_THAT(refused.err, coded() && Contains("make its folder writable"));
  CHECK(total() == 1);
  CHECK(write().status == 0);
  CHECK(total() == 2);
}

// A writer was killed after ten commits, which only the WAL holds.
struct killed_shop : unlucky_shop {
  killed_shop() {
    ok({"apply"});
    last_write_time(folder / "shop.db",
                    last_write_time(folder / "shop.db") - std::chrono::hours{1});
    auto writer = start({"apply"});
    for (int id = 1; id <= 10; ++id) {
      put_through(writer, id);
      if (id == 5) end_of_fifth = file_size(wal);
    }
    writer.kill();
    writer.wait();
  }

  std::filesystem::path wal = folder / "shop.db-wal";
  std::uintmax_t end_of_fifth = 0;
};

TEST_CASE_METHOD(killed_shop, "a WAL that is cut short or missing is refused until it is back") {
  const auto whole = read_file(wal);
  const auto database = read_file(folder / "shop.db");
  if (const auto kept = GENERATE(-1, 0, 20, 5000, 50'000); kept < 0)
    remove(wal);
  else
    resize_file(wal, kept);
  for (const auto& command : {arguments{"check"},
                              {"apply"},
                              {"migrate"},
                              {"export", "orders"},
                              {"backup", "copy.db"},
                              {"restore", "shop.db", "--db", "copy.db"}})
    CHECK_THAT(fails(command), coded() && Contains("shop.db-wal is cut short or missing"));
  CHECK((read_file(folder / "shop.db") == database));
  write_file(wal, whole);
  CHECK(total() == 10);
}

TEST_CASE_METHOD(killed_shop, "without its mark, a WAL that is cut short gives what it has") {
  resize_file(wal, end_of_fifth + GENERATE(0, 100));  // At a commit's end, or within a page.
  fails({"check"});
  remove(folder / "shop.db-mark");
  CHECK(total() == 5);
  ok({"apply"}, put_order(0));
  CHECK(ok({"view", "revenue"}).at_pointer("/0/total") == 6);
  CHECK(ok({"changes", "--from", "orders"}).as_array().size() == 6);
  CHECK(!exists(folder / "shop.db-mark"));
}

TEST_CASE_METHOD(unlucky_shop, "the files beside a store get its permissions, whatever the umask") {
  namespace fs = std::filesystem;
  ok({"apply"});
  remove(folder / "shop.db-turn");
  const auto shared = fs::perms{0660};
  permissions(folder / "shop.db", shared);
  auto writer = start_under("umask 077; exec", {"apply"});
  put_through(writer, 1);
  for (const auto* name : {"shop.db-turn", "shop.db-mark"})
    CHECK(status(folder / name).permissions() == shared);
}

TEST_CASE_METHOD(killed_shop, "another SQLite client may recover the WAL, and remove it") {
  sqlite::connection{{.path = folder / "shop.db"}}.run("SELECT 1 FROM sqlite_schema");
  REQUIRE(!exists(wal));
  CHECK(total() == 10);
}

TEST_CASE_METHOD(unlucky_shop, "a file that is not SQLite is refused, and left as it is") {
  ok({"apply"}, put_order(1));
  ok({"backup", "backup.db"});
  const std::string text(5000, 'x');
  write_file(folder / "shop.db", text);
  for (const auto& command : {arguments{"check"},
                              {"apply"},
                              {"work"},
                              {"migrate"},
                              {"export", "orders"},
                              {"backup", "copy.db"},
                              {"restore", "shop.db", "--db", "copy.db"}})
    CHECK_THAT(fails(command), coded() && Contains("shop.db: file is not a database"));
  CHECK(read_file(folder / "shop.db") == text);
  CHECK(!exists(folder / "copy.db"));
  for (const auto* file : {"shop.db", "shop.db-wal", "shop.db-shm"}) remove(folder / file);
  ok({"restore", "backup.db"});
  CHECK(total() == 1);
}

TEST_CASE_METHOD(stocked_shop,
                 "a full disk, or too few descriptors, gives a coded error that passes") {
  ok({"import", "orders", "-"}, R"({"id": "first", "total": 1})");
  const arguments import{"import", "orders", "orders.jsonl"};
  CHECK_THAT(run_under("ulimit -f 1000; exec", import).err, coded());
  int refusals = 0;
  for (int limit = 4;; ++limit) {
    REQUIRE(total() == 1);
    const auto done = run_under(fmt::format("ulimit -n {}; exec", limit), import);
    if (done.status == 0) break;
    if (done.status == not_loaded) continue;
    REQUIRE_THAT(done.err, coded());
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
