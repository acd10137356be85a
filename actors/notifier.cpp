#include "actors/notifier.hpp"

#include "actors/caf.hpp"

namespace millrace {
struct listener_added {
  topic wanted;
  std::weak_ptr<const std::function<void()>> action;
};
struct own_commit {};
struct signal_received {
  file_news news;
};
struct signal_pause_over {};
struct poll_due {};
}  // namespace millrace

MILLRACE_MESSAGE(listener_added)
MILLRACE_MESSAGE(own_commit)
MILLRACE_MESSAGE(signal_received)
MILLRACE_MESSAGE(signal_pause_over)
MILLRACE_MESSAGE(poll_due)

namespace millrace {
namespace {

using namespace std::chrono_literals;

// Waking for each commit of a busy writer would cost more than the commits do.
constexpr auto least_interval = 2ms;
// A process can die between its commit and its signal.
constexpr auto poll_beside_signal = 1000ms;
constexpr auto poll_without_signal = 50ms;

}  // namespace

class notifier::notifier_actor final
    : public actor<
          accepts<listener_added, own_commit, signal_received, signal_pause_over, poll_due>> {
public:
  notifier_actor(caf::actor_config& config, notifier* shell)
      : actor{config, "notifier"}, shell_{*shell} {}

  behavior_type make_behavior() override {
    return {[this](listener_added& added) {
              if (const auto action = added.action.lock()) (*action)();
              listeners_.push_back(std::move(added));
              watch_file();
            },
            [this](const own_commit&) {
              announce([](topic wanted) { return wanted == topic::any_commit; });
            },
            [this](const signal_received& received) {
              is_waiting_ = false;
              pause_.start_within(least_interval);
              announce([&](topic wanted) {
                return wanted != topic::foreign_jobs || received.news.changed_jobs;
              });
            },
            [this](const signal_pause_over&) { watch_file(); },
            [this](const poll_due&) {
              watch_file();  // First, so that a listener that throws does not end the polling.
              announce([](topic) { return true; });
            }};
  }

private:
  template <class Concerns>
  void announce(const Concerns& concerns) {
    std::erase_if(listeners_, [](const auto& one) { return one.action.expired(); });
    for (const auto& one : listeners_)
      if (const auto action = one.action.lock(); action && concerns(one.wanted)) (*action)();
  }

  void watch_file() {
    if (listeners_.empty() || shell_.database_.empty() || shell_.closed_) return;
    auto* signal = shell_.signal();
    poll_.start_within(signal != nullptr ? poll_beside_signal : poll_without_signal);
    if (signal == nullptr || pause_.is_pending() || std::exchange(is_waiting_, true)) return;
    shell_.waiter_.post([signal, to = self()] { tell(to, signal_received{signal->wait()}); });
  }

  notifier& shell_;
  std::vector<listener_added> listeners_;
  bool is_waiting_ = false;
  timer pause_{member_of, reminder(signal_pause_over{})};
  timer poll_{member_of, reminder(poll_due{})};
};

notifier::notifier(actor_group& group, std::string database)
    : group_{group}, database_{std::move(database)}, waiter_{group, "signal waiter", 1} {
  const auto to = spawn<notifier_actor>(group, false, this);
  add_listener_ = [to](topic wanted, const listener& one) {
    tell(to, listener_added{wanted, one});
  };
  own_commit_timer_.emplace(group, [to] { tell(to, own_commit{}); });
}

notifier::listener notifier::listen(topic wanted, std::function<void()> action) {
  auto added = std::make_shared<const std::function<void()>>(std::move(action));
  if (wanted == topic::any_commit) hears_own_commits_ = true;
  add_listener_(wanted, added);
  return added;
}

void notifier::committed(bool changed_jobs) {
  if (auto* others = signal()) others->raise(changed_jobs);
  if (hears_own_commits_) own_commit_timer_->start_within(least_interval);
}

shared_signal* notifier::signal() {
  std::call_once(opened_, [&] {
    if (!database_.empty()) signal_ = group_.host().open_signal(database_);
  });
  return signal_.get();
}

void notifier::close() {
  closed_ = true;
  std::call_once(opened_, [] {});  // It is too late to open one.
  if (signal_) signal_->interrupt();
  waiter_.drain();
}

}  // namespace millrace
