// A write whose only purpose is to find out whether writes succeed.
#include "api/writes.hpp"
#include "millrace/store.hpp"

namespace millrace {
namespace {

// A full disk may still take a few pages, so only a larger write shows that a shortage is over.
constexpr std::size_t recovery_bytes = 1 << 20;

}  // namespace

future<void> store::probe_async() const {
  // An asynchronous write needs the continuations' thread, which is kept once it has started.
  parts_->continuations->post([] {});
  auto& writes = parts_->writes;
  const bool recovers = writes.had_shortage();
  const auto prepare = [&] {
    const auto probe = [recovers, stamp = random_seed(*parts_->host)](writer& out) {
      const auto text = std::to_string(stamp) + std::string(recovers ? recovery_bytes : 0, ' ');
      catalog{out.db()}.set_fact("probe", json::value(text));
      return true;
    };
    // A large probe has a commit to itself, so that its failure is nobody else's.
    return std::make_unique<action_request<bool>>(probe, queueing{.alone = recovers});
  };
  return start_write<bool>(*parts_, call_mode::async, prepare).then([&writes, recovers](bool) {
    if (recovers) writes.forget_shortage();
  });
}

}  // namespace millrace
