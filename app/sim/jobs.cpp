#include "millrace/jobs.hpp"

#include <set>

#include <fmt/format.h>

#include "app/sim/workload.hpp"

namespace millrace::app {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t ticket_budget = 14;
constexpr std::int64_t max_running = 2;
constexpr std::int64_t max_per_key = 2;
constexpr job_rate pace{2, 100ms};

// The first four are enqueued by hand, then one by a schedule and one by a trigger.
const std::vector<std::string> kinds{"limited", "ordered", "shared", "paced", "tick", "marked"};

// Each job is enqueued together with a ticket, and stages an effect. So in the end the tickets say
// which jobs there must be, and the effects how often and in which order they were completed.
class job_traffic final : public workload {
public:
  explicit job_traffic(rig& shared) : rig_{shared}, sim_{shared.sim} {
    for (const auto* name : {"tickets", "effects"})
      rig_.collections[name] = parse_json(R"({"key": null, "identity": "integer", "schema": {}})");
    auto& defined = rig_.settings.jobs;
    for (const auto& kind : kinds)
      defined[kind].rules = {.max_attempts = 100,
                             .lease = 200ms,
                             .backoff = {5ms, 40ms},
                             .keep = std::chrono::years{9}};
    defined["limited"].rules.max_running = max_running;
    defined["shared"].rules.max_per_key = max_per_key;
    defined["paced"].rules.rate = pace;
    defined["tick"].schedule = {.every = 250ms};
    defined["marked"].on = {.from = {"marks"}};

    sim_.always("no limit on jobs is broken", [](const store& db) { return within_limits(db); });
    sim_.eventually("every job is done", [this](const store& db) { return all_done(db); });
  }

  void start(simulation::process& self, const store& db) override {
    self.spawn("enqueuer", [this, &db, counted = enqueuers_] {
      for (; sim_.faults_active() && tickets_ < ticket_budget; rig_.pause(80ms)) enqueue(db);
    });
    self.spawn("foreman", [this, &self, &db] {
      auto& workers = self.keep(std::vector<job_worker>{});
      for (const auto& kind : kinds) workers.push_back(work(db, kind));
      rig_.pause(1s);
      const auto replaced = sim_.random(kinds.size());
      if (!sim_.faults_active()) return;
      workers[replaced].stop();
      workers[replaced] = work(db, kinds[replaced]);
    });
  }

private:
  void enqueue(const store& db) {
    const auto ticket = ++tickets_;
    op::enqueue job{.kind = kinds[sim_.random(4)], .payload = ticket};
    if (job.kind == "ordered" || job.kind == "shared")
      job.key.emplace(1, rig_.one_in(4) ? 'a' : 'b');
    if (rig_.one_in(4)) job.delay = std::chrono::milliseconds{sim_.random(200)};
    if (rig_.one_in(4)) job.priority = 1;
    for (const auto& [id, earlier] : acknowledged_)
      if (rig_.one_in(8)) job.after.push_back(id);
    rig::attempt([&] {
      const auto answer = db.apply({op::insert{"tickets", ticket}, job});
      sim_.check(acknowledged_.emplace(answer.results[1].as_int64(), job).second,
                 "no job id is used twice");
    });
  }

  job_worker work(const store& db, const std::string& kind) {
    worker_options settings{.concurrency = 3, .grace = 10ms};
    settings.prefetch = sim_.random(3);
    return db.jobs().work(kind, [this](job& current) { handle(current); }, settings);
  }

  void handle(job& current) {
    const auto id = current.id();
    sim_.note(fmt::format("runs job {}, attempt {}", id, current.attempt()));
    sim_.check(
        keys_.emplace(id, current.idempotency_key()).first->second == current.idempotency_key(),
        "a job keeps its idempotency key");
    if (const auto known = acknowledged_.find(id); known != acknowledged_.end())
      for (const auto& [other, job] : acknowledged_)
        sim_.check(!precedes(other, job, id, known->second) || succeeded_.contains(other),
                   "a job starts after its parents, and those before it with its key");
    current.stage(op::insert{"effects", id});
    rig_.pause(sim_.faults_active() && rig_.one_in(8) ? 500ms : 20ms);
    if (sim_.faults_active() && rig_.one_in(5)) throw std::runtime_error{"a flaky handler"};
    if (sim_.faults_active() && rig_.one_in(8)) return current.snooze(30ms);
    succeeded_.insert(id);
  }

  static bool precedes(job_id id, const op::enqueue& job, job_id later_id,
                       const op::enqueue& later) {
    return std::ranges::count(later.after, id) > 0 ||
           (id < later_id && job.kind == "ordered" && later.kind == job.kind &&
            later.key == job.key);
  }

  static bool within_limits(const store& db) {
    std::map<std::pair<std::string, std::optional<std::string>>, std::int64_t> running;
    for (const auto& job : db.jobs().list({.state = job_state::running})) {
      const auto count = ++running[{job.kind, job.key}];
      if ((job.kind == "limited" && count > max_running) || (job.kind == "ordered" && count > 1) ||
          (job.kind == "shared" && count > max_per_key))
        return false;
    }
    return true;
  }

  bool all_done(const store& db) const {
    if (enqueuers_.use_count() > 1) return false;
    const auto all = db.jobs().list();
    const auto marks = db.collection("marks").all().to_array().size();
    if (std::cmp_less(std::ranges::count(all, "marked", &job_info::kind), marks) ||
        std::ranges::any_of(all, [](const job_info& job) {
          return job.state != job_state::done && job.kind != "tick";
        }))
      return false;
    check_jobs(all, db.collection("tickets").all().to_array(), marks);
    check_effects(all, db.collection("effects").all().to_array());
    check_pace(all);
    return true;
  }

  void check_jobs(const std::vector<job_info>& all, const json::array& tickets,
                  std::size_t marks) const {
    json::array by_hand;
    std::set<std::string> causes;
    for (const auto& job : all) {
      if (job.payload.is_number()) by_hand.push_back(job.payload);
      sim_.check(causes.insert(to_json(job.payload)).second, "a tick or a change enqueues once");
    }
    sim_.check(by_hand == tickets, "a job commits with its transaction");
    sim_.check(std::cmp_equal(std::ranges::count(all, "marked", &job_info::kind), marks),
               "each change triggers one job");
    for (const auto& [id, job] : acknowledged_) {
      const auto found = std::ranges::find(all, id, &job_info::id);
      sim_.check(found != all.end() && json_equal(found->payload, job.payload), "no job is lost");
    }
  }

  void check_effects(const std::vector<job_info>& all, const json::array& effects) const {
    for (const auto& job : all)
      sim_.check(job.state != job_state::done || std::ranges::count(effects, job.id) == 1,
                 "a job's writes happen exactly once", fmt::format("job {}", job.id));
    for (const auto& [id, job] : acknowledged_)
      for (const auto& [later_id, later] : acknowledged_)
        sim_.check(!precedes(id, job, later_id, later) ||
                       std::ranges::find(effects, id) < std::ranges::find(effects, later_id),
                   "jobs complete in order");
  }

  void check_pace(const std::vector<job_info>& all) const {
    if (sim_.report().faults.contains(fault::clock_jump)) return;
    std::vector<timestamp> starts;
    for (const auto& job : all)
      if (job.kind == "paced") starts.push_back(*job.started);
    std::ranges::sort(starts);
    for (std::size_t i = pace.count; i < starts.size(); ++i)
      sim_.check(starts[i] - starts[i - pace.count] >= pace.period, "no rate is exceeded");
  }

  rig& rig_;
  const simulation& sim_;
  std::size_t tickets_ = 0;
  std::map<job_id, op::enqueue> acknowledged_;
  std::map<job_id, std::string> keys_;
  std::set<job_id> succeeded_;                                // Whose handler has, at least once.
  std::shared_ptr<int> enqueuers_ = std::make_shared<int>();  // Each running one holds a copy.
};

}  // namespace

std::unique_ptr<workload> job_workload(rig& shared) {
  return std::make_unique<job_traffic>(shared);
}

}  // namespace millrace::app
