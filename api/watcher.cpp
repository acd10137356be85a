#include "actors/store_parts.hpp"
#include "millrace/store.hpp"

namespace millrace {

namespace {

// No event comes while a transaction is open, so its thread must not wait for one.
class watcher_dispatcher final : public detail::dispatcher {
public:
  explicit watcher_dispatcher(const std::shared_ptr<store_parts>& store)
      : store_{store}, inner_{store->continuations} {}

  void post(std::function<void()> continuation) override { inner_->post(std::move(continuation)); }
  void wait(std::unique_lock<std::mutex>& lock, std::condition_variable& signal,
            const std::function<bool()>& done) override {
    if (const auto store = store_.lock()) store->calls.require_between_transactions("a watcher");
    inner_->wait(lock, signal, done);
  }

private:
  std::weak_ptr<store_parts> store_;  // Futures may outlive it.
  std::shared_ptr<detail::dispatcher> inner_;
};

}  // namespace

struct watcher::impl {
  std::shared_ptr<store_parts> store;  // The actor is a part of it.
  live_set::membership member;
  std::atomic<bool> cancelled = false;
  std::shared_ptr<detail::dispatcher> via = std::make_shared<watcher_dispatcher>(store);

  template <class T>
  promise<T> make_promise() const {
    return std::make_shared<detail::future_state<T>>(via);
  }

  // A watcher whose mailbox overflowed gets a new snapshot only when it next asks for an event.
  void rejoin_if_dropped() const {
    if (member.watcher->mailbox.take_overflow()) member.actor.join(member.watcher);
  }
};

watcher store::watch(const std::vector<live_query>& queries, const live_options& options) const {
  const auto call = parts_->calls.enter_between_transactions("watch");
  return watcher{std::make_shared<watcher::impl>(parts_, parts_->live.watch(queries, options))};
}

json::object store::explain_live(const live_query& query, const live_options& options) const {
  const auto call = parts_->calls.enter();
  return parts_->live.explain(query, options);
}

void live_update::apply_to(json::array& copy) const {
  if (failure) throw error{*failure};
  if (rows)
    copy = *rows;
  else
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
  impl_->store->calls.require_between_transactions("a watcher");
  const auto answer = impl_->make_promise<live_event>();
  impl_->member.watcher->mailbox.take(answer);
  impl_->rejoin_if_dropped();
  return future<live_event>{answer};
}

std::optional<live_event> watcher::poll() const {
  impl_->rejoin_if_dropped();
  return impl_->member.watcher->mailbox.try_take();
}

future<void> watcher::catch_up() const {
  const auto call = impl_->store->calls.enter_between_transactions("a watcher");
  const auto done = impl_->make_promise<void>();
  impl_->rejoin_if_dropped();
  impl_->member.actor.catch_up(done);
  return future<void>{done};
}

void watcher::cancel() const {
  if (!impl_ || impl_->cancelled.exchange(true)) return;
  impl_->store->live.cancel(impl_->member);
}

}  // namespace millrace
