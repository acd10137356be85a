#include "actors/log/subscriber.hpp"

#include <spdlog/logger.h>
#include <sqlite3.h>

#include "actors/log/delivery.hpp"
#include "engine/on_exit.hpp"

namespace millrace {
struct read_again {
  log_position after = 0;
};
}  // namespace millrace

MILLRACE_MESSAGE(read_again)

namespace millrace {
namespace {

constexpr std::chrono::milliseconds retry_delay{100};

// Whether a read failed only because someone else had the file or the connection.
bool was_kept_waiting(const std::exception_ptr& failure) {
  try {
    std::rethrow_exception(failure);
  } catch (const sqlite::failure& refused) {
    return refused.status() == SQLITE_BUSY || refused.status() == SQLITE_PROTOCOL;
  } catch (const error& coded) {
    return coded.code() == errc::queue_timeout;
  } catch (...) {
    return false;
  }
}

// Hands each batch to the handler pool, where user code may block, and asks for the next after it.
class handler_actor final : public actor<accepts<delivery, read_again>> {
public:
  handler_actor(caf::actor_config& config, std::shared_ptr<subscriber> user,
                const subscriber::services& store, shard_handle source)
      : actor{config, "consumer"},
        user_{std::move(user)},
        handlers_{store.handlers},
        shard_{std::move(source)} {}

  behavior_type make_behavior() override {
    return {[this](const delivery& next) {
              if (next.batch && next.batch->records.empty())
                return tell(shard_, demand{next.batch->through, self()});
              if (next.failure && was_kept_waiting(next.failure))
                return retry_.emplace(member_of, reminder(read_again{next.after}))
                    .start_within(retry_delay);
              handlers_.post([next, user = user_, source = shard_, consumer = self()] {
                if (user->deliver(next.batch.get(), next.failure))
                  tell(source, demand{next.batch->through, consumer});
              });
            },
            [this](const read_again& due) { tell(shard_, demand{due.after, self()}); }};
  }

private:
  std::shared_ptr<subscriber> user_;
  worker_pool& handlers_;
  shard_handle shard_;
  std::optional<timer> retry_;
};

std::vector<change> decode(const change_batch& batch) {
  std::vector<change> changes;
  changes.reserve(batch.records.size());
  for (const auto& record : batch.records) changes.push_back(to_change(record));
  return changes;
}

}  // namespace

std::shared_ptr<subscriber> subscriber::start(services store, change_handler handler,
                                              subscribe_options settings) {
  auto user = std::make_shared<subscriber>(store, std::move(handler), std::move(settings.on_error));
  const std::lock_guard lock{user->mutex_};
  for (std::size_t index = 0; index < settings.shard_count; ++index) {
    const auto source = spawn_shard(
        store.group, store.feed, {settings.from, index, settings.shard_count, settings.batch_size});
    const auto consumer = spawn<handler_actor>(store.group, false, user, store, source);
    user->actors_.insert(user->actors_.end(), {source.id(), consumer.id()});
    tell(source, demand{*settings.after, consumer});
  }
  return user;
}

subscriber::subscriber(services store, change_handler handler,
                       std::function<void(std::exception_ptr)> on_error)
    : store_{store},
      callbacks_{std::make_shared<callbacks>(callbacks{std::move(handler), std::move(on_error)})} {}

bool subscriber::deliver(const change_batch* batch, std::exception_ptr failure) {
  std::unique_lock lock{mutex_};
  if (!callbacks_) return false;
  ++running_;
  const on_exit leave{[this] {
    const std::lock_guard again{mutex_};
    --running_;
    returned_.notify_all();
  }};
  const auto user = callbacks_;
  lock.unlock();
  try {
    if (!failure) user->handler(decode(*batch));
  } catch (...) {
    failure = std::current_exception();
  }
  if (failure) report(failure);
  return !failure;
}

void subscriber::report(const std::exception_ptr& failure) {
  const auto user = end_delivery();
  if (!user) return;
  store_.group.logger().error("a subscription has ended: {}", message_of(failure));
  try {
    if (user->on_error) user->on_error(failure);
  } catch (...) {
    store_.group.logger().error("its on_error threw too: {}", message_of(std::current_exception()));
  }
}

std::shared_ptr<const subscriber::callbacks> subscriber::end_delivery() {
  const std::lock_guard lock{mutex_};
  for (const auto id : std::exchange(actors_, {})) store_.group.stop(id);
  return std::exchange(callbacks_, nullptr);
}

void subscriber::await_calls() {
  std::unique_lock lock{mutex_};
  store_.group.host().wait(lock, returned_, [&] { return running_ == 0; });
}

std::shared_ptr<subscriber> subscriber_set::start(change_handler handler,
                                                  subscribe_options settings) {
  auto user =
      subscriber::start({group_, feed_, handlers_}, std::move(handler), std::move(settings));
  const std::lock_guard lock{mutex_};
  std::erase_if(started_, [](const auto& known) { return known.expired(); });
  started_.push_back(user);
  return user;
}

bool subscriber_set::empty() {
  const std::lock_guard lock{mutex_};
  return std::ranges::all_of(started_, &std::weak_ptr<subscriber>::expired);
}

void subscriber_set::cancel_all() {
  std::unique_lock lock{mutex_};
  const auto all = std::exchange(started_, {});
  lock.unlock();
  for (const auto& known : all)
    if (const auto user = known.lock()) {
      user->cancel();
      user->await_calls();
    }
}

}  // namespace millrace
