#include "engine/query/functions/aggregates.hpp"

#include <array>

#include "engine/overloaded.hpp"
#include "engine/query/values/calendar.hpp"
#include "engine/query/values/json_form.hpp"
#include "engine/query/values/stored_numbers.hpp"

namespace millrace::relational {
namespace {

// One row's arguments.
struct aggregated_row {
  std::span<const column_view> args;
  std::uint32_t row;
  arena& memory;

  value operator[](std::size_t i) const { return args[i][row]; }

  decimal exact(std::size_t i) const {
    const auto given = (*this)[i];
    if (given.is_numeric()) return given.as_decimal();
    const arena::scope passing{memory};
    return to_number(given, "an aggregate", memory).as_decimal();
  }
};

// A `State` has `add(row)`, `merge(other)` and `result(memory)`.
template <class State, bool CountsNulls, class Interface = accumulators>
class states : public Interface {
public:
  explicit states(arena& memory) : memory_{memory} {}

  void resize(std::size_t groups) override {
    if (groups > all_.size()) memory_.charge(2 * (groups - all_.size()) * sizeof(State));
    all_.resize(groups);
  }

  void reset(std::size_t group) override { all_[group] = {}; }

  void add(selection rows, const std::uint32_t* group_of,
           std::span<const column_view> args) override {
    for (const auto row : rows)
      if (CountsNulls || !args[0][row].is_null())
        all_[group_of[row]].add(aggregated_row{args, row, memory_});
  }

  void merge(std::size_t group, const accumulators& from, std::size_t other) override {
    all_[group].merge(static_cast<const states&>(from).all_[other]);
  }

  value result(std::size_t group, arena& memory) const override {
    return all_[group].result(memory);
  }

protected:
  std::vector<State> all_;

private:
  arena& memory_;
};

// A `State` that is only counts and sums has `each_total(visit)` too.
template <class State, bool CountsNulls>
class total_states final : public states<State, CountsNulls, running_totals> {
public:
  using states<State, CountsNulls, running_totals>::states;

  void add_times(std::size_t group, const running_totals& from, std::size_t other,
                 std::int64_t times) override {
    auto share = static_cast<const total_states&>(from).all_[other];
    share.each_total(overloaded{[&](decimal_sum& sum) { sum.multiply(times); },
                                [&](std::int64_t& count) {
                                  if (__builtin_mul_overflow(count, times, &count))
                                    fail_value("an aggregate has too many rows to count");
                                }});
    this->all_[group].merge(share);
  }

  void save(std::size_t group, std::string& out) const override {
    State{this->all_[group]}.each_total(
        overloaded{[&](decimal_sum& sum) { sum.save(out); },
                   [&](std::int64_t& count) { append_integer(out, count); }});
  }

  void load(std::size_t group, std::string_view& rest) override {
    this->all_[group].each_total(
        overloaded{[&](decimal_sum& sum) { sum.load(rest); },
                   [&](std::int64_t& count) { count = take_integer(rest); }});
  }
};

struct counting {
  std::int64_t count = 0;

  void add(const aggregated_row& /*next*/) { ++count; }
  void merge(const counting& other) { count += other.count; }
  value result(arena& /*memory*/) const { return value::integer(count); }
  void each_total(const auto& visit) { visit(count); }
};

enum class sum_form { sum, total, mean };

template <sum_form Form>
struct summing {
  decimal_sum sum;
  std::int64_t count = 0;
  std::int64_t decimals = 0;
  std::int64_t intervals = 0;
  interval length;

  void add(const aggregated_row& next) {
    const auto given = next[0];
    ++count;
    if (given.type() == kind::interval) {
      length = length + given.as_interval();
      ++intervals;
      return;
    }
    const auto number = given.is_numeric() ? given : to_number(given, "an aggregate", next.memory);
    decimals += number.type() > kind::integer ? 1 : 0;
    sum.add(number.as_decimal());
  }

  void merge(const summing& other) {
    sum.add(other.sum);
    count += other.count;
    decimals += other.decimals;
    intervals += other.intervals;
    length = length + other.length;
  }

  void each_total(const auto& visit) {
    visit(sum);
    for (auto* part : {&count, &decimals, &intervals, &length.months, &length.days, &length.micros})
      visit(*part);
  }

  value result(arena& memory) const {
    if (count == 0 && Form != sum_form::total) return {};
    const auto divisor = Form == sum_form::mean ? count : 1;
    if (intervals > 0) {
      if (sum.total().sign() != 0) fail_value("an aggregate cannot add numbers to intervals");
      return value::of_interval(length * (decimal{1} / decimal{divisor}));
    }
    const auto exact = sum.quotient(divisor);
    const bool is_whole = Form == sum_form::sum && decimals == 0 && exact.to_int64();
    return is_whole ? value::integer(*exact.to_int64()) : value::number(exact, memory);
  }
};

// The least value for a `Sign` of -1, the greatest for 1, and the first for 0.
template <int Sign>
struct extreme {
  value best{};
  std::string bytes;  // Its own copy, so that values which it has passed over take no memory.

  value current() const { return best.borrows() ? best.pointing_to(bytes) : best; }

  void offer(value next) {
    if (next.is_null()) return;
    if (!best.is_null() &&
        (Sign == 0 || (Sign > 0 ? compare(next, current()) <= 0 : compare(next, current()) >= 0)))
      return;
    best = next;
    if (next.borrows()) bytes = next.bytes();
  }

  void add(const aggregated_row& next) {
    const auto before = bytes.capacity();
    offer(next[0]);
    if (bytes.capacity() > before) next.memory.charge(bytes.capacity() - before);
  }

  void merge(const extreme& other) { offer(other.current()); }
  value result(arena& memory) const { return current().kept_in(memory); }
};

template <bool All>
struct quantifying {
  std::int64_t count = 0;
  std::int64_t trues = 0;

  void add(const aggregated_row& next) { merge({1, is_true(next[0]) ? 1 : 0}); }
  void merge(const quantifying& other) {
    count += other.count;
    trues += other.trues;
  }
  value result(arena& /*memory*/) const {
    return count > 0 ? value::boolean(All ? trues == count : trues > 0) : value{};
  }
  void each_total(const auto& visit) {
    visit(count);
    visit(trues);
  }
};

enum class moment { variance, deviation, covariance, correlation, slope, intercept };

// Sums of x, y and their products. With one argument, x and y are the same.
template <moment Form, bool OfSample>
struct moments {
  std::int64_t count = 0;
  std::array<decimal_sum, 5> sums;

  void add(const aggregated_row& next) {
    if (next[next.args.size() - 1].is_null()) return;
    const auto y = next.exact(0);
    const auto x = next.exact(next.args.size() - 1);
    ++count;
    for (std::size_t i = 0; const auto& term : {x, y, x * y, x * x, y * y}) sums.at(i++).add(term);
  }

  void merge(const moments& other) {
    count += other.count;
    for (std::size_t i = 0; i < sums.size(); ++i) sums.at(i).add(other.sums.at(i));
  }

  void each_total(const auto& visit) {
    visit(count);
    for (auto& sum : sums) visit(sum);
  }

  value result(arena& memory) const {
    if (count <= (OfSample ? 1 : 0)) return {};
    const decimal n{count};
    const auto x = sums[0].total();
    const auto y = sums[1].total();
    const auto xy = n * sums[2].total() - x * y;
    const auto xx = std::max(n * sums[3].total() - x * x, decimal{});
    const auto yy = std::max(n * sums[4].total() - y * y, decimal{});
    const auto pairs = n * decimal{OfSample ? count - 1 : count};
    const auto ratio = [&](const decimal& a, const decimal& b) {
      return b.sign() == 0 ? value{} : value::number(a / b, memory);
    };
    switch (Form) {
      case moment::variance: return ratio(xx, pairs);
      case moment::deviation: return value::number(square_root(xx / pairs), memory);
      case moment::covariance: return ratio(xy, pairs);
      case moment::correlation: return ratio(xy, square_root(xx * yy));
      case moment::slope: return ratio(xy, xx);
      default: return ratio(y * xx - x * xy, n * xx);
    }
  }
};

// Keeps its rows' arguments, one row after another, for `Finish`.
template <value (*Finish)(std::span<const value>, std::size_t width, arena&)>
struct listing {
  std::vector<value> values;
  std::size_t width = 0;

  void add(const aggregated_row& next) {
    width = next.args.size();
    next.memory.charge(2 * width * sizeof(value));
    for (std::size_t i = 0; i < width; ++i) values.push_back(next[i].kept_in(next.memory));
  }

  void merge(const listing& other) {
    width = std::max(width, other.width);
    values.insert(values.end(), other.values.begin(), other.values.end());
  }

  value result(arena& memory) const {
    return values.empty() ? value{} : Finish(values, width, memory);
  }
};

value finish_array(std::span<const value> values, std::size_t /*width*/, arena& memory) {
  json_builder built;
  for (const auto next : values) built.add(next);
  return built.finish(kind::array, memory);
}

value finish_object(std::span<const value> pairs, std::size_t /*width*/, arena& memory) {
  const auto& build = builtin("json_build_object");
  std::any memo;
  return build.apply({build, pairs, memory, {}, memo});
}

value finish_text(std::span<const value> values, std::size_t width, arena& memory) {
  std::string joined;
  for (std::size_t i = 0; i < values.size(); i += width) {
    if (i > 0) joined += width > 1 ? to_text(values[i + 1], memory).bytes() : ",";
    require_size((joined += to_text(values[i], memory).bytes()).size());
  }
  return value::text(memory.copy(joined));
}

value finish_mode(std::span<const value> sorted, std::size_t /*width*/, arena& /*memory*/) {
  std::span<const value> longest;
  for (std::size_t first = 0, end = 0; first < sorted.size(); first = end) {
    while (end < sorted.size() && equal(sorted[end], sorted[first])) ++end;
    if (end - first > longest.size()) longest = sorted.subspan(first, end - first);
  }
  return longest.front();
}

value between_values(value low, value high, const decimal& share, arena& memory) {
  if (low.is_time())
    return shifted(low, interval{0, 0, to_time(high, "a percentile").bits() - low.bits()} * share);
  if (low.type() == kind::interval) {
    const auto apart = to_interval(high, "a percentile").as_interval() + -low.as_interval();
    return value::of_interval(low.as_interval() + apart * share);
  }
  const auto from = to_number(low, "a percentile", memory).as_decimal();
  return value::number(from + (to_number(high, "a percentile", memory).as_decimal() - from) * share,
                       memory);
}

template <bool Interpolates>
value percentile_at(std::span<const value> sorted, std::size_t width, value wanted, arena& memory) {
  if (wanted.is_null()) return {};
  if (wanted.type() == kind::array) {
    json_builder all;
    each_element(wanted, memory, [&](value next) {
      all.add(percentile_at<Interpolates>(sorted, width, next, memory));
    });
    return all.finish(kind::array, memory);
  }
  const auto fraction = to_number(wanted, "a percentile", memory).as_decimal();
  if (fraction.sign() < 0 || fraction > decimal{1})
    refuse_value("a percentile", "a fraction from 0 to 1", wanted);
  const auto count = static_cast<std::int64_t>(sorted.size() / width);
  const auto at = [&](const decimal& place, rounding how) {
    const auto row = std::max<std::int64_t>(0, *rounded(place, 0, how).to_int64());
    return sorted[static_cast<std::size_t>(row) * width];
  };
  if (!Interpolates) return at(fraction * decimal{count} - decimal{1}, rounding::up);
  const auto place = fraction * decimal{count - 1};
  return between_values(at(place, rounding::down), at(place, rounding::up),
                        place - rounded(place, 0, rounding::down), memory);
}

// With no fraction it is the median.
template <bool Interpolates>
value finish_percentile(std::span<const value> sorted, std::size_t width, arena& memory) {
  return percentile_at<Interpolates>(sorted, width,
                                     width > 1 ? sorted[1] : value::small_decimal(5, 1), memory);
}

template <class State>
concept adds_up = requires(State state) { state.each_total([](auto&) {}); };

template <class State, std::uint8_t Flags = 0>
constexpr aggregate_function aggregate(std::string_view name, arity takes, type_rule result) {
  constexpr bool with_nulls = (Flags & counts_nulls) != 0;
  const auto start = [](arena& memory) -> std::unique_ptr<accumulators> {
    if constexpr (adds_up<State>)
      return std::make_unique<total_states<State, with_nulls>>(memory);
    else
      return std::make_unique<states<State, with_nulls>>(memory);
  };
  return {name, takes, result, start, adds_up<State> ? Flags | retracts : Flags};
}

type sum_type(type_list arguments) {
  const auto given = arguments[0];
  return given == type::number || given == type::interval ? given
         : is_numeric(given)                              ? type::integer
                                                          : type::any;
}

type mean_type(type_list arguments) {
  return arguments[0] == type::interval || is_time(arguments[0]) ? arguments[0] : type::number;
}

constexpr auto statistic = always<type::number>;
constexpr std::uint8_t lists_all = counts_nulls | lists_rows;

constexpr auto aggregate_table = std::to_array<aggregate_function>({
    aggregate<counting, counts_nulls>("count(*)", {0}, always<type::integer>),
    aggregate<counting>("count", {1}, always<type::integer>),
    aggregate<summing<sum_form::sum>>("sum", {1}, sum_type),
    aggregate<summing<sum_form::total>>("total", {1}, statistic),
    aggregate<summing<sum_form::mean>>("avg", {1}, mean_type),
    aggregate<extreme<-1>>("min", {1}, like_first),
    aggregate<extreme<1>>("max", {1}, like_first),
    aggregate<extreme<0>, lists_rows>("any_value", {1}, like_first),
    aggregate<quantifying<true>>("bool_and", {1}, always<type::boolean>),
    aggregate<quantifying<true>>("every", {1}, always<type::boolean>),
    aggregate<quantifying<false>>("bool_or", {1}, always<type::boolean>),
    aggregate<moments<moment::variance, true>>("variance", {1}, statistic),
    aggregate<moments<moment::variance, true>>("var_samp", {1}, statistic),
    aggregate<moments<moment::variance, false>>("var_pop", {1}, statistic),
    aggregate<moments<moment::deviation, true>>("stddev", {1}, statistic),
    aggregate<moments<moment::deviation, true>>("stddev_samp", {1}, statistic),
    aggregate<moments<moment::deviation, false>>("stddev_pop", {1}, statistic),
    aggregate<moments<moment::covariance, true>>("covar_samp", {2}, statistic),
    aggregate<moments<moment::covariance, false>>("covar_pop", {2}, statistic),
    aggregate<moments<moment::correlation, false>>("corr", {2}, statistic),
    aggregate<moments<moment::slope, false>>("regr_slope", {2}, statistic),
    aggregate<moments<moment::intercept, false>>("regr_intercept", {2}, statistic),
    aggregate<listing<finish_text>, lists_rows>("string_agg", {2}, always<type::text>),
    aggregate<listing<finish_text>, lists_rows>("group_concat", {1, 2}, always<type::text>),
    aggregate<listing<finish_array>, lists_all>("array_agg", {1}, always<type::array>),
    aggregate<listing<finish_array>, lists_all>("json_agg", {1}, always<type::json>),
    aggregate<listing<finish_object>, lists_all>("json_object_agg", {2}, always<type::json>),
    aggregate<listing<finish_mode>, ordered_set>("mode", {1}, like_first),
    aggregate<listing<finish_percentile<true>>, ordered_set>("median", {1}, mean_type),
    aggregate<listing<finish_percentile<true>>, ordered_set>("percentile_cont", {2}, mean_type),
    aggregate<listing<finish_percentile<false>>, ordered_set>("percentile_disc", {2}, like_first),
});

}  // namespace

std::unique_ptr<running_totals> start_totals(const aggregate_function& callee, arena& memory) {
  return std::unique_ptr<running_totals>{
      &dynamic_cast<running_totals&>(*callee.start(memory).release())};
}

const aggregate_function* find_aggregate(std::string_view name) {
  const auto* found = std::ranges::find(aggregate_table, name, &aggregate_function::name);
  return found == aggregate_table.end() ? nullptr : found;
}

std::vector<std::string> aggregate_names() {
  std::vector<std::string> names;
  for (const auto& one : std::span{aggregate_table}.subspan(1)) names.emplace_back(one.name);
  return names;
}

}  // namespace millrace::relational
