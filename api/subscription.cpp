#include "actors/store_parts.hpp"
#include "cdc/log/log_reads.hpp"
#include "engine/query/planner/predicates.hpp"
#include "millrace/store.hpp"

namespace millrace {

struct subscription::impl {
  std::shared_ptr<store_parts> store;  // The subscriber refers to its parts.
  std::shared_ptr<subscriber> user;
};

subscription store::subscribe(change_handler handler, subscribe_options settings) const {
  constexpr std::size_t max_shards = 1024;
  if (!handler || settings.batch_size == 0 || settings.shard_count == 0 ||
      settings.shard_count > max_shards)
    throw error{errc::bad_option, "subscribe needs a handler, a batch size, and 1 to 1024 shards"};
  const auto call = parts_->calls.enter_between_transactions("subscribe");
  auto catalog = parts_->views.with_catalog([&](const pinned_catalog& pinned) {
    for (const auto& name : settings.from) pinned->queries.require_visible(name, std::nullopt);
    return pinned;
  });
  const auto head = parts_->reads.read_snapshot([&](sqlite::connection& db) {
    require_captured(db, catalog->tables, settings.from);
    if (settings.after) require_kept(db, *settings.after);
    return read_head(db);
  });
  settings.after = settings.after.value_or(head);
  parts_->feed.advance_to(head);
  auto restricted = [catalog, inner = catalog->queries.predicates().restrict(std::move(handler))](
                        std::span<const change> changes) { inner(changes); };
  return subscription{std::make_shared<subscription::impl>(subscription::impl{
      parts_, parts_->subscribers.start(std::move(restricted), std::move(settings))})};
}

subscription::subscription(std::shared_ptr<impl> state) : impl_{std::move(state)} {}

subscription& subscription::operator=(subscription&& other) noexcept {
  if (this != &other) cancel();
  impl_ = std::move(other.impl_);
  return *this;
}

subscription::~subscription() {
  cancel();
}

void subscription::cancel() {
  if (!impl_) return;
  const auto state = impl_;  // The handler that is released may be what owns this.
  state->user->cancel();
  if (state->store->calls.may_wait_for_store()) state->user->await_calls();
}

}  // namespace millrace
