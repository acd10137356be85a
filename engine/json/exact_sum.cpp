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
// of an odd mantissa, all big-endian.
constexpr unsigned negative_flag = 1;
constexpr unsigned counts_flag = 2;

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

// The double nearest to numerator / denominator * 2^exponent, ties to even. Both are positive.
double nearest_double(const big& numerator, const big& denominator, int exponent) {
  const int scale = precision + 2 + bit_width(denominator);
  big quotient;
  big remainder;
  mp::divide_qr(numerator << scale, denominator, quotient, remainder);
  exponent -= scale;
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

/// The number mantissa * 2^exponent.
struct exact_sum::dyadic {
  big mantissa;
  int exponent = 0;

  void add(big term, int term_exponent) {
    if (term_exponent < exponent) {
      mantissa <<= exponent - term_exponent;
      exponent = term_exponent;
    }
    term <<= term_exponent - exponent;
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
    int exponent = 0;
    const auto digits = static_cast<std::int64_t>(std::frexp(real, &exponent) * 0x1p53);
    rest().add(big{times * digits}, exponent - precision);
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
    if (auto whole = whole_quotient(mantissa << exponent, count)) return *std::move(whole);
  return canonical_number(mantissa.sign() * nearest_double(mp::abs(mantissa), count, exponent));
}

std::string exact_sum::to_bytes() const {
  const auto [mantissa, exponent] = finite_part();
  const bool counted = non_finite_ != decltype(non_finite_){};
  if (mantissa == 0 && !counted) return {};
  std::string bytes;
  put<std::uint8_t>(bytes, (mantissa < 0 ? negative_flag : 0) | (counted ? counts_flag : 0));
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
  if (flags > (negative_flag | counts_flag)) return std::nullopt;
  if ((flags & counts_flag) != 0)
    for (auto& count : sum.non_finite_)
      if (!take(bytes, count)) return std::nullopt;
  std::int16_t exponent = 0;
  if (!take(bytes, exponent) || exponent < 2 * least_exponent || bytes.empty()) return std::nullopt;

  big mantissa;
  const auto* digits = reinterpret_cast<const unsigned char*>(bytes.data());
  mp::import_bits(mantissa, digits, digits + bytes.size(), 8);
  if ((flags & negative_flag) != 0) mantissa = -mantissa;
  if (exponent >= 0 && exponent + 8 * bytes.size() < 127)
    sum.whole_ = static_cast<boost::int128_type>(mantissa << exponent);
  else
    sum.rest().add(std::move(mantissa), exponent);
  return sum;
}

void exact_sum::add_whole(boost::int128_type term) {
  boost::int128_type sum = 0;
  if (__builtin_add_overflow(whole_, term, &sum))
    rest().add(big{term}, 0);
  else
    whole_ = sum;
}

exact_sum::dyadic& exact_sum::rest() {
  if (!rest_) rest_ = std::make_unique<dyadic>();
  return *rest_;
}

// In lowest terms: the mantissa is odd, or both members are zero.
exact_sum::dyadic exact_sum::finite_part() const {
  auto sum = rest_ ? *rest_ : dyadic{};
  sum.add(big{whole_}, 0);
  if (sum.mantissa == 0) return {};
  const big size = mp::abs(sum.mantissa);
  const auto zeros = static_cast<int>(mp::lsb(size));
  return {sum.mantissa.sign() * (size >> zeros), sum.exponent + zeros};
}

}  // namespace millrace
