#include "engine/query/aggregate.hpp"

#include <cmath>

#include <fmt/format.h>

#include "engine/json/number.hpp"
#include "engine/json/sort_key.hpp"
#include "engine/json/writer.hpp"
#include "engine/query/operators/operator.hpp"

namespace millrace::query {
namespace {

// The operand that leaves out whatever the aggregate cannot take.
std::string filtered(const node& argument, std::string_view test) {
  return fmt::format(R"({{"$for": {{"v": {}}}, "$where": {}, "$return": "$v"}})",
                     spelling(argument), test);
}

constexpr std::string_view only_numbers = R"({"$is-number": "$v"})";

class counter final : public accumulator {
public:
  explicit counter(const node& /*argument*/) {}
  void add(const item& /*next*/, frame& /*run*/) override { ++count_; }
  item result(frame& /*run*/) const override { return item::integer(count_); }

private:
  std::int64_t count_ = 0;
};

template <bool Mean>
class summer final : public accumulator {
public:
  explicit summer(const node& argument) : argument_{argument} {}

  void add(const item& next, frame& /*run*/) override {
    check_summand(*next, argument_);
    sum_.add(*next);
    ++count_;
  }

  item result(frame& /*run*/) const override {
    if (!Mean) return item::copy_number(sum_.total());
    return count_ == 0 ? item{} : item::copy_number(sum_.mean(count_));
  }

private:
  const node& argument_;
  exact_sum sum_;
  std::int64_t count_ = 0;
};

template <bool Deviation>
class spreader final : public accumulator {
public:
  explicit spreader(const node& argument) : argument_{argument} {}

  void add(const item& next, frame& /*run*/) override {
    check_summand(*next, argument_);
    sum_.add(*next);
    squares_.add_square(*next);
    ++count_;
  }

  item result(frame& /*run*/) const override {
    return spread_of(count_, sum_, squares_, Deviation);
  }

private:
  const node& argument_;
  exact_sum sum_;
  exact_sum squares_;
  std::int64_t count_ = 0;
};

template <bool Greatest>
class extreme final : public accumulator {
public:
  explicit extreme(const node& argument) : argument_{argument} {}

  void add(const item& next, frame& run) override {
    check_extreme(*next, argument_);
    run.tick_over(*next);
    if (best_) check_same_kind(*best_, *next, argument_);
    if (!best_ || beats(*next, *best_)) best_ = run.detach(next);
  }

  item result(frame& /*run*/) const override { return best_; }

private:
  static bool beats(const json::value& a, const json::value& b) {
    if (a.is_double() && std::isnan(a.get_double())) return true;
    const auto order = compare_items(a, b);
    return Greatest ? order > 0 : order < 0;
  }

  const node& argument_;
  item best_;
};

template <class State>
constexpr operator_def aggregate_of(std::string_view name, cardinality count) {
  return {.name = name,
          .takes = bare_operand,
          .count = count,
          .value = aggregate_value,
          .start = [](const node& argument) -> std::unique_ptr<accumulator> {
            return std::make_unique<State>(argument);
          }};
}

constexpr std::array table{
    aggregate_of<counter>("$count", cardinality::one),
    aggregate_of<summer<false>>("$sum", cardinality::one),
    aggregate_of<summer<true>>("$avg", cardinality::optional),
    aggregate_of<extreme<false>>("$min", cardinality::optional),
    aggregate_of<extreme<true>>("$max", cardinality::optional),
};

void add_all(accumulator& state, const node& argument, frame& run) {
  each(argument, run, [&](const item& next) {
    state.add(next, run);
    return true;
  });
}

}  // namespace

constexpr operator_def sample_variance =
    aggregate_of<spreader<false>>("variance", cardinality::optional);
constexpr operator_def sample_deviation =
    aggregate_of<spreader<true>>("stddev", cardinality::optional);

item spread_of(std::int64_t count, const exact_sum& sum, const exact_sum& squares, bool deviation) {
  if (count < 2) return {};
  const double variance = sum.variance(count, squares);
  return item::number(deviation ? std::sqrt(variance) : variance);
}

std::span<const operator_def> aggregate_operators() {
  return table;
}

item aggregate_value(const operands& args) {
  const auto state = args.applied.op->start(args[0]);
  add_all(*state, args[0], args.run);
  return state->result(args.run);
}

running_aggregate::running_aggregate(const operator_def& function, const node& argument)
    : argument_{&argument}, state_{function.start(argument)} {}

void running_aggregate::feed(frame& run) {
  if (failure_) return;
  try {
    if (argument_->count == cardinality::many) return add_all(*state_, *argument_, run);
    if (const auto only = single(*argument_, run)) state_->add(only, run);
  } catch (const error& failure) {
    if (!is_data_error(failure)) throw;
    failure_ = failure;
  }
}

slot_value running_aggregate::outcome(frame& run) const {
  if (failure_) return *failure_;
  return state_->result(run);
}

void check_summand(const json::value& value, const node& argument) {
  if (value.is_number()) return;
  fail(errc::query_type,
       fmt::format("only numbers can be summed or averaged, but one value is {}; to skip such "
                   "values, use {}",
                   excerpt(value), filtered(argument, only_numbers)),
       argument.doc_path);
}

void check_extreme(const json::value& value, const node& argument) {
  if (value.is_number() || value.is_string()) return;
  fail(errc::query_type,
       fmt::format("only numbers or strings have a least and a greatest, but one value is {}; to "
                   "skip such values, use {}",
                   excerpt(value),
                   filtered(argument, value.is_null() ? R"({"$ne": ["$v", null]})" : only_numbers)),
       argument.doc_path);
}

void check_same_kind(const json::value& a, const json::value& b, const node& argument) {
  if (a.is_string() == b.is_string()) return;
  fail(errc::query_type,
       fmt::format("cannot rank {} against {}; to keep the numbers, use {}", excerpt(a), excerpt(b),
                   filtered(argument, only_numbers)),
       argument.doc_path);
}

void append_group_key(std::string& out, const item& key, frame& run) {
  if (key) run.tick_over(*key);
  append_sort_key(out, key.get());
  lease{run.memory()}.add(out.size());  // Many large keys must not pile up unchecked.
}

}  // namespace millrace::query
