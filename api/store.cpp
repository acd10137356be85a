#include "millrace/store.hpp"

#include <fmt/format.h>

#include "api/check.hpp"
#include "api/restrictions.hpp"
#include "api/writes.hpp"
#include "cdc/log/log_reads.hpp"
#include "engine/query/planner/predicates.hpp"
#include "jobs/reads.hpp"

namespace millrace {

namespace {

// A callback that waits its turn among the writes, and then runs on the owner's thread.
class callback_write final : public write_request {
public:
  callback_write(call_tracker::guard call, std::function<void()> body, promise<void> answer)
      : call_{std::move(call)}, body_{std::move(body)}, answer_{std::move(answer)} {}

  void run(writer& /*out*/) override { std::exchange(body_, nullptr)(); }
  void succeed(log_position /*position*/) noexcept override { answer_->finish(); }
  void fail(std::exception_ptr failure) noexcept override { answer_->finish(std::move(failure)); }
  bool is_callback() const override { return true; }

private:
  call_tracker::guard call_;
  std::function<void()> body_;
  promise<void> answer_;
};

future<receipt> start_transaction_of(store_parts& store, call_mode mode,
                                     const std::vector<operation>& operations) {
  const auto make_receipt = [](std::vector<write_result>& results, log_position position) {
    receipt answer{position};
    answer.results.reserve(results.size());
    for (auto& result : results) answer.results.push_back(std::move(result.value));
    return answer;
  };
  return start_write<receipt>(store, mode, [&] {
    return std::make_unique<operations_request<receipt>>(
        store.job_writes, prepare_writes(store.catalog.pin()->tables, operations), make_receipt);
  });
}

void release(std::shared_ptr<store_parts> opened) {
  if (!opened) return;
  if (opened->calls.may_wait_for_store()) return void(opened->close());
  auto& host = *opened->host;
  host.detach([opened = std::move(opened)] { opened->close(); });
}

}  // namespace

store store::open(const json::value& model, const options& settings) {
  return store{open_parts(host_for_caller(), model, settings)};
}

store::store(std::shared_ptr<store_parts> opened) : parts_{std::move(opened)} {}

store& store::operator=(store&& other) noexcept {
  if (this != &other) release(std::exchange(parts_, std::move(other.parts_)));
  return *this;
}

store::~store() {
  release(parts_);
}

void store::close() {
  if (const auto left = parts_->close())
    throw error{errc::handlers_in_flight,
                fmt::format("the store has closed and handed its jobs back, with handlers still "
                            "running: {}. Have them heed job::cancelled",
                            left)};
}

collection store::collection(std::string_view name) const {
  if (parts_->model.find(name) != nullptr) return {parts_, parts_->model.share(name)};
  const auto call = parts_->calls.enter();
  return {parts_, parts_->views.with_catalog(
                      [&](const pinned_catalog& catalog) { return catalog->tables.share(name); })};
}

std::vector<std::string> store::collections() const {
  return parts_->model.names();
}

receipt store::apply(const std::vector<operation>& operations) const {
  return start_transaction_of(*parts_, call_mode::blocking, operations).get();
}

future<receipt> store::apply_async(const std::vector<operation>& operations) const {
  return start_transaction_of(*parts_, call_mode::async, operations);
}

void store::run_transaction(const std::function<void()>& body) const {
  parts_->calls.require_may_block();
  const auto call = parts_->calls.enter();
  parts_->writes.transaction(body);
}

future<void> store::start_transaction(std::function<void()> body) const {
  const auto answer = parts_->continuations->make_promise<void>();
  auto& writes = parts_->writes;
  try {
    auto call = parts_->calls.enter_async();
    if (writes.in_transaction())
      answer->settle([&] { writes.transaction(body); });
    else
      writes.submit(std::make_unique<callback_write>(std::move(call), std::move(body), answer));
  } catch (const error&) {
    answer->finish(std::current_exception());
  }
  return future<void>{answer};
}

log_position store::position() const {
  if (parts_->writes.in_transaction()) return parts_->writes.held().committed_head();
  const auto call = parts_->calls.enter();
  return parts_->reads.read(read_head);
}

change_page store::changes(const change_query& query) const {
  const auto call = parts_->calls.enter_between_transactions("changes");
  return parts_->views.with_catalog([&](const pinned_catalog& catalog) {
    for (const auto& name : query.from) catalog->queries.require_visible(name, std::nullopt);
    return parts_->reads.read([&](auto& db) {
      return read_changes(db, catalog->tables, catalog->queries.predicates(), query);
    });
  });
}

check_report store::check() const {
  const auto call = parts_->calls.enter_between_transactions("check");
  require_unrestricted(parts_->catalog, "a check");
  catch_up();
  auto report = parts_->reads.read_snapshot([&](sqlite::connection& db) {
    const auto forest = parts_->views.current(db);
    auto found = check_store(db, forest->schema->tables(), *forest);
    if (found.problems.empty()) found.problems = jobs::find_problems(db);
    return found;
  });
  std::ranges::move(parts_->consumers.warnings(), std::back_inserter(report.problems));
  return report;
}

const json::object& store::capabilities() const {
  return parts_->capabilities;
}

}  // namespace millrace
