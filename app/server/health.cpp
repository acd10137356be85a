#include "app/server/health.hpp"

namespace millrace::server {
namespace {

constexpr std::chrono::milliseconds success_lifetime{100};
constexpr std::chrono::seconds patience{5};

response healthy() {
  return json_response(json::object{{"ok", true}});
}

// The asker has no token, so it gets no more than the code.
response unhealthy(const error& failure) {
  const error shown{failure.code(), "writes are failing", {.cause = failure.details().cause}};
  auto reply = json_response(json::object{{"ok", false}, {"error", shown.to_object()}}, 503);
  reply.headers.emplace_back("Retry-After", "1");
  return reply;
}

}  // namespace

std::variant<response, future<response>> health::check() {
  std::unique_lock lock{mutex_};
  const auto now = clock::now();
  if (now < healthy_until_) return healthy();
  const bool is_first = waiting_.empty();
  if (!is_first && now > began_ + patience) return unhealthy({errc::queue_timeout, ""});
  auto reply = answer_after_attempt();
  if (is_first) began_ = now;
  lock.unlock();
  if (is_first) probe();
  return reply;
}

void health::waiter::await_suspend(std::coroutine_handle<> suspended) {
  request = suspended;
  owner.waiting_.push_back(this);
}

future<response> health::answer_after_attempt() {
  waiter attempt{*this};
  const auto failure = co_await attempt;
  co_return failure ? unhealthy(as_error(failure)) : healthy();
}

void health::invalidate() {
  const std::lock_guard lock{mutex_};
  healthy_until_ = {};
}

void health::probe() try {
  (void)db_.probe_async().when_ready([self = shared_from_this()](future<void> done) {
    std::exception_ptr failure;
    try {
      done.get();
    } catch (...) {
      failure = std::current_exception();
    }
    self->finish(failure);
  });
} catch (...) {
  finish(std::current_exception());
}

void health::finish(const std::exception_ptr& failure) {
  std::unique_lock lock{mutex_};
  if (!failure) healthy_until_ = clock::now() + success_lifetime;
  const auto answered = std::exchange(waiting_, {});
  lock.unlock();
  for (auto* one : answered) {
    one->failure = failure;
    one->request.resume();
  }
}

}  // namespace millrace::server
