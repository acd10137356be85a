#include "millrace/emulator.hpp"

#include <random>
#include <set>

#include "tests/support/shop.hpp"

namespace millrace::test {
namespace {

using namespace std::chrono_literals;
using Catch::Contains;
using positions = std::vector<log_position>;
using batches = std::vector<positions>;

/// An emulator of `orders`, with a subscriber that keeps each batch's positions.
struct stream {
  explicit stream(emulator_options settings)
      : cdc{shop_model(), with_orders(std::move(settings))} {}

  static emulator_options with_orders(emulator_options settings) {
    settings.models = {"orders"};
    return settings;
  }

  void listen(batch_handler judge = [](record_batch&) {}) {
    cdc.subscribe([this, judge = std::move(judge)](record_batch& batch) {
      auto& kept = seen.emplace_back();
      for (const auto& record : batch) kept.push_back(record.position);
      judge(batch);
    });
  }

  void put(int first, int last) const {
    for (int i = first; i <= last; ++i)
      cdc.db().collection("orders").put(order(std::to_string(i), i));
  }

  positions all() const {
    positions flat;
    for (const auto& batch : seen) flat.insert(flat.end(), batch.begin(), batch.end());
    return flat;
  }

  batches seen;
  emulator cdc;
};

const emulator_options queued{.mode = emulator_mode::queued, .shard_count = 1};

TEST_CASE("an emulator streams its models' writes as events") {
  const emulator cdc{shop_model(), {.models = {"orders"}, .clock = emulator_clock::simulated}};
  json::array events;
  cdc.subscribe([&](record_batch& batch) {
    for (const auto& record : batch) events.push_back(to_event(record));
  });
  const auto orders = cdc.db().collection("orders");
  orders.put(order("a", 1));
  cdc.advance_clock(1500ms);
  orders.put(order("a", 2));
  CHECK(CODE_OF(orders.insert(order("a", 3))) == "JD2001");
  cdc.db().collection("notes").insert(1);
  orders.remove("a");
  cdc.flush();
  REQUIRE(events.size() == 3);
  CHECK(
      events[1] ==
      R"({"eventName": "MODIFY", "table": "orders", "model": "orders", "keys": {"pk": "a", "sk": ""},
    "oldImage": {"id": "a", "total": 1}, "newImage": {"id": "a", "total": 2}, "shardId": "4",
    "approximateCreationTime": "2020-01-01T00:00:01.500Z",
    "sequenceNumber": "00000000000000000002"})"_json);
  CHECK(cdc.now() == 1500ms);
  CHECK(cdc.checkpoints() == std::map<std::string, std::string>{{"4", "00000000000000000003"}});

  cdc.close();
  orders.put(order("b"));
  CHECK(cdc.record().events.size() == 3);
  CHECK(cdc.db().position() == 3);
  CHECK(CODE_OF(cdc.pump()) == "MR2005");
}

TEST_CASE("a replay into a stream leaves its checkpoints alone, so a resume skips nothing") {
  const emulator other{shop_model(), {.models = {"orders"}}};
  for (const auto* id : {"a", "b", "c"}) other.db().collection("orders").put(order(id));
  const emulator cdc{shop_model(),
                     {.models = {"orders"}, .mode = emulator_mode::queued, .shard_count = 1}};
  json::array keys;
  const auto note = [&](record_batch& batch) {
    for (const auto& record : batch) keys.push_back(record.key);
  };
  cdc.subscribe(note);
  cdc.replay(other.record());
  cdc.unsubscribe();
  cdc.db().collection("orders").put(order("own"));
  cdc.subscribe(note);
  cdc.pump();
  CHECK(keys == json::array{"a", "b", "c", "own"});
}

TEST_CASE("closing an emulator freezes no subscription or live query of its store") {
  const emulator cdc{shop_model(), {.models = {"orders"}}};
  std::optional<subscription> subscribed;
  std::optional<watcher> watching;
  if (GENERATE(true, false))
    subscribed = cdc.db().subscribe([](auto) {});
  else
    watching = cdc.db().watch({{.query = "select id from orders"}});
  cdc.close();
  cdc.db().collection("orders").put(order("a"));
  CHECK(cdc.db().position() == 1);
}

TEST_CASE("a closed emulator's store goes on capturing what its own options need") {
  const view_definition count{.query = "SELECT count(*) AS n FROM orders"};
  const emulator cdc{shop_model(),
                     {.models = {"orders", "count"}, .store = {.views = {{"count", count}}}}};
  cdc.close();
  cdc.close();
  cdc.db().collection("orders").put(order("a"));
  CHECK(cdc.db().view("count").read().rows.to_array() == R"([{"n": 1}])"_json);
}

TEST_CASE("the clock is real outside queued mode, and no model streams unless it is named") {
  const auto before = std::chrono::floor<timestamp::duration>(std::chrono::system_clock::now());
  stream real{{}};
  real.put(1, 1);
  CHECK(real.cdc.record().events.at(0).time >= before);
  CHECK(CODE_OF(real.cdc.advance_clock(1ms)) == "MR0001");
  CHECK(CODE_OF(real.cdc.fault({.delay = {{1ms, 2ms}}})) == "MR0001");
  CHECK(CODE_OF(real.cdc.fault({.duplicate = -1})) == "MR0001");
  CHECK(CODE_OF(real.cdc.replay({})) == "MR0001");
  CHECK(CODE_OF(emulator{shop_model(), {.models = {"order"}}}) == "JD2004");

  const emulator silent{shop_model()};
  silent.db().collection("orders").put(order("a"));
  CHECK(silent.record().events.empty());
  CHECK(silent.db().position() == 0);
}

TEST_CASE("queued mode delivers only when pumped, in batches") {
  stream s{{.mode = emulator_mode::queued, .batch_size = 2, .shard_count = 1}};
  s.put(1, 2);
  s.listen([&](record_batch&) { CHECK(CODE_OF(s.cdc.pump()) == "MR2006"); });
  s.put(3, 5);
  s.cdc.flush();
  CHECK(s.seen.empty());
  s.cdc.pump(2);
  CHECK(s.seen == batches{{1, 2}, {3, 4}});
  s.cdc.unsubscribe();
  s.put(6, 6);
  s.cdc.pump();
  s.listen();
  s.cdc.advance_clock(1ms);
  CHECK(s.seen == batches{{1, 2}, {3, 4}, {5, 6}});
}

TEST_CASE("a subscriber that starts from the latest misses what came before") {
  stream s{{.start = starting_position::latest}};
  s.put(1, 2);
  s.listen();
  s.put(3, 3);
  s.cdc.flush();
  CHECK(s.seen == batches{{3}});
}

TEST_CASE("a partial failure holds the checkpoint, under either kind of redelivery") {
  auto settings = queued;
  settings.redelivery = GENERATE(redelivery::failed_only, redelivery::from_first_failure);
  stream s{settings};
  s.listen([&](record_batch& batch) {
    if (s.seen.size() == 1) batch.fail("5"), batch.fail("3");
  });
  s.put(1, 5);
  s.cdc.pump(1);
  CHECK(s.cdc.checkpoints().at("0") == "00000000000000000002");
  s.cdc.pump();
  CHECK(s.seen.at(1) ==
        (settings.redelivery == redelivery::failed_only ? positions{3, 5} : positions{3, 4, 5}));
  CHECK(s.cdc.checkpoints().at("0") == "00000000000000000005");
}

TEST_CASE("a record that fails more than max_retries times is a dead letter") {
  stream s{queued};
  s.listen([](record_batch& batch) { batch.fail("2", "no"); });
  s.put(1, 3);
  s.cdc.pump();
  CHECK(s.seen == batches{{1, 2, 3}, {2}, {2}, {2}});
  REQUIRE(s.cdc.dead_letters().size() == 1);
  CHECK(s.cdc.dead_letters()[0].record.key == "2");
  CHECK(s.cdc.checkpoints().at("0") == "00000000000000000003");
}

TEST_CASE("each fault does what it names") {
  stream s{queued};
  s.listen();
  s.put(1, 3);
  SECTION("duplicate") {
    s.cdc.fault({.duplicate = 1});
    s.cdc.pump();
    CHECK(s.all() == positions{1, 1, 2, 2, 3, 3});
  }
  SECTION("reorder") {
    s.put(4, 9);
    s.cdc.fault({.reorder = true});
    s.cdc.pump();
    CHECK_FALSE(std::ranges::is_sorted(s.all()));
    CHECK(std::ranges::is_permutation(s.all(), positions{1, 2, 3, 4, 5, 6, 7, 8, 9}));
  }
  SECTION("delay, which a later fault leaves in force") {
    s.cdc.fault({.delay = {{100ms, 200ms}}});
    s.cdc.fault({.reorder = false});
    s.cdc.advance_clock(99ms);
    CHECK(s.seen.empty());
    s.cdc.advance_clock(101ms);
    CHECK(s.all() == positions{1, 2, 3});
  }
  SECTION("drop, then redeliver") {
    s.put(4, 20);
    s.cdc.fault({.drop_then_redeliver = 0.5});
    s.cdc.pump();
    REQUIRE(s.seen.size() == 2);
    CHECK(s.all().size() == 20);
    CHECK(s.seen[1].front() < s.seen[0].back());
  }
  SECTION("partial batch failure") {
    s.cdc.fault({.partial_batch_failure = 1});
    s.cdc.pump();
    CHECK(s.seen == batches(4, {1, 2, 3}));
    CHECK(s.cdc.dead_letters().size() == 3);
  }
}

const fault_spec every_fault{0.3, true, {{0ms, 9ms}}, 0.3, 0.3};

TEST_CASE("a seed fixes the whole delivery") {
  const auto delivery = [](std::uint64_t seed) {
    stream s{{.mode = emulator_mode::queued, .batch_size = 4, .seed = seed}};
    s.listen();
    s.cdc.fault(every_fault);
    s.put(1, 40);
    for (int i = 0; i < 3; ++i) s.cdc.advance_clock(3ms);
    return s.seen;
  };
  CHECK(delivery(7) == delivery(7));
  CHECK(delivery(7) != delivery(8));
}

TEST_CASE("a reset starts again from the seed, and keeps the subscriber") {
  stream s{{.mode = emulator_mode::queued, .max_retries = 0, .shard_count = GENERATE(1U, 8U)}};
  s.listen();
  s.put(1, 20);
  const auto log = s.cdc.record();
  const auto play = [&] {
    s.cdc.reset();
    CHECK((s.cdc.checkpoints().empty() && s.cdc.dead_letters().empty()));
    CHECK((s.cdc.record().events.empty() && s.cdc.now() == 0ms));
    s.cdc.fault(every_fault);
    s.cdc.replay(log, {.shuffle = true, .duplicate = 0.5});
    s.cdc.advance_clock(1s);
    CHECK_FALSE(s.cdc.dead_letters().empty());
    return std::exchange(s.seen, {});
  };
  CHECK(play() == play());
}

TEST_CASE("an event names the shard that delivered it, whatever their number") {
  stream s{{.mode = emulator_mode::queued, .shard_count = 3}};
  std::set<std::size_t> shards;
  s.listen([&](record_batch& batch) {
    shards.insert(batch.shard());
    for (const auto& record : batch)
      CHECK(to_event(record).at("shardId").as_string() == std::to_string(batch.shard()));
  });
  s.put(1, 20);
  s.cdc.pump();
  CHECK(shards.size() == 3);
}

TEST_CASE("a recompute is called before each record once both hooks are set") {
  stream s{queued};
  std::vector<std::string> steps;
  s.listen([&](record_batch&) { steps.emplace_back("mark"); });
  s.cdc.on_concurrent_recompute([&](const std::string& ref, const change_record& next) {
    steps.push_back(ref + " " + std::to_string(next.position));
  });
  s.put(1, 1);
  s.cdc.pump();
  s.cdc.inject_concurrent_recompute("parent");
  s.put(2, 3);
  s.cdc.pump();
  CHECK(steps == std::vector<std::string>{"mark", "parent 2", "parent 3", "mark"});
}

TEST_CASE("a recorded file replays to the source's state, however shuffled and duplicated") {
  const auto seed = GENERATE(range<std::uint64_t>(1, 9));
  const temp_dir dir;
  stream recorder{{.mode = emulator_mode::record, .seed = seed}};
  recorder.listen();
  const auto orders = recorder.cdc.db().collection("orders");
  std::mt19937_64 random{seed};
  for (int i = 0; i < 200; ++i) {
    const json::string key{std::to_string(random() % 25)};
    random() % 4 == 0 ? void(orders.remove(key)) : void(orders.put(order(key, i)));
  }
  recorder.cdc.record().save(dir / "log.jsonl");
  CHECK(recorder.seen.empty());
  json::object source;
  for (const auto& one : orders.all()) source[one.at("id").as_string()] = one;

  const auto log = event_log::load(dir / "log.jsonl");
  CHECK(log.seed == seed);
  stream replayer{{.mode = emulator_mode::replay,
                   .batch_size = 6,
                   .seed = seed,
                   .shard_count = 2 + seed,
                   .redelivery = static_cast<redelivery>(seed % 2)}};
  json::object mirror;
  replayer.listen([&](record_batch& batch) {
    for (const auto& record : batch)
      if (record.new_image)
        mirror[record.key.as_string()] = *record.new_image;
      else
        mirror.erase(record.key.as_string());
  });
  replayer.cdc.replay(log, {.shuffle = true, .duplicate = 0.5});
  CHECK(mirror == source);
  CHECK(replayer.all().size() > log.events.size());
  CHECK_FALSE(std::ranges::is_sorted(replayer.all()));
}

TEST_CASE("a recorded file that is damaged is refused, with its place") {
  const temp_dir dir;
  const auto file = dir / "log.jsonl";
  stream s{{.seed = ~std::uint64_t{0}}};
  s.put(1, 2);
  s.cdc.record().save(file);
  CHECK(event_log::load(file).seed == ~std::uint64_t{0});
  const auto whole = read_file(file);
  for (std::size_t size = 0; size + 1 < whole.size(); ++size) {
    write_file(file, whole.substr(0, size));
    CHECK(CODE_OF(event_log::load(file)) == "MR2004");
  }
  write_file(file, whole + "{}\n");
  CHECK_THAT(error_of([&] { event_log::load(file); }).what(), Contains("log.jsonl, line 4"));
  write_file(file, R"({"eventLog": 1, "seed": "-1", "events": 0})");
  CHECK(CODE_OF(event_log::load(file)) == "MR2004");
  CHECK(CODE_OF(event_log::load("/dev/zero")) == "MR2002");
  CHECK(CODE_OF(event_log::load(dir / "none")) == "MR2004");
  CHECK(CODE_OF(event_log::load(dir.path())) == "MR2004");
  CHECK(CODE_OF(event_log{}.save(dir / "no/such")) == "MR2004");
}

TEST_CASE("a recorded file loads however it was saved again") {
  const temp_dir dir;
  const auto file = dir / "log.jsonl";
  stream s{{.seed = 7}};
  s.put(1, 2);
  s.cdc.record().save(file);
  const auto clean = read_file(file);
  const std::string line_end = GENERATE("\r\n", "\r", " \n\t\n");
  std::string saved = "\xEF\xBB\xBF";
  for (const char c : clean) saved += c == '\n' ? line_end : std::string{c};
  write_file(file, saved);
  event_log::load(file).save(file);
  CHECK(read_file(file) == clean);
}

}  // namespace
}  // namespace millrace::test
