// Ingestion with random keys into a table ten times the page cache: first with nothing due, and
// then while expiry works through a backlog. MILLRACE_BENCH_CACHE_MB scales both.
#include <cstdlib>

#include <fmt/format.h>

#include "bench/orders.hpp"

namespace millrace::bench {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t events_per_cache_mib = 56'000;

json::value event_model() {
  return parse_json(R"({"$model": "0.1", "collections": {"events": {"key": "/id", "schema": {
    "type": "object", "required": ["id", "tenant", "occurredAt", "units"], "properties": {
      "id": {"type": "string"}, "tenant": {"type": "string"}, "units": {"type": "integer"},
      "occurredAt": {"type": "string", "format": "date-time"}}}}}})");
}

timestamp now() {
  return time_point_cast<timestamp::duration>(std::chrono::system_clock::now());
}

json::value make_event(std::size_t number, timestamp time) {
  const auto mixed = [&](std::uint64_t salt) {
    return pick(4 * number + salt, std::size_t{1} << 32);
  };
  return {{"id", fmt::format("{:08x}{:08x}{:08x}{:08x}", mixed(0), mixed(1), mixed(2), mixed(3))},
          {"tenant", fmt::format("tenant-{}", number % 20)},
          {"occurredAt", to_text(time)},
          {"units", number % 100}};
}

std::int64_t count_in(const store& db, const char* query) {
  return db.query(query).next()->at("n").as_int64();
}

double bytes_of_events(const store& db) {
  const auto status = db.status();
  return status.at("tables").at(0).at("bytes").to_number<double>();
}

// Over the last 29 days, oldest first.
void fill(const store& db, std::size_t count) {
  constexpr std::chrono::milliseconds span = 29 * 24h;
  const auto start = now() - span;
  for (std::size_t next = 0; next < count;) {
    std::vector<operation> writes;
    for (; writes.size() < 10'000 && next < count; ++next)
      writes.emplace_back(op::insert{
          "events", make_event(next, start + span * std::int64_t(next) / std::int64_t(count))});
    db.apply(writes);
  }
}

json::object ingest(const store& db, std::size_t first, std::size_t count) {
  std::vector<json::value> events;
  events.reserve(count);
  for (std::size_t i = 0; i < count; ++i) events.push_back(make_event(first + i, now()));
  const auto writes = db.collection("events").async();
  db.start_expiry();
  return time_callers({count, 5s, [&](std::size_t) { db.catch_up(); }},
                      [&](std::size_t i) { return writes.insert(events[i]); });
}

json::object meter(options settings) {
  const char* chosen = std::getenv("MILLRACE_BENCH_CACHE_MB");
  const std::size_t cache_mib = chosen != nullptr ? std::stoul(chosen) : 8;
  const auto stored = cache_mib * events_per_cache_mib;
  const auto count = std::min<std::size_t>(stored / 10, 50'000);
  settings.cache_bytes = cache_mib << 20;
  settings.starts_expiry = false;
  settings.retain["events"] = {"$.occurredAt", "P30D"};
  settings.views["hourly"] = {
      .query =
          "select tenant, date_trunc('hour', occurredAt) as hour, count(*) as n, "
          "sum(units) as units from events group by 1, 2",
      .on_expiry = on_expiry::keep};

  auto db = store::open(event_model(), settings);
  fill(db, stored);
  db.catch_up();
  const auto bytes = bytes_of_events(db);
  verify(bytes >= 10.0 * static_cast<double>(settings.cache_bytes), "the table outgrows the cache");
  const auto calm = ingest(db, stored, count);
  db.close();

  settings.retain["events"].period = "P5D";
  db = store::open(event_model(), settings);
  auto figures = ingest(db, stored + count, count);
  const auto written = static_cast<std::int64_t>(stored + count_of(calm) + count_of(figures));
  const json::value status = db.status();
  verify(status.at_pointer("/retain/0/due") != 0, "expiry ran throughout");
  verify(count_in(db, "select sum(n) as n from hourly") == written, "the view counts every event");
  figures["expired"] = written - status.at_pointer("/tables/0/rows").as_int64();
  figures["without_expiry_ops_per_s"] = calm.at("ops_per_s");
  figures["without_expiry_p99_us"] = calm.at("p99_us");
  figures["cache_mb"] = cache_mib;
  figures["events_mb"] = bytes / (1 << 20);
  figures["file_mb"] = status.at_pointer("/file/bytes").as_int64() >> 20;
  figures["bytes_per_event"] = bytes / static_cast<double>(stored);
  figures["json_bytes_per_event"] = to_json(make_event(99, now())).size();
  return figures;
}

const cell metering{"metering", "full", meter};

}  // namespace
}  // namespace millrace::bench
