#pragma once

#include <memory>
#include <optional>

#include "engine/json/exact_sum.hpp"
#include "engine/query/frame.hpp"

namespace millrace::query {

/// The state of one aggregate over one sequence.
class accumulator {
public:
  virtual ~accumulator() = default;
  virtual void add(const item& next, frame& run) = 0;
  virtual item result(frame& run) const = 0;
};

/// An aggregate that is fed a share at a time, and keeps a data error until it is read.
class running_aggregate {
public:
  running_aggregate(const operator_def& function, const node& argument);

  /// Adds the items that the argument has in the frame as it stands.
  void feed(frame& run);

  /// What the aggregate's slot should hold.
  slot_value outcome(frame& run) const;

private:
  const node* argument_;
  std::unique_ptr<accumulator> state_;
  std::optional<error> failure_;
};

// Of a sample. Each is empty for fewer than two numbers.
extern const operator_def sample_variance;
extern const operator_def sample_deviation;

/// The result of one of those, for `count` numbers with this sum and this sum of squares.
item spread_of(std::int64_t count, const exact_sum& sum, const exact_sum& squares, bool deviation);

/// The one of those that equals `op`, if that is the statistics pack's `$variance` or `$stddev`.
const operator_def* running_form(const operator_def& op);

/// Throws JQ2001 unless `value`, an item of `argument`, is a number, as `$sum` and `$avg` require.
void check_summand(const json::value& value, const node& argument);

/// Throws JQ2001 unless `value` is a number or a string, as `$min` and `$max` require.
void check_extreme(const json::value& value, const node& argument);

/// Throws JQ2001 if one of two checked items of `$min` or `$max` is a string and the other is not.
void check_same_kind(const json::value& a, const json::value& b, const node& argument);

/// `append_sort_key` within a run's limits.
void append_group_key(std::string& out, const item& key, frame& run);

}  // namespace millrace::query
