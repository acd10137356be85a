#include "actors/jobs/ending.hpp"
#include "actors/jobs/waiting_claim.hpp"
#include "actors/jobs/worker.hpp"
#include "api/writes.hpp"
#include "engine/json/writer.hpp"
#include "jobs/definitions.hpp"
#include "jobs/enqueue.hpp"
#include "jobs/reads.hpp"
#include "jobs/triggers.hpp"
#include "jobs/upkeep.hpp"
#include "millrace/store.hpp"

namespace millrace {

struct job_worker::impl {
  std::shared_ptr<runtime> store;
  std::shared_ptr<worker> running;
};

namespace {

using jobs::job_table;
using jobs::outcome;

// Each write once, for both faces.
struct job_writes {
  runtime& store;
  call_mode mode;

  future<job_id> enqueue(const op::enqueue& job) const {
    return write<job_id>([&] { return store.jobs().prepare(job); });
  }

  future<std::vector<job_id>> enqueue_many(std::span<const op::enqueue> all) const {
    return write<std::vector<job_id>>([&] {
      std::vector<jobs::new_job> checked;
      checked.reserve(all.size());
      std::size_t bytes = 0;
      for (const auto& job : all) bytes += checked.emplace_back(job).bytes();
      return store.jobs().as_write(
          [checked = std::move(checked)](job_table& queue) {
            json::array ids;
            ids.reserve(checked.size());
            for (const auto& job : checked) ids.emplace_back(jobs::enqueue(queue, job));
            return ids;
          },
          bytes);
    });
  }

  future<bool> heartbeat(job_lease lease, const std::optional<json::value>& progress) const {
    return write<bool>([&] {
      auto text = progress ? std::optional{to_document_json(*progress)} : std::nullopt;
      const auto bytes = text ? text->size() : 0;
      return on_lease(store.jobs().as_write(
          [lease, text = std::move(text)](job_table& queue) {
            const auto answer = jobs::renew(queue, lease, text);
            if (answer == jobs::renewal::lost) throw jobs::lease_lost(lease);
            return answer == jobs::renewal::renewed;
          },
          bytes));
    });
  }

  future<job_state> complete(job_lease lease, const json::value& result,
                             const std::vector<operation>& writes) const {
    return settle(lease, [&] { return outcome::of_result(result); }, writes);
  }

  future<job_state> fail(job_lease lease, job_failure failure) const {
    return settle(lease, [&] {
      return outcome{failure.retry ? outcome::failed : outcome::given_up,
                     std::move(failure.reason)};
    });
  }

  future<job_state> snooze(job_lease lease, std::chrono::milliseconds delay) const {
    return settle(lease, [&] { return outcome::of_snooze(delay); });
  }

  void edit(const std::function<void(job_table&)>& action) const {
    write<json::value>([&] {
      return store.jobs().as_write([&](job_table& queue) { return action(queue), nullptr; });
    }).get();
  }

  template <class T>
  future<T> write(const std::function<row_write()>& prepare) const {
    const auto prepare_all = [&] {
      std::vector<row_write> writes;
      writes.push_back(prepare());
      return writes;
    };
    return start_write<T>(store, mode, prepare_all, [](auto& results, log_position) {
      if constexpr (std::is_enum_v<T>)
        return static_cast<T>(results.front().value.as_int64());
      else
        return json::value_to<T>(results.front().value);
    });
  }

  row_write on_lease(row_write write) const {
    write.instead = [&open = store, wait = store.jobs().begin_lease_wait(),
                     action = std::move(write.instead)] {
      wait->extend_leases(open.writes().held());
      return action();
    };
    return write;
  }

  future<job_state> settle(job_lease lease, const std::function<outcome()>& make,
                           const std::vector<operation>& writes = {}) const {
    return write<job_state>([&] {
      auto how = make();
      auto prepared = store.tables().prepare(writes);
      row_write all{.bytes = how.text ? how.text->size() : 0};
      for (const auto& one : prepared) all.bytes += one.bytes;
      all.instead = [&open = store, lease, how = std::move(how), writes = std::move(prepared)] {
        const auto state = end_attempt(open, lease, how, writes);
        if (!state) throw jobs::lease_lost(lease);
        return static_cast<int>(*state);
      };
      return on_lease(std::move(all));
    });
  }
};

job_writes blocking_jobs(const detail::handle<runtime>& store) {
  return {*store, call_mode::blocking};
}

job_writes later_jobs(const detail::handle<runtime>& store) {
  return {*store, call_mode::async};
}

template <class Read>
auto read_queue(runtime& store, const Read& action) {
  const auto pass = store.enter();
  return store.read_snapshot(action);
}

}  // namespace

job_queue store::jobs() const {
  return job_queue{runtime_.checked()};
}

job_id job_queue::enqueue(std::string kind, json::value payload) const {
  return enqueue({.kind = std::move(kind), .payload = std::move(payload)});
}

job_id job_queue::enqueue(const op::enqueue& job) const {
  return blocking_jobs(runtime_).enqueue(job).get();
}

future<job_id> job_queue::enqueue_async(const op::enqueue& job) const {
  return later_jobs(runtime_).enqueue(job);
}

std::vector<job_id> job_queue::enqueue_many(std::span<const op::enqueue> jobs) const {
  return blocking_jobs(runtime_).enqueue_many(jobs).get();
}

future<std::vector<job_id>> job_queue::enqueue_many_async(std::span<const op::enqueue> jobs) const {
  return later_jobs(runtime_).enqueue_many(jobs);
}

job_worker job_queue::start_worker(std::string kind, detail::job_handler handler,
                                   const worker_options& settings) const {
  auto running =
      std::make_shared<worker>(runtime_.checked(), std::move(kind), std::move(handler), settings);
  start_upkeep();
  const auto pass = runtime_->enter();
  running->start();
  return job_worker{std::make_shared<job_worker::impl>(job_worker::impl{runtime_, running})};
}

void job_queue::start_upkeep() const {
  const auto pass = runtime_->enter_between_transactions("work");
  runtime_->jobs().start_upkeep();
}

bool job_queue::is_drained(const std::vector<std::string>& kinds) const {
  return read_queue(*runtime_,
                    [&](auto& db) { return jobs::is_drained(db, kinds, runtime_->host().now()); });
}

void job_queue::drain(const std::vector<std::string>& kinds, const std::stop_token& stop) const {
  if (!runtime_->may_close())
    throw error{errc::would_deadlock,
                "jobs cannot be drained from a continuation, a handler or a transaction"};
  const auto pass = runtime_->enter();
  runtime_->jobs().drain(kinds, stop);
}

std::optional<job_info> job_queue::find(job_id id) const {
  return read_queue(*runtime_, [&](auto& db) { return jobs::find_job(db, id); });
}

job_info job_queue::get(job_id id) const {
  auto found = find(id);
  if (!found) throw jobs::no_such_job(id);
  return *std::move(found);
}

std::vector<job_info> job_queue::list(const job_query& query) const {
  return read_queue(*runtime_, [&](auto& db) { return jobs::list_jobs(db, query); });
}

std::vector<job_kind_status> job_queue::kinds() const {
  return read_queue(*runtime_, jobs::list_kinds);
}

std::vector<timestamp> job_queue::next_ticks(std::string_view kind, timestamp after,
                                             std::size_t count) const {
  return read_queue(*runtime_, [&](auto& db) { return jobs::next_ticks(db, kind, after, count); });
}

void job_queue::retry(job_id id) const {
  blocking_jobs(runtime_).edit([&](job_table& queue) { jobs::retry(queue, id); });
}

void job_queue::cancel(job_id id) const {
  blocking_jobs(runtime_).edit([&](job_table& queue) { jobs::cancel(queue, id); });
}

void job_queue::pause(std::string_view kind) const {
  blocking_jobs(runtime_).edit([&](job_table& queue) { jobs::set_paused(queue, kind, true); });
}

void job_queue::resume(std::string_view kind) const {
  blocking_jobs(runtime_).edit([&](job_table& queue) { jobs::set_paused(queue, kind, false); });
}

void job_queue::drop_schedule(std::string_view kind) const {
  blocking_jobs(runtime_).edit([&](job_table& queue) {
    jobs::drop_schedule(queue, kind);
    jobs::record_drop(queue.db(), kind, "schedule");
  });
}

void job_queue::drop_trigger(std::string_view kind) const {
  if (std::ranges::count(read_queue(*runtime_, jobs::triggered_kinds), kind) == 0)
    throw error{errc::no_such_job,
                "the jobs of kind " + excerpt(json::value(kind)) + " have no trigger"};
  consumer{runtime_, jobs::trigger_name(kind)}.drop();
  blocking_jobs(runtime_).edit(
      [&](job_table& queue) { jobs::record_drop(queue.db(), kind, "trigger"); });
}

std::vector<claimed_job> job_queue::claim(claim_options request) const {
  if (!runtime_->in_transaction()) runtime_->require_may_block();
  return claim_async(std::move(request)).get();
}

future<std::vector<claimed_job>> job_queue::claim_async(claim_options request) const {
  return start_claim(*runtime_, std::move(request));
}

bool job_queue::heartbeat(job_lease lease, const std::optional<json::value>& progress) const {
  return blocking_jobs(runtime_).heartbeat(lease, progress).get();
}

future<bool> job_queue::heartbeat_async(job_lease lease,
                                        const std::optional<json::value>& progress) const {
  return later_jobs(runtime_).heartbeat(lease, progress);
}

job_state job_queue::complete(job_lease lease, const json::value& result,
                              const std::vector<operation>& writes) const {
  return blocking_jobs(runtime_).complete(lease, result, writes).get();
}

future<job_state> job_queue::complete_async(job_lease lease, const json::value& result,
                                            const std::vector<operation>& writes) const {
  return later_jobs(runtime_).complete(lease, result, writes);
}

job_state job_queue::fail(job_lease lease, job_failure failure) const {
  return blocking_jobs(runtime_).fail(lease, std::move(failure)).get();
}

future<job_state> job_queue::fail_async(job_lease lease, job_failure failure) const {
  return later_jobs(runtime_).fail(lease, std::move(failure));
}

job_state job_queue::snooze(job_lease lease, std::chrono::milliseconds delay) const {
  return blocking_jobs(runtime_).snooze(lease, delay).get();
}

future<job_state> job_queue::snooze_async(job_lease lease, std::chrono::milliseconds delay) const {
  return later_jobs(runtime_).snooze(lease, delay);
}

job_worker::job_worker(std::shared_ptr<impl> state) : impl_{std::move(state)} {}

job_worker& job_worker::operator=(job_worker&& other) noexcept {
  if (this != &other) stop();
  impl_ = std::move(other.impl_);
  return *this;
}

job_worker::~job_worker() {
  stop();
}

void job_worker::request_stop() const {
  if (impl_) impl_->running->request_stop();
}

std::size_t job_worker::stop() const {
  if (!impl_) return 0;
  if (impl_->store->may_close()) return impl_->running->stop();
  request_stop();
  impl_->store->host().detach([state = impl_] { state->running->stop(); });
  return 0;
}

}  // namespace millrace
