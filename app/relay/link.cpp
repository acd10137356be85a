#include "app/relay/link.hpp"

#include <fmt/format.h>

#include "app/commands/stop_latch.hpp"

namespace millrace::relay {
namespace {

using namespace std::chrono_literals;

// A cluster takes up to 10 seconds to choose a new leader.
constexpr auto drain_patience = 20s;

bool is_transient(const error& failure) {
  constexpr std::array transient{errc::transport, errc::database, errc::queue_timeout,
                                 errc::outcome_unknown};
  return std::ranges::count(transient, failure.code()) > 0;
}

}  // namespace

void link::warn(std::string_view matter) const {
  warn_(fmt::format("{}: {}", name_, matter));
}

void link::work(const std::stop_token& stop, bool draining) {
  auto last_worked = clock::now();
  std::string last_warning;
  for (bool done = false; !done && !stop.stop_requested();) try {
      done = step(draining) && draining;
      last_worked = clock::now();
      if (!std::exchange(last_warning, "").empty()) warn("it works again");
    } catch (const error& failure) {
      const auto lasted = clock::now() - last_worked;
      if (!is_transient(failure) || (draining && lasted > drain_patience))
        throw error{failure.code(), name_ + ": " + failure.reason(), failure.details()};
      if (std::exchange(last_warning, failure.what()) != failure.what())
        warn(last_warning + "; it will keep trying");
      recover(failure);
      app::pause(std::clamp<clock::duration>(lasted / 4, 50ms, 2s), stop);
    }
  settle();
}

}  // namespace millrace::relay
