#include "millrace/unit_of_work.hpp"

#include <mutex>

#include "api/load_call.hpp"
#include "api/writes.hpp"
#include "engine/entities/work/save.hpp"
#include "millrace/store.hpp"

namespace millrace {
namespace {

class save_request final : public write_request {
public:
  save_request(call_tracker::guard call, std::shared_ptr<work::save> planned,
               promise<log_position> answer)
      : call_{std::move(call)},
        bytes_{planned->bytes()},
        planned_{std::move(planned)},
        answer_{std::move(answer)} {}

  void run(writer& out) override {
    out.atomically([&] { run_alone(out); });
  }

  bool is_large() const override { return bytes_ >= large_request_bytes; }

  void run_alone(writer& out) override {
    planned_->run(out.db(), [&](const row_write& write) { return out.apply(write); });
  }

  void succeed(log_position position) noexcept override {
    answer_->settle([&] { return position; });
  }
  void fail(std::exception_ptr failure) noexcept override { answer_->finish(std::move(failure)); }
  std::size_t bytes() const override { return bytes_; }

private:
  call_tracker::guard call_;
  std::size_t bytes_;
  std::shared_ptr<work::save> planned_;
  promise<log_position> answer_;
};

// A part of a document cannot be the base of its next version.
void require_whole(const load::level& planned, const std::string& at = "") {
  if (planned.select)
    load::refuse(R"(a unit of work tracks whole documents; leave "select" out)", at + "/select");
  for (const auto& include : planned.includes)
    require_whole(include, child_pointer(at + "/include", include.relation->name));
}

// The key, if nothing else narrows the read. Finding no row then shows that the row is gone.
std::optional<json::value> sought(const std::optional<json::value>& key, const json::value& spec) {
  for (const auto* narrowing : {"where", "take", "skip", "after"})
    if (resolve(spec, pointer{narrowing}) != nullptr) return std::nullopt;
  return key;
}

frozen first_of(const page<std::vector<frozen>>& found) {
  return found.rows.empty() ? nullptr : found.rows.front();
}

}  // namespace

// The calls that rollbacks have undone, latest first. A rollback can happen on any thread, so the
// tracker is told only at the unit's next call.
class undone_calls {
public:
  using entry = std::function<void(work::tracker&)>;

  void add(entry undone) {
    const std::lock_guard lock{mutex_};
    entries_.push_back(std::move(undone));
  }

  void tell(work::tracker& changes) {
    const std::lock_guard lock{mutex_};
    for (const auto& one : std::exchange(entries_, {})) one(changes);
  }

private:
  std::mutex mutex_;
  std::vector<entry> entries_;
};

struct unit_of_work::state : std::enable_shared_from_this<state> {
  explicit state(std::shared_ptr<store_parts> opened) : store{std::move(opened)} {}

  work::tracker& idle_tracker() {
    if (busy)
      throw error{errc::bad_operation,
                  "this unit of work has a call in flight; wait for its future first"};
    undone->tell(tracker);
    return tracker;
  }

  void on_rollback(undone_calls::entry undo) {
    store->writes.held().on_rollback(
        [undone = undone, undo = std::move(undo)]() mutable { undone->add(std::move(undo)); });
  }

  const document_table& table(std::string_view name) const { return store->model.entity(name); }

  struct reading {
    work::read_point at;
    load_call::result loaded;
  };

  // The read point is taken before the rows, so a removal in between counts as following the read.
  static reading run(store_parts& store, const load_call& call) {
    auto at = store.writes.read_only()
                  ? std::make_shared<work::read_point::element_type>(work::undone)
                  : store.reads.read(work::make_read_point);
    if (store.writes.in_transaction())
      store.writes.held().on_rollback([at] { *at = work::undone; });
    return {std::move(at), call.run()};
  }

  page<std::vector<frozen>> track(reading done, const std::optional<json::value>& key) {
    auto& [planned, found] = done.loaded;
    require_whole(planned.root);
    if (key && found.rows.empty()) tracker.miss(*planned.root.table, *key);
    return {tracker.track(planned.root, std::move(found.rows), done.at), std::move(found.cursor)};
  }

  page<std::vector<frozen>> read(std::string_view name, const std::optional<json::value>& key,
                                 const json::value& spec, const query_options& options) {
    idle_tracker();
    const auto call = store->calls.enter();
    return track(run(*store, make_load(*store, table(name), key, spec, options)),
                 sought(key, spec));
  }

  future<page<std::vector<frozen>>> read_async(std::string_view name,
                                               const std::optional<json::value>& key,
                                               json::value spec, query_options options) {
    return in_flight(
        [&] {
          auto call = make_load(*store, table(name), key, std::move(spec), std::move(options));
          return store->queries.run(
              [&opened = *store, call = std::move(call)] { return run(opened, call); });
        },
        [this, key = sought(key, spec)](reading done) { return track(std::move(done), key); });
  }

  // A save in two halves, so that the second can be a continuation.
  struct saving {
    state& unit;
    steady_time start = unit.store->host->steady_now();
    std::shared_ptr<work::save> planned;

    future<log_position> begin(call_mode mode) {
      auto& store = *unit.store;
      if (mode == call_mode::blocking && !store.writes.in_transaction())
        store.calls.require_may_block();
      auto call = store.calls.enter();
      planned = std::make_shared<work::save>(unit.idle_tracker(), store.model,
                                             store.catalog.first().queries.predicates());
      const auto answer = store.continuations->make_promise<log_position>();
      if (planned->empty())
        answer->settle([] { return log_position{0}; });
      else
        send_write(store.writes, mode,
                   std::make_unique<save_request>(std::move(call), planned, answer));
      return future<log_position>{answer};
    }

    save_report finish(log_position position) const {
      std::vector<work::record> saved;
      if (unit.store->writes.in_transaction() && !planned->empty())
        for (const auto* one : unit.tracker.dirty()) saved.push_back(*one);
      auto report = planned->finish();
      if (!saved.empty())
        unit.on_rollback([saved = std::move(saved), keys = report.allocated](
                             auto& changes) mutable { changes.undo(std::move(saved), keys); });
      report.position = position;
      report.elapsed = unit.store->host->steady_now() - start;
      return report;
    }
  };

  /// Keeps other calls out until `next` has taken the result of the future that `start` gives.
  template <class Start, class Next,
            class Result = std::invoke_result_t<Next&, decltype(std::declval<Start&>()().get())>>
  future<Result> in_flight(const Start& start, const Next& next) {
    try {
      idle_tracker();
      auto started = start();
      busy = true;
      return started.when_ready([self = shared_from_this(), next](auto done) {
        const on_exit release{[&] { self->busy = false; }};
        return next(done.get());
      });
    } catch (const error&) {
      const auto refused = store->continuations->make_promise<Result>();
      refused->finish(std::current_exception());
      return future<Result>{refused};
    }
  }

  std::shared_ptr<store_parts> store;
  work::tracker tracker;
  std::atomic<bool> busy = false;
  std::shared_ptr<undone_calls> undone = std::make_shared<undone_calls>();
};

unit_of_work store::unit_of_work() const {
  return millrace::unit_of_work{parts_.checked()};
}

unit_of_work::unit_of_work(std::shared_ptr<store_parts> store)
    : state_{std::make_shared<state>(std::move(store))} {}

frozen unit_of_work::get(std::string_view entity, const json::value& key, const json::value& spec,
                         const query_options& options) {
  return first_of(state_->read(entity, key, spec, options));
}

future<frozen> unit_of_work::get_async(std::string_view entity, json::value key, json::value spec,
                                       query_options options) {
  return state_->read_async(entity, std::move(key), std::move(spec), std::move(options))
      .then(first_of);
}

page<std::vector<frozen>> unit_of_work::load(std::string_view entity, const json::value& spec,
                                             const query_options& options) {
  return state_->read(entity, std::nullopt, spec, options);
}

future<page<std::vector<frozen>>> unit_of_work::load_async(std::string_view entity,
                                                           json::value spec,
                                                           query_options options) {
  return state_->read_async(entity, std::nullopt, std::move(spec), std::move(options));
}

frozen unit_of_work::add(std::string_view entity, json::value document) {
  return state_->idle_tracker().add(state_->table(entity), std::move(document));
}

void unit_of_work::put(std::string_view entity, json::value document) {
  state_->idle_tracker().put(state_->table(entity), std::move(document));
}

void unit_of_work::remove(std::string_view entity, const json::value& key) {
  state_->idle_tracker().remove(state_->table(entity), key);
}

void unit_of_work::discard(std::string_view entity, const json::value& key) {
  state_->idle_tracker().discard(state_->table(entity), key);
}

save_report unit_of_work::save() {
  state::saving call{*state_};
  return call.finish(call.begin(call_mode::blocking).get());
}

future<save_report> unit_of_work::save_async() {
  const auto call = std::make_shared<state::saving>(state::saving{*state_});
  return state_->in_flight([&] { return call->begin(call_mode::async); },
                           [call](log_position position) { return call->finish(position); });
}

std::size_t unit_of_work::size() const {
  return state_->idle_tracker().size();
}

}  // namespace millrace
