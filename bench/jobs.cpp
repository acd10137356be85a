#include <algorithm>
#include <atomic>
#include <thread>

#include "bench/harness.hpp"

namespace millrace::bench {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t job_count = 20'000;
constexpr std::size_t batch_size = 1000;

// As graphile-worker is run: 24 at once, and 500 claimed ahead.
constexpr worker_options batching{.concurrency = 24, .prefetch = 500};

store open_queue(const options& settings) {
  return store::open(
      parse_json(R"({"$model": "0.1", "collections": {"unused": {"schema": {}, "key": "/id"}}})"),
      settings);
}

void enqueue_batch(const job_queue& queue, std::size_t batch) {
  std::vector<op::enqueue> jobs;
  jobs.reserve(batch_size);
  for (std::size_t i = 0; i < batch_size; ++i)
    jobs.push_back({"noop", json::object{{"i", batch * batch_size + i}}});
  queue.enqueue_many(jobs);
}

std::uint64_t count_in(const job_queue& queue, job_state state) {
  return queue.kinds().at(0).count(state);
}

json::object enqueue_bulk(const options& settings) {
  const auto db = open_queue(settings);
  const auto queue = db.jobs();
  const auto timed = time_loop({job_count / batch_size, 1min},
                               [&](std::size_t batch) { enqueue_batch(queue, batch); });
  verify(count_in(queue, job_state::waiting) == job_count, "every job is stored");
  return {{"op", "enqueue_bulk"},
          {"n", job_count},
          {"ops_per_s", timed.at("ops_per_s").as_double() * batch_size}};
}

// Times the first `wanted` jobs of the backlog, until they are recorded as done.
json::object drain(options settings, std::size_t backlog, std::size_t wanted) {
  settings.durability = durability::full;
  // The store is closed first, or the timed drain would overlap the WAL checkpoint of its backlog.
  auto db = open_queue(settings);
  for (std::size_t batch = 0; batch < backlog / batch_size; ++batch)
    enqueue_batch(db.jobs(), batch);
  db.close();
  db = open_queue(settings);
  const auto queue = db.jobs();

  std::vector<std::atomic<std::uint8_t>> runs(backlog);
  const auto start = clock::now();
  const auto worker = queue.work(
      "noop", [&](job& current) { ++runs.at(current.payload().at("i").to_number<std::size_t>()); },
      batching);
  std::uint64_t done = 0;
  while ((done = count_in(queue, job_state::done)) < wanted) std::this_thread::sleep_for(1ms);
  const auto took = seconds_since(start);
  worker.stop();
  verify(std::cmp_equal(std::ranges::count_if(runs, [](auto& n) { return n == 1; }),
                        count_in(queue, job_state::done)),
         "each job that is done ran once");
  return {{"op", "drain"},
          {"backlog", backlog},
          {"n", done},
          {"ops_per_s", static_cast<double>(done) / took},
          {"durability", "full"}};
}

json::object idle_latency(const options& settings) {
  constexpr std::size_t samples = 200;
  const auto db = open_queue(settings);
  const auto queue = db.jobs();
  std::vector<clock::time_point> sent(samples);
  std::vector<double> micros(samples);
  const auto worker = queue.work<std::size_t>("noop", [&](job&, std::size_t i) {
    micros.at(i) = std::chrono::duration<double, std::micro>{clock::now() - sent.at(i)}.count();
  });
  std::this_thread::sleep_for(200ms);
  for (std::size_t i = 0; i < samples; ++i) {
    std::this_thread::sleep_for(2ms + 1ms * (i % 6));
    sent[i] = clock::now();
    queue.enqueue("noop", i);
  }
  queue.drain({"noop"});
  verify(count_in(queue, job_state::done) == samples, "every job is done");
  std::ranges::sort(micros);
  return {{"op", "idle_latency"},
          {"n", samples},
          {"p50_us", micros[samples / 2]},
          {"p99_us", micros[samples * 99 / 100]}};
}

const cell drain_cell{"jobs", "",
                      [](const options& at) { return drain(at, job_count, job_count); }};
const cell bulk_cell{"jobs", "", enqueue_bulk};
const cell idle_cell{"jobs", "", idle_latency};

const cell short_backlog{"jobs_backlog", "20000",
                         [](const options& at) { return drain(at, job_count, job_count); }};
const cell long_backlog{"jobs_backlog", "1000000",
                        [](const options& at) { return drain(at, 1'000'000, job_count); }};

}  // namespace
}  // namespace millrace::bench
