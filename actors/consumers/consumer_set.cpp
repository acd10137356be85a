#include "actors/consumers/consumer_set.hpp"

#include <spdlog/logger.h>

#include "actors/consumers/consumer_run.hpp"
#include "api/runtime.hpp"
#include "cdc/log/log_reads.hpp"
#include "engine/query/planner/predicates.hpp"
#include "millrace/store.hpp"

namespace millrace {

struct running_consumer::impl {
  std::shared_ptr<runtime> store;  // The run refers to its parts.
  std::shared_ptr<consumer_run> run;
};

namespace {

call_counter::guard enter(runtime& store) {
  store.require_may_block();
  return store.enter_between_transactions("a consumer");
}

template <class Read>
auto read_file(runtime& store, const Read& action) {
  const auto pass = enter(store);
  return store.read_snapshot(action);
}

void edit(runtime& store, const std::string& name,
          const std::function<void(sqlite::connection&, const consumer_table&)>& action) {
  const auto pass = enter(store);
  store.writes().transaction([&] {
    auto& db = store.writes().held().db();
    action(db, consumer_table{db, name});
  });
  store.consumers().refresh(name);
}

// Withholding what a profile hides would move the checkpoint past it for everyone.
consumer_table find_unbound(runtime& store, sqlite::connection& db, std::string_view name) {
  consumer_table table{db, name};
  const auto& predicates = store.queries().predicates();
  const auto& from = table.defined().from;
  const auto may_be_bound = [&](const std::string& source) {
    const auto* table = store.tables().find(source);
    return table == nullptr || predicates.binds(source) ||
           std::ranges::any_of(table->model().made_from.value_or(std::vector{source}),
                               [&](const auto& name) { return predicates.binds(name); });
  };
  if (!predicates.empty() && (from.empty() || std::ranges::any_of(from, may_be_bound)))
    throw error{errc::profile_refused,
                fmt::format("the consumer \"{}\" gets changes that the profile may hide; subscribe "
                            "instead, or open the store without predicates",
                            name)};
  return table;
}

consumer_status status_of(runtime& store, sqlite::connection& db, std::string_view name) {
  return consumer_table{db, name}.status(db, store.consumers().retention(),
                                         store.consumers().now());
}

}  // namespace

consumer_set::consumer_set(runtime& store, actor_group& group, const scheduler& timers,
                           const options& settings, bool other_writers)
    : store_{store},
      group_{group},
      timers_{timers},
      declared_{settings.consumers},
      retention_{settings.retention},
      other_writers_{other_writers},
      pool_{group, "consumer handler"} {}

std::shared_ptr<consumer_run> consumer_set::start(const std::string& name, batch_handler handler,
                                                  consume_options settings,
                                                  std::shared_ptr<manual_drive> drive) {
  if (store_.read_only())
    throw error{errc::bad_option, "a read-only store cannot run a consumer; open it writable"};
  auto table = store_.read([&](sqlite::connection& db) { return find_unbound(store_, db, name); });
  if (declared_.contains(name) && !table.matches(declared_.at(name)))
    throw error{errc::superseded,
                fmt::format("the file holds a different definition of the consumer \"{}\"; reopen "
                            "with that one or without any, or run `millrace migrate` to go back to "
                            "this one",
                            name)};
  auto run = std::make_shared<consumer_run>(
      consumer_services{store_, group_, timers_, pool_, other_writers_}, std::move(table),
      std::move(handler), std::move(settings), std::move(drive));

  std::unique_lock lock{mutex_};
  auto& place = running_[name];
  if (place && !place->is_stopping())
    throw error{errc::bad_option, fmt::format("this store is already running \"{}\"", name)};
  const auto earlier = std::exchange(place, run);
  lock.unlock();
  try {
    if (earlier) earlier->stop();
    run->start();
  } catch (...) {
    run->stop();
    throw;
  }
  return run;
}

void consumer_set::refresh(const std::string& name) {
  std::unique_lock lock{mutex_};
  const auto run = running_.contains(name) ? running_.at(name) : nullptr;
  lock.unlock();
  if (run) run->look();
}

void consumer_set::ask_all_to_stop() {
  std::unique_lock lock{mutex_};
  const auto all = running_;
  lock.unlock();
  for (const auto& [name, run] : all) run->ask_to_stop();
}

void consumer_set::stop_all() {
  std::unique_lock lock{mutex_};
  const auto all = std::exchange(running_, {});
  lock.unlock();
  for (const auto& [name, run] : all) run->ask_to_stop();
  for (const auto& [name, run] : all) run->stop();
}

std::vector<std::string> consumer_set::warnings() const {
  return store_.read_snapshot(
      [&](sqlite::connection& db) { return consumer_warnings(db, retention_, now()); });
}

void consumer_set::warn(std::vector<std::string> current) {
  std::unique_lock lock{mutex_};
  const auto before = std::exchange(warned_, current);
  lock.unlock();
  std::erase_if(current, [&](auto& one) { return std::ranges::count(before, one) > 0; });
  for (const auto& warning : current) store_.logger().warn("{}", warning);
}

consumer store::consumer(std::string_view name) const {
  return {runtime_,
          read_file(*runtime_, [&](auto& db) { return find_unbound(*runtime_, db, name).name(); })};
}

std::vector<consumer_status> store::consumers() const {
  return read_file(*runtime_, [&](sqlite::connection& db) {
    std::vector<consumer_status> all;
    for (const auto& name : consumer_table::names(db))
      all.push_back(status_of(*runtime_, db, name));
    return all;
  });
}

consumer::consumer(std::shared_ptr<runtime> store, std::string name)
    : runtime_{std::move(store)}, name_{std::move(name)} {}

running_consumer consumer::start(batch_handler handler, consume_options settings) const {
  const auto pass = enter(*runtime_);
  return running_consumer{std::make_shared<running_consumer::impl>(running_consumer::impl{
      runtime_, runtime_->consumers().start(name_, std::move(handler), std::move(settings))})};
}

consumer_status consumer::status() const {
  return read_file(*runtime_, [&](auto& db) { return status_of(*runtime_, db, name_); });
}

std::vector<dead_letter> consumer::dead_letters(std::int64_t after, std::size_t limit) const {
  return read_file(*runtime_, [&](auto& db) {
    return consumer_table{db, name_}.dead_letters(db, after, limit);
  });
}

std::size_t consumer::redrive(std::optional<std::int64_t> id) const {
  std::size_t count = 0;
  edit(*runtime_, name_,
       [&](auto& db, const consumer_table& table) { count = table.redrive(db, id); });
  return count;
}

std::size_t consumer::discard(std::optional<std::int64_t> id) const {
  std::size_t count = 0;
  edit(*runtime_, name_,
       [&](auto& db, const consumer_table& table) { count = table.discard(db, id); });
  return count;
}

void consumer::reset(starting_position start) const {
  edit(*runtime_, name_, [&](auto& db, const consumer_table& table) {
    const selection wanted{name_, table.defined(), runtime_->tables()};
    wanted.require_sources(db, start);
    table.reset(db, start, wanted.sources());
  });
}

void consumer::reset(log_position after) const {
  edit(*runtime_, name_, [&](auto& db, const consumer_table& table) {
    require_kept(db, after);
    table.reset(db, checkpoint{after});
  });
}

void consumer::drop() const {
  edit(*runtime_, name_, [](auto& db, const consumer_table& table) { table.drop(db); });
}

running_consumer::running_consumer(std::shared_ptr<impl> state) : impl_{std::move(state)} {}

running_consumer& running_consumer::operator=(running_consumer&& other) noexcept {
  if (this != &other) stop();
  impl_ = std::move(other.impl_);
  return *this;
}

running_consumer::~running_consumer() {
  stop();
}

void running_consumer::drain() const {
  const auto pass = enter(*impl_->store);
  if (impl_->store->consumers().pool().runs_caller())
    throw error{errc::would_deadlock, "a consumer's handler cannot wait for a consumer"};
  impl_->run->drain();
}

void running_consumer::stop() const {
  if (impl_) impl_->run->stop();
}

std::uint64_t running_consumer::times_fired(delivery_fault fault) const {
  return impl_->run->times_fired(fault);
}

}  // namespace millrace
