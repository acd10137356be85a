#include "engine/query/aggregate.hpp"
#include "engine/query/operators/operator.hpp"
#include "engine/query/packs/pack.hpp"

namespace millrace {
namespace {

using query::real_of;
using query::series;
using answer = std::optional<json::value>;

answer mean(const operator_call& call) {
  const series values{call, 0};
  return values.size() == 0 ? answer{} : values.mean();
}

template <bool Root>
answer spread(const operator_call& call) {
  const series values{call, 0};
  if (values.size() < 2) return std::nullopt;
  const double variance = values.sample_variance();
  return canonical_number(Root ? std::sqrt(variance) : variance);
}

// Interpolates between the two values on either side of the rank.
answer quantile(const operator_call& call, double fraction) {
  const series values{call, 0};
  if (values.size() == 0) return std::nullopt;
  std::vector<const json::value*> ranked;
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (std::isnan(values[i] + fraction)) return std::nan("");
    ranked.push_back(&values.exact(i));
  }
  const auto less = [&](const json::value* a, const json::value* b) {
    call.checkpoint();
    return compare_numbers(*a, *b) < 0;
  };
  const double rank = std::clamp(fraction, 0.0, 1.0) * static_cast<double>(ranked.size() - 1);
  const auto below = ranked.begin() + static_cast<std::ptrdiff_t>(rank);
  std::nth_element(ranked.begin(), below, ranked.end(), less);
  const double share = rank - std::floor(rank);
  if (share == 0) return **below;
  const double above = real_of(**std::min_element(below + 1, ranked.end(), less));
  return canonical_number(std::lerp(real_of(**below), above, share));
}

answer median(const operator_call& call) {
  return quantile(call, 0.5);
}

answer percentile(const operator_call& call) {
  return quantile(call, real_of(call[1]) / 100);
}

}  // namespace

json::value query::series::mean() const {
  exact_sum sum;
  for (std::size_t i = 0; i < size(); ++i) sum.add(exact(i));
  return sum.mean(size());
}

double query::series::sample_variance() const {
  exact_sum sum;
  exact_sum squares;
  for (std::size_t i = 0; i < size(); ++i) {
    sum.add(exact(i));
    squares.add_square(exact(i));
  }
  return sum.variance(size(), squares);
}

const query::operator_def* query::running_form(const operator_def& op) {
  const auto* run = op.registered != nullptr
                        ? op.registered->run.target<answer (*)(const operator_call&)>()
                        : nullptr;
  if (run == nullptr) return nullptr;
  if (*run == spread<false>) return &sample_variance;
  return *run == spread<true> ? &sample_deviation : nullptr;
}

operator_registry statistics_pack() {
  using enum operand_kind;
  operator_registry pack;
  pack.add_operator("$mean", {{numbers}, mean})
      .add_operator("$median", {{numbers}, median})
      .add_operator("$variance", {{numbers}, spread<false>})
      .add_operator("$stddev", {{numbers}, spread<true>})
      .add_operator("$percentile", {{numbers, number}, percentile});
  return pack;
}

}  // namespace millrace
