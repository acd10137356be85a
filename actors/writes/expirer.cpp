#include "actors/writes/expirer.hpp"

#include <fmt/format.h>
#include <spdlog/logger.h>

namespace millrace {
namespace {

constexpr std::size_t least_batch = 32;
constexpr std::size_t most_batch = 2048;

// A hundredth of the period, which opening has checked.
std::chrono::milliseconds pause_for(const retention_rule& rule) {
  const auto span = *query::parse_period(rule.period);
  const double hundredth = ((span.months * 30 + span.days) * 86'400'000 + span.milliseconds) / 100;
  return std::chrono::milliseconds{static_cast<std::int64_t>(std::clamp(hundredth, 100.0, 6e4))};
}

}  // namespace

// It removes a little more than was written since the last batch. So expiry outpaces any writers,
// and yet takes only about half of each commit.
class expirer::batch final : public write_request {
public:
  batch(expirer& source, std::optional<log_position> last) : source_{source}, last_{last} {}

  void run(writer& out) override {
    const auto written = out.position() - last_.value_or(out.position());
    out.atomically([&] { done_ = source_.step(out, std::min(least_batch + written, most_batch)); });
  }

  void succeed(log_position position) noexcept override {
    if (done_.more)
      source_.writes_.post(std::make_unique<batch>(source_, position));
    else
      source_.busy_ = false;
  }

  void fail(std::exception_ptr failure) noexcept override {
    source_.group_.logger().warn("documents could not be expired: {}", message_of(failure));
    source_.busy_ = false;
  }

private:
  expirer& source_;
  std::optional<log_position> last_;
  progress done_;
};

expirer::expirer(actor_group& group, owner& writes, const table_set& model,
                 const std::map<std::string, retention_rule>& rules)
    : group_{group}, writes_{writes}, model_{model} {
  for (const auto& [name, rule] : rules) {
    rules_.push_back(definition_of(name, rule, model));
    pause_ = std::min(pause_, pause_for(rule));
  }
  writes.on_commit([this](const commit_result&) { committed(); });
}

void expirer::start() {
  if (!rules_.empty() && !writes_.read_only() && !started_.exchange(true)) tick();
}

void expirer::tick() {
  next_tick_.start_within(pause_);
  wake();
}

// Timers do not notice a clock that jumps, or a machine that sleeps, so each commit checks the time
// too.
void expirer::committed() {
  if (started_ && abs(group_.host().now() - woken_.load()) >= 2 * pause_) wake();
}

void expirer::wake() {
  woken_ = group_.host().now();
  if (!busy_.exchange(true)) writes_.post(std::make_unique<batch>(*this, std::nullopt));
}

expirer::progress expirer::step(writer& out, std::size_t limit) const {
  progress done;
  for (const auto& rule : rules_) {
    if (const auto stored = catalog{out.db()}.find(kind::retention, rule.name);
        stored && stored->body != rule.body)
      throw error{errc::superseded,
                  fmt::format("another process has given \"{}\" a different retention rule; reopen "
                              "with the one that should hold",
                              rule.name)};
    const auto removed = out.expire(model_.at(rule.name), limit);
    done.removed += removed;
    done.more = done.more || removed == limit;
  }
  return done;
}

expirer::progress expirer::expire_some() {
  progress done;
  if (!rules_.empty()) writes_.transaction([&] { done = step(writes_.held(), most_batch / 4); });
  return done;
}

}  // namespace millrace
