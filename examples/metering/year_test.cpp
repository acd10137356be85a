// The service of millrace.json, for a virtual year of late events, duplicates and faults.
#include <random>
#include <set>

#include <catch2/catch.hpp>
#include <millrace/millrace.hpp>
#include <millrace/simulation.hpp>

#include "config/config.hpp"

using namespace millrace;
using namespace std::chrono_literals;
using std::chrono::days;

namespace {

constexpr std::size_t day_count = 365;
constexpr std::size_t events_a_day = 30;
const std::map<std::string, std::int64_t> quotas{{"ann", 10'000}, {"bob", 15'000}, {"cy", 50'000}};

// By tenant and the start of a time's text: the events, their units, and the largest.
using totals = std::map<std::pair<std::string, std::string>, std::array<std::int64_t, 3>>;
constexpr std::size_t to_the_hour = 13;
constexpr std::size_t to_the_month = 7;

totals::key_type key_of(const json::value& row, const char* time, std::size_t length) {
  return {row.at("tenant").as_string().c_str(),
          std::string{row.at(time).as_string()}.substr(0, length)};
}

totals read_totals(const store& db, const char* view, const char* time, std::size_t length) {
  totals all;
  for (const auto& row : db.view(view).rows())
    all[key_of(row, time, length)] = {row.at("events").as_int64(), row.at("units").as_int64(),
                                      row.at("largest").as_int64()};
  return all;
}

// The clients, who outlive the service's crashes, and count for themselves what they have sent.
class clients {
public:
  explicit clients(const simulation& sim) : sim_{sim} {}

  bool are_done() const { return finished_days_ == day_count; }

  // Sends each day's events until they are answered. Then it replays one that has expired.
  void run(const store& db) {
    while (!are_done()) try {
        if (sent_.size() == finished_days_) begin_day();
        db.apply(sent_.back());
        if (finished_days_ > 45) replay_expired(db, sent_[finished_days_ - 45].front());
        sim_.sleep(200ms);
        if (finished_days_ % 30 == 0) measure(db);
        ++finished_days_;
      } catch (const error&) {
        if (!simulation::is_transient(std::current_exception())) throw;
        sim_.sleep(100ms);
      }
  }

  totals hourly;
  totals monthly;
  std::vector<json::value> sizes;  ///< Of the events table, every 30 days.

private:
  void begin_day() {
    sim_.jump_clock(24h);
    std::vector<operation> today;
    today.reserve(events_a_day);
    for (std::size_t i = 0; i < events_a_day; ++i) today.emplace_back(new_event());
    for (int repeat = 0; repeat < 3 && !sent_.empty(); ++repeat) {
      const auto& earlier =
          sent_[sent_.size() - 1 - sim_.random(std::min<std::size_t>(sent_.size(), 5))];
      today.push_back(earlier[sim_.random(events_a_day)]);
    }
    sent_.push_back(std::move(today));
  }

  op::insert new_event() {
    const std::chrono::seconds delay = sim_.random(10) == 0 ? days{15} : days{1};
    const auto units = static_cast<std::int64_t>(sim_.random(100));
    const json::value event{
        {"id", std::to_string(sim_.random(std::uint64_t{1} << 62))},
        {"tenant", std::next(quotas.begin(), static_cast<int>(sim_.random(quotas.size())))->first},
        {"occurredAt", to_text(sim_.now() - std::chrono::seconds(sim_.random(delay.count())))},
        {"units", units}};
    for (auto* total : {&hourly[key_of(event, "occurredAt", to_the_hour)],
                        &monthly[key_of(event, "occurredAt", to_the_month)]})
      *total = {total->at(0) + 1, total->at(1) + units, std::max(total->at(2), units)};
    return {.in = "events", .doc = event, .ignore_existing = true};
  }

  static void replay_expired(const store& db, const operation& old) {
    try {
      db.apply({old});
    } catch (const error& refusal) {
      if (refusal.code() != errc::expired) throw;
    }
  }

  void measure(const store& db) {
    const auto status = db.status();
    for (const auto& table : status.at("tables").as_array())
      if (table.at("name") == "events") sizes.push_back(table);
  }

  const simulation& sim_;
  std::vector<std::vector<operation>> sent_;
  std::size_t finished_days_ = 0;
};

// Left to itself a seed spends its few faults early. These go on all year.
run_plan year_of_faults(std::uint64_t seed) {
  std::mt19937_64 random{seed};
  run_plan plan{seed, 150s, std::vector<planned_fault>{}};
  const std::map<fault, std::uint64_t> gaps{
      {fault::actor_crash, 2000}, {fault::process_crash, 2000}, {fault::power_cut, 2000},
      {fault::disk_full, 2000},   {fault::io_error, 2000},      {fault::clock_jump, 2000},
      {fault::service_down, 6},   {fault::reply_lost, 6}};
  for (const auto& [kind, gap] : gaps)
    for (std::uint64_t chance = 0; chance < 100 * gap;)
      plan.faults->push_back({kind, chance += 1 + random() % gap});
  return plan;
}

void meter_for_a_year(simulation& sim, std::vector<json::value>& sizes) {
  auto service = load_config(MILLRACE_SOURCE_DIR "/examples/metering/millrace.json");
  service.store.path.clear();
  service.store.starts_expiry = true;
  clients world{sim};

  // A mail service. Like a real one, it ignores a request whose key it has seen.
  std::map<totals::key_type, int> alerts;
  std::set<std::string> seen;
  const auto mail = sim.service("mail", [&](const json::value& row, const std::string& key) {
    if (seen.insert(key).second) ++alerts[key_of(row, "month", to_the_month)];
  });

  sim.start("service", [&](simulation::process& self) {
    const auto& db = self.open(service.model, service.store);
    for (const auto& [id, quota] : quotas)
      db.collection("tenants").put({{"id", id}, {"quota", quota}});
    db.view("over_quota").read();  // What its first backfill finds would fire no trigger.
    self.keep(db.jobs().work("alert", [&](job& current) {
      mail(current.payload().at("newImage"), current.idempotency_key());
    }));
    world.run(db);
  });

  sim.eventually("the year ends", [&] { return world.are_done(); });
  sim.eventually("the totals equal the clients' own count", [&](const store& db) {
    return read_totals(db, "hourly", "hour", to_the_hour) == world.hourly &&
           read_totals(db, "monthly", "month", to_the_month) == world.monthly;
  });
  sim.eventually("each month over quota has had one alert", [&](const store& db) {
    std::map<totals::key_type, int> owed;
    for (const auto& [key, total] : world.monthly)
      if (total[1] > quotas.at(key.first)) owed[key] = 1;
    return owed.size() > 12 && alerts == owed && db.jobs().is_drained({"alert"});
  });
  sim.eventually("the store is sound", [](const store& db) { return db.check().problems.empty(); });
  sim.run({.patience = 30min});
  sizes = world.sizes;
}

TEST_CASE("a year of metering") {
  const auto seed = GENERATE(1U, 2U);
  std::vector<json::value> sizes;
  const auto run =
      simulate([&](simulation& sim) { meter_for_a_year(sim, sizes); }, year_of_faults(seed));
  if (!run.ok()) FAIL(run.describe());
  for (const auto& [kind, count] : run.faults) UNSCOPED_INFO(name_of(kind) << ' ' << count);
  CHECK(run.faults.size() == 8);

  REQUIRE(sizes.size() == 13);
  for (const auto& table : sizes) {
    INFO(to_json(table));
    CHECK(table.at("rows").to_number<std::size_t>() < 36 * events_a_day);
    if (table.as_object().contains("bytes"))
      CHECK(table.at("bytes").to_number<double>() < 1.4 * sizes[2].at("bytes").to_number<double>());
  }
}

}  // namespace
