#include "millrace/store.hpp"

#include <fmt/format.h>

#include "api/check.hpp"
#include "api/writes.hpp"
#include "cdc/log/log_reads.hpp"
#include "engine/query/planner/predicates.hpp"
#include "jobs/reads.hpp"

namespace millrace {

namespace {

// A callback that waits its turn among the writes, and then runs on the owner's thread.
class callback_write final : public write_request {
public:
  callback_write(call_counter::guard pass, std::function<void()> body, promise<void> answer)
      : pass_{std::move(pass)}, body_{std::move(body)}, answer_{std::move(answer)} {}

  void run(writer& /*out*/) override { std::exchange(body_, nullptr)(); }
  void succeed(log_position /*position*/) noexcept override { answer_->finish(); }
  void fail(std::exception_ptr failure) noexcept override { answer_->finish(std::move(failure)); }
  bool is_callback() const override { return true; }

private:
  call_counter::guard pass_;
  std::function<void()> body_;
  promise<void> answer_;
};

future<receipt> start_transaction_of(runtime& store, call_mode mode,
                                     const std::vector<operation>& operations) {
  return start_write<receipt>(
      store, mode, [&] { return store.tables().prepare(operations); },
      [](auto& results, log_position position) {
        receipt answer{position};
        answer.results.reserve(results.size());
        for (auto& result : results) answer.results.push_back(std::move(result.value));
        return answer;
      });
}

void release(std::shared_ptr<runtime> opened) {
  if (!opened) return;
  if (opened->may_close()) return void(opened->close());
  auto& host = opened->host();
  host.detach([opened = std::move(opened)] { opened->close(); });
}

}  // namespace

store store::open(const json::value& model, const options& settings) {
  return store{std::make_shared<runtime>(make_threaded_host(), model, settings)};
}

store::store(std::shared_ptr<runtime> opened) : runtime_{std::move(opened)} {}

store& store::operator=(store&& other) noexcept {
  if (this != &other) release(std::exchange(runtime_, std::move(other.runtime_)));
  return *this;
}

store::~store() {
  release(runtime_);
}

void store::close() {
  if (const auto left = runtime_->close())
    throw error{errc::handlers_in_flight,
                fmt::format("the store has closed and handed its jobs back, with handlers still "
                            "running: {}. Have them heed job::cancelled",
                            left)};
}

collection store::collection(std::string_view name) const {
  return {runtime_, runtime_->tables().at(name)};
}

std::vector<std::string> store::collections() const {
  return runtime_->tables().names_without_views();
}

receipt store::apply(const std::vector<operation>& operations) const {
  return start_transaction_of(*runtime_, call_mode::blocking, operations).get();
}

future<receipt> store::apply_async(const std::vector<operation>& operations) const {
  return start_transaction_of(*runtime_, call_mode::async, operations);
}

void store::run_transaction(const std::function<void()>& body) const {
  runtime_->require_may_block();
  const auto pass = runtime_->enter();
  runtime_->writes().transaction(body);
}

future<void> store::start_transaction(std::function<void()> body) const {
  const auto answer = runtime_->make_promise<void>();
  auto& writes = runtime_->writes();
  try {
    auto pass = runtime_->enter_async();
    if (writes.in_transaction())
      answer->settle([&] { writes.transaction(body); });
    else
      writes.submit(std::make_unique<callback_write>(std::move(pass), std::move(body), answer));
  } catch (const error&) {
    answer->finish(std::current_exception());
  }
  return future<void>{answer};
}

log_position store::position() const {
  if (runtime_->in_transaction()) return runtime_->writes().held().committed_head();
  const auto pass = runtime_->enter();
  return runtime_->read(read_head);
}

change_page store::changes(const change_query& query) const {
  const auto pass = runtime_->enter_between_transactions("changes");
  for (const auto& name : query.from) runtime_->queries().require_visible(name, std::nullopt);
  return runtime_->read([&](auto& db) {
    return read_changes(db, runtime_->tables(), runtime_->queries().predicates(), query);
  });
}

check_report store::check() const {
  const auto pass = runtime_->enter_between_transactions("check");
  runtime_->require_unrestricted("a check");
  catch_up();
  auto report = runtime_->read_snapshot([&](sqlite::connection& db) {
    auto found = check_store(db, runtime_->tables(), *runtime_->views().current(db));
    if (found.problems.empty()) found.problems = jobs::find_problems(db);
    return found;
  });
  std::ranges::move(runtime_->consumers().warnings(), std::back_inserter(report.problems));
  return report;
}

const json::object& store::capabilities() const {
  return runtime_->capabilities();
}

}  // namespace millrace
