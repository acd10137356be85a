// A write whose only purpose is to find out whether writes succeed.
#include "api/writes.hpp"
#include "millrace/store.hpp"

namespace millrace {
namespace {

// A full disk may still take a few pages, so only a larger write shows that a shortage is over.
constexpr std::size_t recovery_bytes = 1 << 20;

}  // namespace

future<void> store::probe_async() const {
  // Writes are answered on the thread for continuations, which stays once it has started.
  runtime_->dispatcher()->post([] {});
  auto& writes = runtime_->writes();
  const bool recovers = writes.had_shortage();
  const auto prepare = [&] {
    std::vector<row_write> probe(1);
    probe.front().instead = [&writes, recovers, stamp = random_seed(runtime_->host())] {
      const auto text = std::to_string(stamp) + std::string(recovers ? recovery_bytes : 0, ' ');
      catalog{writes.held().db()}.set_fact("probe", json::value(text));
      return json::value();
    };
    return probe;
  };
  // It has a commit to itself then, so that its failure is nobody else's.
  return start_write<bool>(*runtime_, call_mode::async, prepare,
                           [](auto&, log_position) { return true; }, {.alone = recovers})
      .then([&writes, recovers](bool) {
        if (recovers) writes.forget_shortage();
      });
}

}  // namespace millrace
