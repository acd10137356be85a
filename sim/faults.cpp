#include "sim/faults.hpp"

#include <array>
#include <charconv>

#include <boost/container_hash/hash.hpp>
#include <fmt/format.h>

#include "engine/json/writer.hpp"

namespace millrace {
namespace {

struct fault_kind {
  std::string_view name;
  /// The most opportunities between two strikes is a power of two in this range, since a scenario
  /// may offer dozens of them or thousands.
  int least_power;
  int most_power;
};

// In the order of `fault`.
constexpr std::array kinds{
    fault_kind{"actor_crash", 4, 10},
    fault_kind{"process_crash", 4, 11},
    fault_kind{"power_cut", 4, 11},
    fault_kind{"disk_full", 4, 10},
    fault_kind{"io_error", 4, 11},
    fault_kind{"clock_jump", 4, 10},
    fault_kind{"service_down", 1, 6},
    fault_kind{"reply_lost", 1, 6},
    fault_kind{"duplicate", 1, 7},
    fault_kind{"reorder", 1, 4},
    fault_kind{"delay", 1, 7},
    fault_kind{"drop_then_redeliver", 1, 7},
    fault_kind{"partial_batch_failure", 1, 7},
};

constexpr std::uint64_t most_strikes_of_a_kind = 4;
constexpr std::uint64_t first_fault_stream = 100;

std::uint64_t stream_of(fault kind) {
  return first_fault_stream + static_cast<std::uint64_t>(kind);
}

// Each function takes one part from the front of a plan's text.
class plan_reader {
public:
  explicit plan_reader(std::string_view text) : whole_{text}, rest_{text} {}

  bool at_end() const { return rest_.empty(); }

  void expect(std::string_view text) {
    if (!rest_.starts_with(text)) refuse();
    rest_.remove_prefix(text.size());
  }

  template <class Number>
  Number number() {
    Number value = 0;
    const auto [end, failure] = std::from_chars(rest_.begin(), rest_.end(), value);
    if (failure != std::errc{}) refuse();
    rest_ = {end, rest_.end()};
    return value;
  }

  planned_fault strike() {
    const auto* kind =
        std::ranges::find(kinds, rest_.substr(0, rest_.find('@')), &fault_kind::name);
    if (kind == kinds.end()) refuse();
    expect(kind->name);
    expect("@");
    return {static_cast<fault>(kind - kinds.begin()), number<std::uint64_t>()};
  }

private:
  [[noreturn]] void refuse() const {
    throw error{errc::bad_option,
                excerpt(json::value(whole_)) +
                    " is not a seed, or a plan to replay such as 7/3000ms/power_cut@12,io_error@3"};
  }

  std::string_view whole_;
  std::string_view rest_;
};

}  // namespace

std::vector<fault> all_faults() {
  std::vector<fault> all(kinds.size());
  for (std::size_t i = 0; i < all.size(); ++i) all[i] = static_cast<fault>(i);
  return all;
}

std::vector<fault> default_faults() {
  auto kept = all_faults();
  std::erase(kept, fault::reorder);
  return kept;
}

std::string_view name_of(fault kind) {
  return kinds.at(static_cast<std::size_t>(kind)).name;
}

std::string run_plan::to_string() const {
  auto text = std::to_string(seed);
  if (!duration || !faults) return text;
  text += fmt::format("/{}ms/", duration->count());
  for (const auto& [kind, chance] : *faults)
    text += fmt::format("{}{}@{}", text.back() == '/' ? "" : ",", name_of(kind), chance);
  return text;
}

run_plan run_plan::parse(std::string_view text) {
  plan_reader reader{text};
  run_plan plan{reader.number<std::uint64_t>()};
  if (reader.at_end()) return plan;
  reader.expect("/");
  plan.duration = std::chrono::milliseconds{reader.number<std::uint32_t>()};
  reader.expect("ms/");
  for (auto& faults = plan.faults.emplace(); !reader.at_end(); faults.push_back(reader.strike()))
    if (!faults.empty()) reader.expect(",");
  return plan;
}

namespace sim {

std::mt19937_64 random_stream(std::uint64_t seed, std::uint64_t purpose, std::uint64_t part) {
  return std::mt19937_64{boost::hash_value(std::array{seed, purpose, part})};
}

std::vector<planned_fault> draw_faults(std::uint64_t seed, const std::vector<fault>& wanted) {
  std::vector<planned_fault> plan;
  for (const auto kind : wanted) {
    auto random = random_stream(seed, stream_of(kind));
    if (random() % 3 == 0) continue;
    const auto& [name, least, most] = kinds.at(static_cast<std::size_t>(kind));
    const auto widest_gap = std::uint64_t{1} << (least + random() % (most - least + 1));
    std::uint64_t chance = 0;
    for (auto left = 1 + random() % most_strikes_of_a_kind; left > 0; --left)
      plan.push_back({kind, chance += 1 + random() % widest_gap});
  }
  return plan;
}

void fault_schedule::arm(const std::vector<planned_fault>& plan) {
  plan_ = {plan.begin(), plan.end()};
  armed_ = true;
}

std::optional<std::mt19937_64> fault_schedule::strikes(fault kind) {
  if (!armed_) return std::nullopt;
  const planned_fault now{kind, ++chances_[kind]};
  if (!plan_.contains(now)) return std::nullopt;
  struck_.push_back(now);
  return random_stream(seed_, stream_of(kind), now.chance);
}

}  // namespace sim
}  // namespace millrace
