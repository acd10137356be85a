#include "actors/live/live_set.hpp"

#include <fmt/format.h>

#include "actors/live/live_lane.hpp"
#include "api/runtime.hpp"
#include "engine/entities/load/load.hpp"
#include "engine/json/writer.hpp"
#include "millrace/store.hpp"

namespace millrace {

namespace {

// No event comes while a transaction is open, so its thread must not wait for one.
class watcher_dispatcher final : public detail::dispatcher {
public:
  explicit watcher_dispatcher(const std::shared_ptr<runtime>& store)
      : store_{store}, inner_{store->dispatcher()} {}

  void post(std::function<void()> continuation) override { inner_->post(std::move(continuation)); }
  void wait(std::unique_lock<std::mutex>& lock, std::condition_variable& signal,
            const std::function<bool()>& done) override {
    if (const auto store = store_.lock()) store->require_between_transactions("a watcher");
    inner_->wait(lock, signal, done);
  }

private:
  std::weak_ptr<runtime> store_;  // Futures may outlive it.
  std::shared_ptr<detail::dispatcher> inner_;
};

}  // namespace

struct watcher::impl {
  std::shared_ptr<runtime> store;  // The lane is a part of it.
  live_lane& lane;
  std::shared_ptr<live_subscriber> user;
  std::atomic<bool> cancelled = false;
  std::shared_ptr<detail::dispatcher> via = std::make_shared<watcher_dispatcher>(store);

  template <class T>
  promise<T> make_promise() const {
    return std::make_shared<detail::future_state<T>>(via);
  }

  // A reader that fell behind gets its snapshot only once it is back.
  void rejoin_if_dropped() const {
    if (user->mailbox.take_overflow()) lane.join(user);
  }
};

namespace {

live_plan plan_view_rows(runtime& store, const live_query& wanted,
                         const std::optional<profile>& tighter) {
  const auto& name = wanted.from;
  const auto tree = store.read_snapshot(
      [&](sqlite::connection& db) { return store.views().current(db)->tree_of(name); });
  const auto visible = store.queries().predicates(tighter);
  live_plan plan{.identity = "view " + name};
  // A profile allows the view's rows just where it allows a query for them.
  if (store.queries().timeout({.profile = tighter}))
    plan.bounds = store.queries().prepare("$[*]", name, tighter)->bounds;
  plan.run = [&store, name, visible, tree](sqlite::connection& db, const live_plan::interrupt& stop,
                                           live_plan::text_sink add) {
    const auto now = store.views().current(db)->tree_of(name);
    now->read(db, now->index_of(name), [&](const view_item& item) {
      stop();
      if (!visible.binds(name) || visible.admits(name, parse_json(item.text))) add(item.text);
    });
  };
  plan.rerun_on({&tree->tables().at(name)}, "a view's rows are read again, to keep its order",
                visible);
  plan.follows_view_order = tree->views()[tree->index_of(name)]->plan.is_sorted();
  return plan;
}

live_plan plan_load(runtime& store, const live_query& wanted,
                    const std::optional<profile>& tighter) {
  auto planned = load::prepare(store.tables().entity(wanted.from), wanted.query, store.tables(),
                               store.queries(), tighter);
  live_plan plan{
      .identity = "load " + to_json(json::array{wanted.query, wanted.from, wanted.externals}),
      .bounds = planned.root.rows.query->bounds};
  std::vector<const document_table*> tables;
  tables.reserve(planned.tables.size());
  for (const auto& name : planned.tables) tables.push_back(&store.tables().at(name));
  plan.rerun_on(tables, "a graph is loaded again", store.queries().predicates(tighter));
  plan.run = [&store, planned = std::move(planned), externals = wanted.externals](
                 sqlite::connection& db, const live_plan::interrupt& stop,
                 live_plan::text_sink add) {
    auto found = load::run(planned, db, {.externals = externals, .interrupt = stop});
    load::apply_hooks(planned, store.after_fetch(), found);
    for (const auto& row : found.rows) add(to_json(row));
  };
  return plan;
}

std::shared_ptr<const live_plan> plan_of(runtime& store, const live_query& wanted,
                                         const live_options& options) {
  auto plan = wanted.kind == live_kind::view ? plan_view_rows(store, wanted, options.profile)
              : wanted.kind == live_kind::load
                  ? plan_load(store, wanted, options.profile)
                  : plan_live(store.queries(), store.tables(), store.live().shapes(), wanted,
                              options.profile);
  if (wanted.incremental && plan.reruns()) throw error{*plan.shape->stages.rerun_reason};
  if (plan.bounds) plan.bounds->timeout = *store.queries().timeout({.profile = options.profile});
  if (options.profile)
    plan.identity +=
        fmt::format("{}{}", planner::signature(*options.profile), options.profile->timeout.count());
  return std::make_shared<const live_plan>(std::move(plan));
}

void require_captured(runtime& store, const std::vector<live_subscriber::query>& queries) {
  store.read_snapshot([&](sqlite::connection& db) {
    const bool installed = catalog{db}.installed();
    for (const auto& query : queries)
      for (const auto& source : query.plan->sources()) {
        const auto& name = source.table->name();
        if (!source.table->model().is_view() &&
            !(installed && catalog{db}.generation(kind::capture, name)))
          throw error{
              errc::live_needs_capture,
              fmt::format("a live query needs the changes of \"{}\"; add it to capture", name),
              {.collection = name}};
      }
  });
}

}  // namespace

live_set::live_set(runtime& store, live_limits limits) : store_{store}, limits_{limits} {}

live_set::~live_set() = default;

watcher live_set::watch(std::shared_ptr<runtime> store, const std::vector<live_query>& queries,
                        const live_options& options) {
  std::vector<live_subscriber::query> planned;
  std::set<std::string_view> ids;
  live_lane::traits needs{};
  for (const auto& query : queries) {
    if (!ids.insert(query.id).second)
      throw error{errc::bad_option,
                  "two live queries have the id " + excerpt(json::value(query.id))};
    const auto plan = plan_of(store_, query, options);
    needs = {needs.reruns || plan->reruns(), needs.reads_views || !plan->view_names().empty()};
    planned.push_back({query.id, plan});
  }
  require_captured(store_, planned);
  if (queries_.fetch_add(queries.size()) + queries.size() > limits_.max_queries) {
    forget(queries.size());
    throw error{errc::too_many_live_queries,
                fmt::format("the store allows {} live queries; cancel some, or raise the limit",
                            limits_.max_queries)};
  }

  const std::lock_guard lock{mutex_};
  if (closed_) {
    forget(queries.size());
    throw error{errc::closed, "the store is closing"};
  }
  auto& lane = lanes_.at((needs.reruns ? 1 : 0) + (needs.reads_views ? 2 : 0));
  if (!lane) lane = std::make_unique<live_lane>(store_, needs, limits_.max_bytes);
  const auto user = std::make_shared<live_subscriber>(++last_watcher_, std::move(planned),
                                                      options.max_backlog_bytes);
  lane->join(user);
  return watcher{std::make_shared<watcher::impl>(std::move(store), *lane, user)};
}

void live_set::close() {
  std::unique_lock lock{mutex_};
  closed_ = true;  // So no lane can be added.
  lock.unlock();
  for (const auto& lane : lanes_)
    if (lane) lane->close();
}

watcher store::watch(const std::vector<live_query>& queries, const live_options& options) const {
  const auto pass = runtime_->enter_between_transactions("watch");
  return runtime_->live().watch(runtime_, queries, options);
}

json::object store::explain_live(const live_query& query, const live_options& options) const {
  const auto pass = runtime_->enter();
  return millrace::explain(*plan_of(*runtime_, query, options));
}

void live_update::apply_to(json::array& copy) const {
  if (failure) throw error{*failure};
  if (rows) return void(copy = *rows);
  for (const auto& step : *patch) apply_row_step(step.as_object(), copy);
}

watcher::watcher(std::shared_ptr<impl> state) : impl_{std::move(state)} {}

watcher& watcher::operator=(watcher&& other) noexcept {
  if (this != &other) cancel();
  impl_ = std::move(other.impl_);
  return *this;
}

watcher::~watcher() {
  cancel();
}

future<live_event> watcher::next() const {
  impl_->store->require_between_transactions("a watcher");
  const auto answer = impl_->make_promise<live_event>();
  impl_->user->mailbox.take(answer);
  impl_->rejoin_if_dropped();
  return future<live_event>{answer};
}

std::optional<live_event> watcher::poll() const {
  impl_->rejoin_if_dropped();
  return impl_->user->mailbox.try_take();
}

future<void> watcher::catch_up() const {
  const auto pass = impl_->store->enter_between_transactions("a watcher");
  const auto done = impl_->make_promise<void>();
  impl_->rejoin_if_dropped();
  impl_->lane.catch_up(done);
  return future<void>{done};
}

void watcher::cancel() const {
  if (!impl_ || impl_->cancelled.exchange(true)) return;
  impl_->user->mailbox.end({errc::cancelled, "the watcher was cancelled"});
  impl_->store->live().forget(impl_->user->queries.size());
  impl_->lane.leave(impl_->user);
}

}  // namespace millrace
