#pragma once

// All that Millrace uses of CAF, so that moving to another release starts here.
#include <caf/actor_system.hpp>
#include <caf/actor_system_config.hpp>
#include <caf/allowed_unsafe_message_type.hpp>
#include <caf/send.hpp>
#include <caf/typed_actor.hpp>
#include <caf/typed_event_based_actor.hpp>

#include "actors/actor_group.hpp"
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

/// The base of every actor. `name` appears in a simulation's trace.
template <class Handle>
class actor : public Handle::base {
public:
  using behavior_type = typename Handle::behavior_type;

  actor(caf::actor_config& config, const char* name) : Handle::base{config}, name_{name} {
    // CAF would end the actor silently, and its callers would hang.
    this->set_exception_handler([](std::exception_ptr&) -> caf::error {
      invariant_failed("actors do not throw", __FILE__, __LINE__);
    });
  }

  const char* name() const override { return name_; }

protected:
  Handle self() { return Handle{this}; }

private:
  const char* name_;
};

/// Starts an actor in `group`. One that blocks gets a thread, except in a simulation.
template <class Actor, class... Arguments>
auto spawn(actor_group& group, bool blocks, Arguments&&... arguments) {
  auto& system = group.where().system();
  auto handle = blocks && group.where().has_threads()
                    ? system.spawn<Actor, caf::detached>(std::forward<Arguments>(arguments)...)
                    : system.spawn<Actor>(std::forward<Arguments>(arguments)...);
  const auto id = handle.id();
  group.joined(id, [handle] { caf::anon_send_exit(handle, caf::exit_reason::user_shutdown); });
  handle->attach_functor([&group, id] { group.left(id); });
  return handle;
}

}  // namespace millrace
