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
  std::shared_ptr<store_parts> store;
  std::shared_ptr<worker> running;
};

namespace {

using jobs::job_table;
using jobs::outcome;

// The queue's writes, which the blocking and the asynchronous API share.
struct job_writes {
  store_parts& store;
  call_mode mode;

  future<job_id> enqueue(const op::enqueue& job) const {
    return start_operation<job_id>(
        store, mode, [&] { return jobs::new_job{job}; },
        [](auto& results, log_position) { return json::value_to<job_id>(results.front().value); });
  }

  future<std::vector<job_id>> enqueue_many(std::span<const op::enqueue> all) const {
    return start_write<std::vector<job_id>>(store, mode, [&] {
      std::vector<jobs::new_job> checked;
      checked.reserve(all.size());
      std::size_t bytes = 0;
      for (const auto& job : all) bytes += checked.emplace_back(job).bytes();
      auto add_all = [&editor = store.job_writes, checked = std::move(checked)](writer&) {
        std::vector<job_id> ids;
        ids.reserve(checked.size());
        editor.edit([&](job_table& queue) {
          for (const auto& job : checked) ids.push_back(jobs::enqueue(queue, job));
        });
        return ids;
      };
      return std::make_unique<action_request<std::vector<job_id>>>(std::move(add_all),
                                                                   queueing{bytes});
    });
  }

  future<bool> heartbeat(job_lease lease, const std::optional<json::value>& progress) const {
    return start_write<bool>(store, mode, [&] {
      auto text = progress ? std::optional{to_document_json(*progress)} : std::nullopt;
      const auto bytes = text ? text->size() : 0;
      return on_lease<bool>(bytes, [lease, text = std::move(text)](job_editor& editor) {
        auto answer = jobs::renewal::lost;
        editor.edit([&](job_table& queue) { answer = jobs::renew(queue, lease, text); });
        if (answer == jobs::renewal::lost) throw jobs::lease_lost(lease);
        return answer == jobs::renewal::renewed;
      });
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
    start_write<bool>(store, mode, [&] {
      return std::make_unique<action_request<bool>>([&](writer&) {
        store.job_writes.edit(action);
        return true;
      });
    }).get();
  }

  // The time that it waits for the write lock does not count against any lease.
  template <class T, class Action>
  std::unique_ptr<action_request<T>> on_lease(std::size_t bytes, Action action) const {
    return std::make_unique<action_request<T>>(
        [&editor = store.job_writes, wait = store.writes.begin_lease_wait(),
         action = std::move(action)](writer& out) {
          wait->extend_leases(out);
          return action(editor);
        },
        queueing{bytes});
  }

  future<job_state> settle(job_lease lease, const std::function<outcome()>& make,
                           const std::vector<operation>& operations = {}) const {
    return start_write<job_state>(store, mode, [&] {
      auto how = make();
      auto writes = prepare_writes(store.catalog.pin()->tables, operations);
      const auto bytes = (how.text ? how.text->size() : 0) + bytes_of(writes);
      return on_lease<job_state>(
          bytes, [lease, how = std::move(how), writes = std::move(writes)](job_editor& editor) {
            const auto state = editor.end_attempt(lease, how, writes);
            if (!state) throw jobs::lease_lost(lease);
            return *state;
          });
    });
  }
};

job_writes blocking_jobs(const detail::handle<store_parts>& store) {
  return {*store, call_mode::blocking};
}

job_writes later_jobs(const detail::handle<store_parts>& store) {
  return {*store, call_mode::async};
}

template <class Read>
auto read_queue(store_parts& store, const Read& action) {
  const auto call = store.calls.enter();
  return store.reads.read_snapshot(action);
}

}  // namespace

job_queue store::jobs() const {
  return job_queue{parts_.checked()};
}

job_id job_queue::enqueue(std::string kind, json::value payload) const {
  return enqueue({.kind = std::move(kind), .payload = std::move(payload)});
}

job_id job_queue::enqueue(const op::enqueue& job) const {
  return blocking_jobs(parts_).enqueue(job).get();
}

future<job_id> job_queue::enqueue_async(const op::enqueue& job) const {
  return later_jobs(parts_).enqueue(job);
}

std::vector<job_id> job_queue::enqueue_many(std::span<const op::enqueue> jobs) const {
  return blocking_jobs(parts_).enqueue_many(jobs).get();
}

future<std::vector<job_id>> job_queue::enqueue_many_async(std::span<const op::enqueue> jobs) const {
  return later_jobs(parts_).enqueue_many(jobs);
}

job_worker job_queue::start_worker(std::string kind, detail::job_handler handler,
                                   const worker_options& settings) const {
  auto running = std::make_shared<worker>(parts_.checked(), parts_->jobs, std::move(kind),
                                          std::move(handler), settings);
  start_upkeep();
  const auto call = parts_->calls.enter();
  running->start();
  return job_worker{std::make_shared<job_worker::impl>(job_worker::impl{parts_, running})};
}

void job_queue::start_upkeep() const {
  const auto call = parts_->calls.enter_between_transactions("work");
  parts_->jobs.start_upkeep();
}

bool job_queue::is_drained(const std::vector<std::string>& kinds) const {
  return read_queue(*parts_,
                    [&](auto& db) { return jobs::is_drained(db, kinds, parts_->host->now()); });
}

void job_queue::drain(const std::vector<std::string>& kinds, const std::stop_token& stop) const {
  if (!parts_->calls.may_wait_for_store())
    throw error{errc::would_deadlock,
                "jobs cannot be drained from a continuation, a handler or a transaction"};
  const auto call = parts_->calls.enter();
  parts_->jobs.drain(kinds, stop);
}

std::optional<job_info> job_queue::find(job_id id) const {
  return read_queue(*parts_, [&](auto& db) { return jobs::find_job(db, id); });
}

job_info job_queue::get(job_id id) const {
  auto found = find(id);
  if (!found) throw jobs::no_such_job(id);
  return *std::move(found);
}

std::vector<job_info> job_queue::list(const job_query& query) const {
  return read_queue(*parts_, [&](auto& db) { return jobs::list_jobs(db, query); });
}

std::vector<job_kind_status> job_queue::kinds() const {
  return read_queue(*parts_, jobs::list_kinds);
}

std::vector<timestamp> job_queue::next_ticks(std::string_view kind, timestamp after,
                                             std::size_t count) const {
  return read_queue(*parts_, [&](auto& db) { return jobs::next_ticks(db, kind, after, count); });
}

void job_queue::retry(job_id id) const {
  blocking_jobs(parts_).edit([&](job_table& queue) { jobs::retry(queue, id); });
}

void job_queue::cancel(job_id id) const {
  blocking_jobs(parts_).edit([&](job_table& queue) { jobs::cancel(queue, id); });
}

void job_queue::pause(std::string_view kind) const {
  blocking_jobs(parts_).edit([&](job_table& queue) { jobs::set_paused(queue, kind, true); });
}

void job_queue::resume(std::string_view kind) const {
  blocking_jobs(parts_).edit([&](job_table& queue) { jobs::set_paused(queue, kind, false); });
}

void job_queue::drop_schedule(std::string_view kind) const {
  blocking_jobs(parts_).edit([&](job_table& queue) {
    jobs::drop_schedule(queue, kind);
    jobs::record_drop(queue.db(), kind, "schedule");
  });
}

void job_queue::drop_trigger(std::string_view kind) const {
  if (std::ranges::count(read_queue(*parts_, jobs::triggered_kinds), kind) == 0)
    throw error{errc::no_such_job,
                "the jobs of kind " + excerpt(json::value(kind)) + " have no trigger"};
  consumer{parts_, jobs::trigger_name(kind)}.drop();
  blocking_jobs(parts_).edit(
      [&](job_table& queue) { jobs::record_drop(queue.db(), kind, "trigger"); });
}

std::vector<claimed_job> job_queue::claim(claim_options request) const {
  if (!parts_->writes.in_transaction()) parts_->calls.require_may_block();
  return claim_async(std::move(request)).get();
}

future<std::vector<claimed_job>> job_queue::claim_async(claim_options request) const {
  return start_claim(parts_->jobs, std::move(request));
}

bool job_queue::heartbeat(job_lease lease, const std::optional<json::value>& progress) const {
  return blocking_jobs(parts_).heartbeat(lease, progress).get();
}

future<bool> job_queue::heartbeat_async(job_lease lease,
                                        const std::optional<json::value>& progress) const {
  return later_jobs(parts_).heartbeat(lease, progress);
}

job_state job_queue::complete(job_lease lease, const json::value& result,
                              const std::vector<operation>& writes) const {
  return blocking_jobs(parts_).complete(lease, result, writes).get();
}

future<job_state> job_queue::complete_async(job_lease lease, const json::value& result,
                                            const std::vector<operation>& writes) const {
  return later_jobs(parts_).complete(lease, result, writes);
}

job_state job_queue::fail(job_lease lease, job_failure failure) const {
  return blocking_jobs(parts_).fail(lease, std::move(failure)).get();
}

future<job_state> job_queue::fail_async(job_lease lease, job_failure failure) const {
  return later_jobs(parts_).fail(lease, std::move(failure));
}

job_state job_queue::snooze(job_lease lease, std::chrono::milliseconds delay) const {
  return blocking_jobs(parts_).snooze(lease, delay).get();
}

future<job_state> job_queue::snooze_async(job_lease lease, std::chrono::milliseconds delay) const {
  return later_jobs(parts_).snooze(lease, delay);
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
  if (impl_->store->calls.may_wait_for_store()) return impl_->running->stop();
  request_stop();
  impl_->store->host->detach([state = impl_] { state->running->stop(); });
  return 0;
}

}  // namespace millrace
