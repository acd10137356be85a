#include "actors/store_parts.hpp"
#include "cdc/log/log_reads.hpp"
#include "millrace/store.hpp"

namespace millrace {

struct running_consumer::impl {
  std::shared_ptr<store_parts> store;  // The run refers to its parts.
  std::shared_ptr<consumer_run> run;
};

namespace {

call_tracker::guard enter_for_consumer(store_parts& store) {
  store.calls.require_may_block();
  return store.calls.enter_between_transactions("a consumer");
}

template <class Read>
auto read_consumers(store_parts& store, const Read& action) {
  const auto call = enter_for_consumer(store);
  return store.reads.read_snapshot(action);
}

void edit_consumer(store_parts& store, const std::string& name,
                   const std::function<void(sqlite::connection&, const consumer_table&)>& action) {
  const auto call = enter_for_consumer(store);
  store.writes.transaction([&] {
    auto& db = store.writes.held().db();
    action(db, consumer_table{db, name});
  });
  store.consumers.refresh(name);
}

}  // namespace

consumer store::consumer(std::string_view name) const {
  const auto found = read_consumers(
      *parts_, [&](auto& db) { return find_unbound(*parts_->catalog.pin(), db, name).name(); });
  return {parts_, found};
}

std::vector<consumer_status> store::consumers() const {
  return read_consumers(*parts_, [&](sqlite::connection& db) {
    std::vector<consumer_status> all;
    for (const auto& name : consumer_table::names(db))
      all.push_back(parts_->consumers.status(db, name));
    return all;
  });
}

consumer::consumer(std::shared_ptr<store_parts> store, std::string name)
    : parts_{std::move(store)}, name_{std::move(name)} {}

running_consumer consumer::start(batch_handler handler, consume_options settings) const {
  const auto call = enter_for_consumer(*parts_);
  auto run = parts_->views.with_catalog([&](const pinned_catalog& catalog) {
    return parts_->consumers.start(catalog, name_, handler, settings);
  });
  return running_consumer{
      std::make_shared<running_consumer::impl>(running_consumer::impl{parts_, std::move(run)})};
}

consumer_status consumer::status() const {
  return read_consumers(*parts_, [&](auto& db) { return parts_->consumers.status(db, name_); });
}

std::vector<dead_letter> consumer::dead_letters(std::int64_t after, std::size_t limit) const {
  return read_consumers(
      *parts_, [&](auto& db) { return consumer_table{db, name_}.dead_letters(db, after, limit); });
}

std::size_t consumer::redrive(std::optional<std::int64_t> id) const {
  std::size_t count = 0;
  edit_consumer(*parts_, name_,
                [&](auto& db, const consumer_table& table) { count = table.redrive(db, id); });
  return count;
}

std::size_t consumer::discard(std::optional<std::int64_t> id) const {
  std::size_t count = 0;
  edit_consumer(*parts_, name_,
                [&](auto& db, const consumer_table& table) { count = table.discard(db, id); });
  return count;
}

void consumer::reset(starting_position start) const {
  const auto pinned = parts_->catalog.pin();
  edit_consumer(*parts_, name_, [&](auto& db, const consumer_table& table) {
    const selection wanted{name_, table.defined(), pinned->tables};
    wanted.require_sources(db, start);
    table.reset(db, start, wanted.sources());
  });
}

void consumer::reset(log_position after) const {
  edit_consumer(*parts_, name_, [&](auto& db, const consumer_table& table) {
    require_kept(db, after);
    table.reset(db, checkpoint{after});
  });
}

void consumer::drop() const {
  edit_consumer(*parts_, name_, [](auto& db, const consumer_table& table) { table.drop(db); });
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
  const auto call = enter_for_consumer(*impl_->store);
  if (impl_->store->consumers.pool().runs_caller())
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
