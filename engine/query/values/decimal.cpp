#include "engine/query/values/decimal.hpp"

#include <array>
#include <charconv>
#include <cmath>

#include <boost/multiprecision/cpp_int.hpp>
#include <fmt/format.h>

#include "engine/json/number.hpp"
#include "engine/query/values/stored_numbers.hpp"

namespace millrace::relational {
namespace {

using big_integer = boost::multiprecision::number<boost::multiprecision::cpp_int_backend<256>,
                                                  boost::multiprecision::et_off>;

// Past a double's least value. It keeps every scale, and so the cost of aligning two, bounded.
constexpr int least_magnitude = -400;

constexpr auto powers = [] {
  std::array<int128, decimal::max_digits + 1> table{1};
  for (std::size_t i = 1; i < table.size(); ++i) table[i] = table[i - 1] * 10;
  return table;
}();

int128 absolute(int128 number) {
  return number < 0 ? -number : number;
}

bool fits(int128 coefficient) {
  return coefficient < powers.back() && coefficient > -powers.back();
}

int digits_in(int128 number) {
  return static_cast<int>(std::ranges::upper_bound(powers, absolute(number)) - powers.begin());
}

bool scale_up(int128& coefficient, int places) {
  if (coefficient == 0) return true;
  return places <= decimal::max_digits &&
         !__builtin_mul_overflow(coefficient, power_of_ten(places), &coefficient);
}

big_integer big_power(int exponent) {
  return exponent <= decimal::max_digits ? big_integer{power_of_ten(exponent)}
                                         : pow(big_integer{10}, static_cast<unsigned>(exponent));
}

big_integer at_scale(const decimal& number, int scale) {
  return big_integer{number.coefficient} * big_power(scale - number.scale);
}

decimal flushed(const decimal& number) {
  return number.scale > -least_magnitude && number.magnitude() < least_magnitude ? decimal{}
                                                                                 : number;
}

// From its bits, so it may be one or two short.
int least_digits_in(const big_integer& size) {
  return static_cast<int>(static_cast<double>(msb(size)) * 0.30102) + 1;
}

decimal narrowed(const big_integer& coefficient, int scale) {
  auto size = abs(coefficient);
  if (size >= powers.back()) {
    auto spare = std::max(1, least_digits_in(size) - decimal::max_digits);
    size /= big_power(spare - 1);
    for (; size >= big_integer{powers.back()} * 10 - 5; ++spare) size /= 10;
    size = (size + 5) / 10;
    scale -= spare;
  }
  const auto small = size.convert_to<int128>();
  return flushed(decimal{coefficient < 0 ? -small : small, scale}.reduced());
}

decimal big_quotient(const big_integer& numerator, int scale, int128 divisor) {
  if (numerator == 0) return {};
  const auto digits = least_digits_in(abs(numerator));
  const int more = std::max(0, decimal::max_digits + 1 + digits_in(divisor) - digits);
  return narrowed(numerator * big_power(more) / divisor, scale + more);
}

}  // namespace

int128 power_of_ten(int exponent) {
  return powers[static_cast<std::size_t>(exponent)];
}

std::optional<decimal> decimal::parse(std::string_view text) {
  const bool negative = text.starts_with('-');
  if (negative || text.starts_with('+')) text.remove_prefix(1);
  decimal read;
  bool any = false;
  bool after_point = false;
  int dropped = 0;
  for (; !text.empty(); text.remove_prefix(1)) {
    const int digit = text[0] - '0';
    if (text[0] == '.' && !std::exchange(after_point, true)) continue;
    if (digit < 0 || digit > 9) break;
    any = true;
    read.scale += after_point ? 1 : 0;
    if (read.coefficient < powers[max_digits - 1])
      read.coefficient = read.coefficient * 10 + digit;
    else if (dropped++ == 0 && digit >= 5)
      ++read.coefficient;
  }
  if (!any) return std::nullopt;
  read = {negative ? -read.coefficient : read.coefficient, read.scale - dropped};
  if (text.empty() && dropped == 0) return flushed(read);
  std::int16_t exponent = 0;
  if (!text.empty()) {
    if (text[0] != 'e' && text[0] != 'E') return std::nullopt;
    text.remove_prefix(text.substr(1).starts_with('+') ? 2 : 1);
    const auto [end, failure] = std::from_chars(text.begin(), text.end(), exponent);
    if (failure != std::errc{} || end != text.end()) return std::nullopt;
  }
  read = flushed(decimal{read.coefficient, read.scale - exponent}.reduced());
  return read.fits_double() ? std::optional{read} : std::nullopt;
}

decimal decimal::of_double(double number) {
  const auto [digits, exponent] = shortest_decimal(number);
  return {digits, -exponent};
}

decimal decimal::of_json(const json::value& number) {
  if (number.is_int64()) return {number.get_int64()};
  if (number.is_uint64()) return {number.get_uint64()};
  return of_double(number.get_double());
}

double decimal::to_double() const {
  // Doubles hold both numbers exactly, so the division rounds once.
  if (absolute(coefficient) < (int128{1} << 53) && scale >= 0 && scale <= 22)
    return static_cast<double>(static_cast<std::int64_t>(coefficient)) /
           static_cast<double>(power_of_ten(scale));
  std::array<char, 64> text{};
  const auto* end = fmt::format_to(text.data(), "{}e{}", coefficient, -scale);
  double nearest = 0;
  if (std::from_chars(text.data(), end, nearest).ec == std::errc{}) return nearest;
  return magnitude() > 0 ? sign() * HUGE_VAL : 0;
}

std::optional<std::int64_t> decimal::to_int64() const {
  auto [whole, places] = scale > 0 ? reduced() : *this;
  if (places > 0 || !scale_up(whole, -places) || whole < INT64_MIN || whole > INT64_MAX)
    return std::nullopt;
  return static_cast<std::int64_t>(whole);
}

json::value decimal::to_json() const {
  auto [whole, places] = reduced();
  if (places > 0 || !scale_up(whole, -places) || whole < INT64_MIN || whole > UINT64_MAX)
    return canonical_number(to_double());
  if (whole > INT64_MAX) return static_cast<std::uint64_t>(whole);
  return static_cast<std::int64_t>(whole);
}

std::string decimal::text() const {
  const auto [number, places] = reduced();
  auto digits = fmt::format("{}", absolute(number));
  const int point = static_cast<int>(digits.size()) - places;
  if (point > max_digits || point <= -6)
    digits = fmt::format("{}{}{}e{:+}", digits[0], digits.size() > 1 ? "." : "", digits.substr(1),
                         point - 1);
  else if (places <= 0)
    digits.append(static_cast<std::size_t>(-places), '0');
  else if (point > 0)
    digits.insert(static_cast<std::size_t>(point), ".");
  else
    digits.insert(0, "0." + std::string(static_cast<std::size_t>(-point), '0'));
  return number < 0 ? "-" + digits : digits;
}

decimal decimal::reduced() const {
  if (coefficient == 0) return {};
  auto [wide, places] = *this;
  for (; wide > INT64_MAX || wide < INT64_MIN; wide /= 10, --places)
    if (wide % 10 != 0) return {wide, places};
  auto narrow = static_cast<std::int64_t>(wide);  // Its division is far quicker.
  for (; narrow % 10 == 0; narrow /= 10) --places;
  return {narrow, places};
}

int decimal::magnitude() const {
  return coefficient == 0 ? 0 : digits_in(coefficient) - scale;
}

bool decimal::fits_double() const {
  return scale > -270 || std::isfinite(to_double());
}

decimal operator+(const decimal& a, const decimal& b) {
  if (a.scale < b.scale) return b + a;
  auto sum = b.coefficient;
  if (scale_up(sum, a.scale - b.scale) && !__builtin_add_overflow(sum, a.coefficient, &sum) &&
      fits(sum))
    return {sum, a.scale};
  return narrowed(at_scale(b, a.scale) + a.coefficient, a.scale);
}

decimal operator*(const decimal& a, const decimal& b) {
  int128 product = 0;
  if (__builtin_mul_overflow(a.coefficient, b.coefficient, &product) || !fits(product))
    return narrowed(big_integer{a.coefficient} * b.coefficient, a.scale + b.scale);
  return product == 0 ? decimal{} : flushed({product, a.scale + b.scale});
}

decimal operator/(const decimal& a, const decimal& b) {
  // Money is mostly divided by powers of ten, which leave nothing over.
  constexpr int more = 4;
  if (auto scaled = a.coefficient;
      scale_up(scaled, more) && fits(scaled) && scaled % b.coefficient == 0)
    return flushed(decimal{scaled / b.coefficient, a.scale + more - b.scale}.reduced());
  return big_quotient(a.coefficient, a.scale - b.scale, b.coefficient);
}

decimal operator%(const decimal& a, const decimal& b) {
  const int scale = std::max(a.scale, b.scale);
  if (a.scale == b.scale) return {a.coefficient % b.coefficient, scale};
  return narrowed(at_scale(a, scale) % at_scale(b, scale), scale);
}

std::strong_ordering operator<=>(const decimal& a, const decimal& b) {
  if (a.scale < b.scale) return 0 <=> (b <=> a);
  auto other = b.coefficient;
  if (!scale_up(other, a.scale - b.scale)) return 0 <=> b.sign();
  return a.coefficient <=> other;
}

decimal rounded(const decimal& number, int places, rounding how) {
  if (places >= number.scale) return number;
  const int dropped = number.scale - places;
  const bool drops_all = dropped > decimal::max_digits;
  const auto unit = power_of_ten(drops_all ? 0 : dropped);
  const auto kept = drops_all ? 0 : number.coefficient / unit;
  const auto rest = number.coefficient - kept * unit;
  const bool away = how == rounding::nearest ? !drops_all && absolute(rest) >= unit / 2
                    : how == rounding::down  ? rest < 0
                                             : how == rounding::up && rest > 0;
  const auto result = kept + (away ? number.sign() : 0);
  return result == 0 ? decimal{} : decimal{result, places};
}

decimal square_root(const decimal& number) {
  if (number.coefficient == 0) return {};
  // The whole root of 36 or 37 digits has half as many, and one step of Newton's method adds the
  // rest.
  constexpr int more_digits = 17;
  auto shift = 36 - digits_in(number.coefficient);
  shift += (number.scale + shift) % 2 != 0 ? 1 : 0;
  const auto square = shift >= 0 ? number.coefficient * power_of_ten(shift)
                                 : number.coefficient / power_of_ten(-shift);
  int128 root = std::llround(std::sqrt(static_cast<long double>(square)));
  while (root * root > square) --root;
  while ((root + 1) * (root + 1) <= square) ++root;
  const auto remainder = square - root * root;
  const int scale = (number.scale + shift) / 2;
  if (remainder == 0) return decimal{root, scale}.reduced();
  const auto unit = power_of_ten(more_digits);
  return {root * unit + remainder * unit / (2 * root), scale + more_digits};
}

struct decimal_sum::big {
  big_integer coefficient;
  int scale;

  big plus(const big* other) const {
    if (other == nullptr) return *this;
    if (scale < other->scale) return other->plus(this);
    return {coefficient + other->coefficient * big_power(scale - other->scale), scale};
  }
};

void decimal_sum::add_rescaled(const decimal& term) {
  auto own = small_;
  auto other = term.coefficient;
  const int scale = std::max(scale_, term.scale);
  if (scale_up(own, scale - scale_) && scale_up(other, scale - term.scale) &&
      !__builtin_add_overflow(own, other, &own)) {
    small_ = own;
    scale_ = scale;
    return;
  }
  big_ = std::make_shared<big>(big{small_, scale_}.plus(big_.get()));
  small_ = term.coefficient;
  scale_ = term.scale;
}

void decimal_sum::add(const decimal_sum& other) {
  add(decimal{other.small_, other.scale_});
  if (other.big_) big_ = std::make_shared<big>(other.big_->plus(big_.get()));
}

void decimal_sum::multiply(std::int64_t factor) {
  if (int128 product = 0; !big_ && !__builtin_mul_overflow(small_, factor, &product)) {
    small_ = product;
    return;
  }
  auto all = big{std::exchange(small_, 0), scale_}.plus(big_.get());
  all.coefficient *= factor;
  big_ = std::make_shared<big>(std::move(all));
}

void decimal_sum::save(std::string& out) const {
  append_decimal(out, {small_, scale_});
  append_sized(out, big_ ? big_->coefficient.str() : "");
  if (big_) append_integer(out, big_->scale);
}

void decimal_sum::load(std::string_view& rest) {
  const auto small = take_decimal(rest);
  const auto digits = intact(take_sized(rest));
  small_ = small.coefficient;
  scale_ = small.scale;
  big_ = digits.empty() ? nullptr
                        : std::make_shared<big>(big_integer{std::string{digits}},
                                                static_cast<int>(take_integer(rest)));
}

decimal decimal_sum::quotient(std::int64_t count) const {
  if (!big_ && fits(small_))
    return count == 1 ? decimal{small_, scale_} : decimal{small_, scale_} / decimal{count};
  const auto all = big{small_, scale_}.plus(big_.get());
  return big_quotient(all.coefficient, all.scale, count);
}

}  // namespace millrace::relational
