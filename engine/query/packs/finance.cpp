#include <numeric>
#include <stdexcept>

#include "engine/query/packs/pack.hpp"

// Money received is positive and money paid is negative. Rates are per period.
namespace millrace {
namespace {

using query::real_of;
using query::series;

constexpr double undefined = std::numeric_limits<double>::quiet_NaN();

// What one unit, paid at the end of each period, has grown to.
double annuity(double rate, double periods) {
  return rate == 0 ? periods : (std::pow(1 + rate, periods) - 1) / rate;
}

double future_value(double rate, double periods, double payment) {
  return -payment * annuity(rate, periods);
}

double present_value(double rate, double periods, double payment) {
  return future_value(rate, periods, payment) / std::pow(1 + rate, periods);
}

double payment_for(double rate, double periods, double principal) {
  return periods == 0 ? undefined
                      : -principal * std::pow(1 + rate, periods) / annuity(rate, periods);
}

double growth_rate(double first, double last, double years) {
  return first <= 0 || years <= 0 ? undefined : std::pow(last / first, 1 / years) - 1;
}

double discounted(const series& flows, double rate) {
  double value = 0;
  for (auto t = flows.size(); t-- > 0;) value = flows[t] + value / (1 + rate);
  return value;
}

double npv(const operator_call& call) {
  return discounted({call, 1}, real_of(call[0]));
}

double bisect(const series& flows, double from, double to) {
  const bool starts_negative = discounted(flows, from) < 0;
  for (int halvings = 0; halvings < 64; ++halvings) {
    const double middle = std::midpoint(from, to);
    const double value = discounted(flows, middle);
    if (value == 0) return middle;
    ((value < 0) == starts_negative ? from : to) = middle;
  }
  return to;
}

// Searches outward from 10%, in both directions, for a change of sign.
double irr(const operator_call& call) {
  const series flows{call, 0};
  const auto rate_at = [](double step) { return 1.1 * std::exp(step * std::abs(step) / 200) - 1; };
  for (int step = 0; step < 60; ++step)
    for (const int direction : {1, -1}) {
      const double near = rate_at(direction * step);
      const double far = rate_at(direction * (step + 1));
      const double here = discounted(flows, near);
      const double there = discounted(flows, far);
      if (here == 0 && there != 0) return near;
      if ((here < 0 && there > 0) || (here > 0 && there < 0)) return bisect(flows, near, far);
    }
  return undefined;
}

double mirr(const operator_call& call) {
  const series flows{call, 0};
  double paid = 0;
  double earned = 0;
  for (std::size_t t = 0; t < flows.size(); ++t) {
    paid -= std::min(flows[t], 0.0) / std::pow(1 + real_of(call[1]), t);
    earned = earned * (1 + real_of(call[2])) + std::max(flows[t], 0.0);
  }
  return earned == 0 ? undefined : growth_rate(paid, earned, static_cast<double>(flows.size()) - 1);
}

double volatility(const operator_call& call) {
  const series returns{call, 0};
  return returns.size() < 2 ? 0 : std::sqrt(returns.sample_variance());
}

double sharpe(const operator_call& call) {
  const double risk = volatility(call);
  return risk == 0 ? undefined : real_of(series{call, 0}.mean()) / risk;
}

double max_drawdown(const operator_call& call) {
  const series equity{call, 0};
  double peak = 0;
  double worst = 0;
  for (std::size_t i = 0; i < equity.size(); ++i) {
    peak = std::max(peak, equity[i]);
    if (peak > 0) worst = std::max(worst, (peak - equity[i]) / peak);
  }
  return worst;
}

// An indicator fills in its places from where it is defined, and leaves the others null.
void sma(const series& prices, std::size_t period, json::array& out) {
  exact_sum window;
  for (std::size_t i = 0; i < prices.size(); ++i) {
    window.add(prices.exact(i));
    if (i >= period) window.add(prices.exact(i - period), -1);
    if (i + 1 >= period) out[i] = window.mean(period);
  }
}

void wma(const series& prices, std::size_t period, json::array& out) {
  exact_sum weighted;
  exact_sum minus_window;
  for (std::size_t i = 0; i < prices.size(); ++i) {
    weighted.merge(minus_window);  // Every older price loses one unit of weight.
    weighted.add(prices.exact(i), static_cast<std::int64_t>(period));
    minus_window.add(prices.exact(i), -1);
    if (i >= period) minus_window.add(prices.exact(i - period));
    if (i + 1 >= period) out[i] = weighted.mean(period * (period + 1) / 2);
  }
}

void ema(const series& prices, std::size_t period, json::array& out) {
  const auto length = static_cast<double>(period);
  double average = 0;
  for (std::size_t i = 0; i < prices.size(); ++i) {
    average += i < period ? prices[i] : (prices[i] - average) * 2 / (length + 1);
    if (i + 1 == period) average /= length;
    if (i + 1 >= period) out[i] = canonical_number(average);
  }
}

void rsi(const series& prices, std::size_t period, json::array& out) {
  const auto length = static_cast<double>(period);
  double gain = 0;
  double loss = 0;
  for (std::size_t i = 1; i < prices.size(); ++i) {
    const double change = prices[i] - prices[i - 1];
    const double kept = i > period ? (length - 1) / length : 1;
    gain = gain * kept + std::max(change, 0.0) / length;
    loss = loss * kept + std::max(-change, 0.0) / length;
    if (i >= period) out[i] = canonical_number(loss == 0 ? 100 : 100 * gain / (gain + loss));
  }
}

void roc(const series& prices, std::size_t period, json::array& out) {
  for (auto i = period; i < prices.size(); ++i)
    if (const double base = prices[i - period]; base != 0)
      out[i] = canonical_number(100 * (prices[i] - base) / base);
}

query_operator measure(std::vector<operand_kind> operands,
                       double (*compute)(const operator_call&)) {
  return {std::move(operands),
          [compute](const operator_call& call) { return canonical_number(compute(call)); }};
}

query_operator indicator(void (*compute)(const series&, std::size_t, json::array&)) {
  const auto run = [compute](const operator_call& call) {
    const series prices{call, 0};
    const auto period = to_int64(call[1]);
    if (!period || *period < 1)
      throw std::invalid_argument{"the period must be a positive whole number"};
    json::array out(prices.size());
    compute(prices, static_cast<std::size_t>(*period), out);
    return json::value(std::move(out));
  };
  return {.operands = {operand_kind::numbers, operand_kind::number},
          .run = run,
          .returns_sequence = true};
}

}  // namespace

operator_registry finance_pack() {
  using enum operand_kind;
  operator_registry pack;
  pack.add_operator("$fv", query::formula(future_value, false))
      .add_operator("$pv", query::formula(present_value, false))
      .add_operator("$pmt", query::formula(payment_for, false))
      .add_operator("$cagr", query::formula(growth_rate, false))
      .add_operator("$npv", measure({number, numbers}, npv))
      .add_operator("$irr", measure({numbers}, irr))
      .add_operator("$mirr", measure({numbers, number, number}, mirr))
      .add_operator("$volatility", measure({numbers}, volatility))
      .add_operator("$sharpe", measure({numbers}, sharpe))
      .add_operator("$maxDrawdown", measure({numbers}, max_drawdown))
      .add_operator("$sma", indicator(sma))
      .add_operator("$wma", indicator(wma))
      .add_operator("$ema", indicator(ema))
      .add_operator("$rsi", indicator(rsi))
      .add_operator("$roc", indicator(roc));
  return pack;
}

}  // namespace millrace
