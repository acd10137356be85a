#include "actors/actor_group.hpp"

#include <spdlog/logger.h>

#include "actors/caf.hpp"

namespace millrace {
struct work_waiting {};
}  // namespace millrace

MILLRACE_MESSAGE(work_waiting)

namespace millrace {
namespace {

// The shell of the owner and of every pool worker. Their work waits in a bounded queue outside the
// mailbox, so that one message stands for a batch.
class queue_actor final : public actor<accepts<work_waiting>> {
public:
  queue_actor(caf::actor_config& config, const char* name, std::function<void()> serve)
      : actor{config, name}, serve_{std::move(serve)} {}

  behavior_type make_behavior() override {
    return {[this](const work_waiting&) {
      serving_ = true;
      serve_();
      serving_ = false;
    }};
  }

private:
  void restart(const std::exception_ptr&) override {
    if (serving_) tell(self(), work_waiting{});
  }

  std::function<void()> serve_;
  bool serving_ = false;
};

}  // namespace

std::string message_of(const std::exception_ptr& failure) {
  try {
    std::rethrow_exception(failure);
  } catch (const std::exception& known) {
    return known.what();
  } catch (...) {
    return "an exception of unknown type";
  }
}

queue_worker actor_group::spawn_worker(const char* name, std::function<void()> serve) {
  const auto started = spawn<queue_actor>(*this, true, name, std::move(serve));
  return {started.id(), [started] { tell(started, work_waiting{}); }};
}

void actor_group::stop(actor_id id) {
  const std::lock_guard lock{mutex_};
  if (const auto member = members_.find(id); member != members_.end()) member->second();
}

void actor_group::stop_all() {
  std::unique_lock lock{mutex_};
  stopping_ = true;
  for (const auto& member : members_) member.second();
  host_.wait(lock, emptied_, [&] { return members_.empty(); });
}

void actor_group::joined(actor_id id, std::function<void()> stop) {
  const std::lock_guard lock{mutex_};
  if (stopping_) stop();
  members_.emplace(id, std::move(stop));
}

void actor_group::left(actor_id id) {
  const std::lock_guard lock{mutex_};
  members_.erase(id);
  emptied_.notify_all();
}

void actor_group::crashed(const char* name, const std::exception_ptr& cause) {
  logger_.error("the {} actor failed, and starts afresh: {}", name, message_of(cause));
}

}  // namespace millrace
