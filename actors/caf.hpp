#pragma once

// All that Millrace uses of CAF, so that moving to another release starts here.
#include <system_error>

#include <caf/actor_system.hpp>
#include <caf/actor_system_config.hpp>
#include <caf/allowed_unsafe_message_type.hpp>
#include <caf/send.hpp>
#include <caf/typed_actor.hpp>
#include <caf/typed_event_based_actor.hpp>

#include "actors/actor_group.hpp"
#include "actors/sanitizers.hpp"
#include "engine/invariant.hpp"

/// Declares a struct as a message. None ever leaves the process, so none needs serialising.
#define MILLRACE_MESSAGE(type) CAF_ALLOW_UNSAFE_MESSAGE_TYPE(millrace::type)

namespace millrace {

/// An actor's protocol. No message has a reply: CAF's requests leak timers, and hang if dropped.
template <class... Messages>
using accepts = caf::typed_actor<caf::reacts_to<Messages>...>;

template <class Handle, class Message>
void tell(const Handle& receiver, Message message) {
  caf::anon_send(receiver, std::move(message));
}

/// The group that an actor belongs to. `spawn` passes it along in the actor's `caf::actor_config`.
struct membership {
  actor_group& member_of;
};

struct member_config : caf::actor_config, membership {
  explicit member_config(actor_group& joins) : membership{joins} {}
};

/// The base of every actor. `name` appears in a simulation's trace. An actor whose handler throws
/// keeps its address and its mailbox, and restarts in place.
template <class Handle>
class actor : public Handle::base, public membership {
public:
  using behavior_type = typename Handle::behavior_type;

  actor(caf::actor_config& config, const char* name)
      : Handle::base{config},
        membership{static_cast<member_config&>(config).member_of},
        name_{name} {
    // CAF would end the actor silently, and its callers would hang.
    this->set_exception_handler([](std::exception_ptr&) -> caf::error {
      invariant_failed("actors start and restart without throwing", __FILE__, __LINE__);
    });
  }

  const char* name() const override { return name_; }

  // ThreadSanitizer cannot see the atomics inside the packaged CAF, so it is told what they order:
  // a message after its sending, and each of an actor's turns after the last.
  using Handle::base::enqueue;
  void enqueue(caf::mailbox_element_ptr message, caf::execution_unit* sender) override {
    tell_sanitizer(__tsan_release, this);
    Handle::base::enqueue(std::move(message), sender);
  }

  // CAF counts an actor before starting its thread. If that fails it would wait for it at exit.
  void launch(caf::execution_unit* here, bool lazy, bool hide) override {
    try {
      Handle::base::launch(here, lazy, hide);
    } catch (const std::system_error&) {
      this->unregister_from_system();
      this->home_system().dec_detached_threads();
      throw;
    }
  }

  void initialize() override {
    Handle::base::initialize();
    tell_sanitizer(__tsan_release, this);
  }

  bool cleanup(caf::error&& reason, caf::execution_unit* here) override {
    // CAF closes the mailbox and frees its messages in one call, so the sanitizer cannot be told
    // their order, and must ignore both.
    tell_sanitizer(__tsan_ignore_thread_begin);
    const bool was_alive = Handle::base::cleanup(std::move(reason), here);
    tell_sanitizer(__tsan_ignore_thread_end);
    tell_sanitizer(__tsan_release, this);
    return was_alive;
  }

  void on_destroy() override {
    tell_sanitizer(__tsan_acquire, this);
    Handle::base::on_destroy();
  }

protected:
  Handle self() { return Handle{this}; }

  /// An action for a timer or a listener, which sends this actor the message while it lives.
  template <class Message>
  std::function<void()> reminder(Message message) {
    return [to = this->address(), message = std::move(message)] {
      if (const auto alive = caf::actor_cast<Handle>(to)) tell(alive, message);
    };
  }

  /// Follows a handler that threw, perhaps halfway. Drop the state that may be half made, rebuild
  /// it from what is durable, and leave nobody waiting. A simulation calls it after any message.
  virtual void restart(const std::exception_ptr& /*cause*/) {}

private:
  caf::invoke_message_result consume(caf::mailbox_element& message) override {
    tell_sanitizer(__tsan_acquire, this);
    const task_flag::scope inside{member_of.inside_store()};
    auto result = caf::invoke_message_result::consumed;
    try {
      result = Handle::base::consume(message);
      if (this->has_behavior()) member_of.host().end_message();
    } catch (...) {
      member_of.crashed(name_, std::current_exception());
      restart(std::current_exception());
    }
    tell_sanitizer(__tsan_release, this);
    return result;
  }

  const char* name_;
};

/// Starts an actor in `group`. One that blocks gets a thread, except in a simulation.
template <class Actor, class... Arguments>
auto spawn(actor_group& group, bool blocks, Arguments&&... arguments) {
  auto& system = group.host().system();
  member_config config{group};
  if (blocks && group.host().has_threads()) config.add_flag(caf::abstract_actor::is_detached_flag);
  auto handle = system.spawn_class<Actor, caf::no_spawn_options>(
      config, std::forward<Arguments>(arguments)...);
  const auto id = handle.id();
  group.joined(id, [handle] { caf::anon_send_exit(handle, caf::exit_reason::user_shutdown); });
  handle->attach_functor([&group, id] { group.left(id); });
  return handle;
}

}  // namespace millrace
