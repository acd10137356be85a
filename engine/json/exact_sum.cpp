#include "engine/json/exact_sum.hpp"

#include <cmath>
#include <utility>

#include <boost/endian/conversion.hpp>
#include <boost/multiprecision/cpp_int.hpp>

#include "engine/invariant.hpp"
#include "engine/json/number.hpp"

namespace millrace {
namespace {

namespace mp = boost::multiprecision;
using big = mp::number<mp::cpp_int_backend<>, mp::et_off>;

constexpr int precision = std::numeric_limits<double>::digits;
constexpr int least_exponent = std::numeric_limits<double>::min_exponent - precision;

// The stored form is a flag byte, the three counts if flagged, a 16-bit exponent and the magnitude
// of a mantissa with no trailing zero, all big-endian. In format 1 the exponent is of 2, not of 10.
constexpr unsigned negative_flag = 1;
constexpr unsigned counts_flag = 2;
constexpr unsigned decimal_flag = 4;

template <class Integer>
void put(std::string& out, Integer value) {
  boost::endian::native_to_big_inplace(value);
  out.append(reinterpret_cast<const char*>(&value), sizeof value);
}

template <class Integer>
bool take(std::string_view& bytes, Integer& value) {
  if (bytes.size() < sizeof value) return false;
  bytes.copy(reinterpret_cast<char*>(&value), sizeof value);
  boost::endian::big_to_native_inplace(value);
  bytes.remove_prefix(sizeof value);
  return true;
}

int bit_width(const big& positive) {
  return static_cast<int>(mp::msb(positive)) + 1;
}

big power_of(unsigned base, int exponent) {
  return mp::pow(big{base}, static_cast<unsigned>(std::max(exponent, 0)));
}

// The double nearest to numerator / denominator * 10^tens, ties to even. Both are positive.
double nearest_double(big numerator, big denominator, int tens) {
  numerator *= power_of(10, tens);
  denominator *= power_of(10, -tens);
  const int scale = precision + 2 + bit_width(denominator);
  big quotient;
  big remainder;
  mp::divide_qr(numerator << scale, denominator, quotient, remainder);
  const int exponent = -scale;
  const int dropped = std::max(bit_width(quotient) - precision, least_exponent - exponent);
  auto kept = static_cast<std::uint64_t>(quotient >> dropped);
  const bool half = mp::bit_test(quotient, dropped - 1);
  const bool beyond_half = remainder != 0 || static_cast<int>(mp::lsb(quotient)) < dropped - 1;
  if (half && (beyond_half || kept % 2 == 1)) ++kept;
  return std::ldexp(static_cast<double>(kept), exponent + dropped);
}

std::optional<json::value> whole_quotient(const big& numerator, const big& denominator) {
  if (numerator % denominator != 0) return std::nullopt;
  const big quotient = numerator / denominator;
  if (quotient < INT64_MIN || quotient > UINT64_MAX) return std::nullopt;
  if (quotient <= INT64_MAX) return json::value(static_cast<std::int64_t>(quotient));
  return json::value(static_cast<std::uint64_t>(quotient));
}

}  // namespace

/// The number mantissa * 10^exponent.
struct exact_sum::scaled {
  big mantissa;
  int exponent = 0;

  void add(big term, int term_exponent) {
    if (term_exponent < exponent) {
      mantissa *= power_of(10, exponent - term_exponent);
      exponent = term_exponent;
    }
    if (term_exponent > exponent) term *= power_of(10, term_exponent - exponent);
    mantissa += term;
  }
};

exact_sum::exact_sum() noexcept = default;
exact_sum::exact_sum(exact_sum&& other) noexcept = default;
exact_sum::~exact_sum() = default;

exact_sum::exact_sum(const exact_sum& other) {
  merge(other);
}

exact_sum& exact_sum::operator=(exact_sum other) noexcept {
  whole_ = other.whole_;
  rest_ = std::move(other.rest_);
  non_finite_ = other.non_finite_;
  return *this;
}

void exact_sum::add(const json::value& number, std::int64_t weight) {
  const boost::int128_type times = weight;
  if (number.is_int64()) return add_whole(times * number.get_int64());
  if (number.is_uint64()) return add_whole(times * number.get_uint64());
  const double real = number.as_double();
  if (std::isfinite(real)) {
    const auto [digits, exponent] = shortest_decimal(real);
    rest().add(big{times * digits}, exponent);
  } else {
    non_finite_[std::isnan(real) ? 0 : real > 0 ? 1 : 2] += weight;
  }
}

void exact_sum::add_square(const json::value& number, std::int64_t weight) {
  if (number.is_int64() && number.get_int64() > INT32_MIN && number.get_int64() <= INT32_MAX)
    return add(number.get_int64() * number.get_int64(), weight);
  exact_sum term;
  term.add(number);  // A NaN or an infinity has no finite part, and the plain sum counts it.
  const auto [mantissa, exponent] = term.finite_part();
  rest().add(mantissa * mantissa * weight, 2 * exponent);
}

double exact_sum::variance(std::uint64_t count, const exact_sum& squares) const {
  INVARIANT(count > 1);
  if (non_finite_ != decltype(non_finite_){}) return std::nan("");
  const auto sum = finite_part();
  auto spread = squares.finite_part();
  spread.mantissa *= count;
  spread.add(-sum.mantissa * sum.mantissa, 2 * sum.exponent);
  if (spread.mantissa <= 0) return 0;
  return nearest_double(spread.mantissa, big{count} * (count - 1), spread.exponent);
}

void exact_sum::merge(const exact_sum& other) {
  if (other.rest_) rest().add(other.rest_->mantissa, other.rest_->exponent);
  add_whole(other.whole_);
  for (std::size_t i = 0; i < non_finite_.size(); ++i) non_finite_[i] += other.non_finite_[i];
}

json::value exact_sum::mean(std::uint64_t count) const {
  INVARIANT(count > 0);
  const auto [nans, highs, lows] = non_finite_;
  if (nans != 0 || (highs != 0 && lows != 0)) return std::nan("");
  if (highs != 0 || lows != 0) return highs != 0 ? HUGE_VAL : -HUGE_VAL;

  constexpr auto safe = std::int64_t{1} << precision;
  if (!rest_ && whole_ > -safe && whole_ < safe && std::cmp_less(count, safe))
    return canonical_number(static_cast<double>(whole_) / static_cast<double>(count));

  const auto [mantissa, exponent] = finite_part();
  if (exponent >= 0)
    if (auto whole = whole_quotient(mantissa * power_of(10, exponent), count))
      return *std::move(whole);
  return canonical_number(mantissa.sign() * nearest_double(mp::abs(mantissa), count, exponent));
}

std::string exact_sum::to_bytes() const {
  const auto [mantissa, exponent] = finite_part();
  const bool counted = non_finite_ != decltype(non_finite_){};
  if (mantissa == 0 && !counted) return {};
  std::string bytes;
  put<std::uint8_t>(
      bytes, (mantissa < 0 ? negative_flag : 0) | (counted ? counts_flag : 0) | decimal_flag);
  if (counted)
    for (const auto count : non_finite_) put(bytes, count);
  put(bytes, static_cast<std::int16_t>(exponent));
  mp::export_bits(mantissa, std::back_inserter(bytes), 8);
  return bytes;
}

std::optional<exact_sum> exact_sum::from_bytes(std::string_view bytes) {
  exact_sum sum;
  std::uint8_t flags = 0;
  if (!take(bytes, flags)) return sum;
  if (flags > (negative_flag | counts_flag | decimal_flag)) return std::nullopt;
  if ((flags & counts_flag) != 0)
    for (auto& count : sum.non_finite_)
      if (!take(bytes, count)) return std::nullopt;
  std::int16_t exponent = 0;
  if (!take(bytes, exponent) || exponent < 2 * least_exponent || bytes.empty()) return std::nullopt;

  big mantissa;
  const auto* digits = reinterpret_cast<const unsigned char*>(bytes.data());
  mp::import_bits(mantissa, digits, digits + bytes.size(), 8);
  if ((flags & negative_flag) != 0) mantissa = -mantissa;
  // 2^-n is 5^n * 10^-n.
  if ((flags & decimal_flag) == 0)
    mantissa *= exponent < 0 ? power_of(5, -exponent) : power_of(2, exponent);
  const int tens = (flags & decimal_flag) != 0 || exponent < 0 ? exponent : 0;
  if (tens >= 0 && 4 * static_cast<std::size_t>(tens) + mp::msb(mp::abs(mantissa) + 1) < 120)
    sum.whole_ = static_cast<boost::int128_type>(mantissa * power_of(10, tens));
  else
    sum.rest().add(std::move(mantissa), tens);
  return sum;
}

void exact_sum::add_whole(boost::int128_type term) {
  boost::int128_type sum = 0;
  if (__builtin_add_overflow(whole_, term, &sum))
    rest().add(big{term}, 0);
  else
    whole_ = sum;
}

exact_sum::scaled& exact_sum::rest() {
  if (!rest_) rest_ = std::make_unique<scaled>();
  return *rest_;
}

// In lowest terms: the mantissa has no trailing zero, or both members are zero.
exact_sum::scaled exact_sum::finite_part() const {
  auto sum = rest_ ? *rest_ : scaled{};
  sum.add(big{whole_}, 0);
  if (sum.mantissa == 0) return {};
  for (; sum.mantissa % 10 == 0; ++sum.exponent) sum.mantissa /= 10;
  return sum;
}

}  // namespace millrace
