#include <algorithm>
#include <cmath>
#include <random>

#include <boost/multiprecision/cpp_dec_float.hpp>
#include <fmt/format.h>

#include "engine/json/exact_sum.hpp"
#include "engine/json/sort_key.hpp"
#include "tests/engine/query/query_support.hpp"

namespace millrace::test {
namespace {

exact_sum sum_of(const json::array& terms) {
  exact_sum sum;
  for (const auto& term : terms) sum.add(term);
  return sum;
}

std::string key_of(const json::value& value) {
  std::string key;
  append_sort_key(key, &value);
  return key;
}

// Any finite double, with every exponent equally likely.
double random_double(std::mt19937_64& random) {
  const auto value = std::bit_cast<double>(random());
  return std::isfinite(value) ? value : random_double(random);
}

}  // namespace

TEST_CASE("a sum is exact, and a term can be taken back") {
  CHECK(sum_of({9007199254740992, 9007199254740993}).total() == 18014398509481985);
  CHECK(sum_of({INT64_MAX, INT64_MAX, 1}).total() == UINT64_MAX);
  CHECK(sum_of({UINT64_MAX, 1}).total() == 0x1p64);
  CHECK(sum_of({1e308, 1e308, -1e308}).total() == 1e308);
  CHECK(sum_of({1e308, 1e308}).total() == HUGE_VAL);
  CHECK(sum_of({1e308, 1e308}).mean(2) == 1e308);
  CHECK(sum_of({9007199254740993, 0.25, -0.25}).total() == 9007199254740993);
  CHECK(sum_of({9007199254740993, 9007199254740993}).mean(2) == 9007199254740993);
  CHECK(sum_of({0.1, 0.2}).total() == 0.3);
  CHECK(sum_of({4503599627370496, 0.5}).total() == 4503599627370496);
  CHECK(sum_of({4503599627370496, 0.5, 5e-324}).total() == 4503599627370497);

  auto large = sum_of({0x1p54, 1.0, 1.0});
  large.add(0x1p54, -1);
  CHECK(large.total() == 2);
  auto cents = sum_of({1388.0, 3353.6, 0.0});
  cents.add(1388, -1);
  cents.add(3353.6, -1);
  CHECK(cents.total() == 0);
  CHECK(cents.to_bytes().empty());

  exact_sum heavy;
  for (const auto weight : {INT64_MAX, INT64_MAX, INT64_MAX, -INT64_MAX, -INT64_MAX, 1 - INT64_MAX})
    heavy.add(UINT64_MAX, weight);
  CHECK(heavy.total() == UINT64_MAX);
}

TEST_CASE("NaN and the infinities retract from a sum") {
  auto sum = *exact_sum::from_bytes(sum_of({1.5, HUGE_VAL, -HUGE_VAL, std::nan("")}).to_bytes());
  sum.add(std::nan(""), -1);
  CHECK(std::isnan(sum.total().as_double()));
  sum.add(HUGE_VAL, -1);
  CHECK(sum.total() == -HUGE_VAL);
  sum.add(-HUGE_VAL, -1);
  CHECK(sum.total() == 1.5);
}

TEST_CASE("a sum of decimals is rounded once, and survives storage") {
  using wide = boost::multiprecision::number<boost::multiprecision::cpp_dec_float<700>>;
  const auto as_written = [](double real) { return wide{fmt::format("{}", real)}; };
  const auto nearest = [](const wide& exact) { return std::strtod(exact.str().c_str(), nullptr); };
  std::mt19937_64 random{1};
  for (int round = 0; round < 3000; ++round) {
    const double a = round % 10 == 0 ? std::ldexp(random() % 1000, -1074) : random_double(random);
    const double b = round % 2 == 0 ? -a / 3 : random_double(random);
    const auto count = 1 + random() % 1000;
    auto sum = sum_of({a, 0});
    REQUIRE(sum.mean(count).to_number<double>() == nearest(as_written(a) / count));
    sum.merge(*exact_sum::from_bytes(sum_of({b, 0}).to_bytes()));
    REQUIRE(sum.total().to_number<double>() == nearest(as_written(a) + as_written(b)));
    REQUIRE(sum.to_bytes() == sum_of({b, a}).to_bytes());
  }
}

TEST_CASE("the stored forms of sums and keys do not change") {
  using namespace std::string_literals;
  CHECK(sum_of({5, 7}).to_bytes() == "\x04\x00\x00\x0C"s);
  CHECK(sum_of({-1, 0.25}).to_bytes() == "\x05\xFF\xFE\x4B"s);
  // In format 1 the exponent is of 2.
  CHECK(exact_sum::from_bytes("\x01\xFF\xFE\x03"s)->total() == -0.75);
  CHECK(exact_sum::from_bytes("\x01\x00\x02\x03"s)->total() == -12);
  for (const auto& bytes : {"\x08\x00\x00\x01"s, "\x00\x00\x00"s, "\x02\x00\x00\x01"s})
    CHECK(!exact_sum::from_bytes(bytes));
  CHECK(key_of(R"({"a": [1, null, "\u0000"]})"_json) ==
        "\x0D\x0B"
        "a\0\0\x0C\x09\x3F\xC1\x80\0\0\0\0\0\0\0\x02\x0B\0\xFF\0\0\0\0"s);
}

TEST_CASE("sort keys order all of JSON, and none is a prefix of another") {
  json::array rising{nullptr, false, true, std::nan(""), -HUGE_VAL};
  const auto finite = R"([-1e308, -9223372036854775808, -9223372036854775807, -2, -1.5, -5e-324, 0,
      5e-324, 0.1, 1, 9007199254740992, 9007199254740993, 9223372036854775807, 9223372036854775808,
      18446744073709551615, 18446744073709551616, 1e308])"_json;
  const auto others =
      R"(["", "\u0000", "\u0000\u0000", "\u0001", "a", "a\u0000", "ab", "\uffff", "😀",
      [], [null], [1], [1, 2], [2], ["a"], [[]], {}, {"": 1}, {"a": 1}, {"b": 0, "a": 1}, {"a": 2},
      {"b": 0}])"_json;
  for (const auto& value : finite.as_array()) rising.push_back(value);
  rising.emplace_back(HUGE_VAL);
  for (const auto& value : others.as_array()) rising.push_back(value);

  std::vector<std::string> keys(1);
  append_sort_key(keys.front(), nullptr);
  for (const auto& value : rising) keys.push_back(key_of(value));
  for (std::size_t i = 1; i < keys.size(); ++i) {
    INFO(i);
    CHECK(keys[i - 1] < keys[i]);
    CHECK(!keys[i].starts_with(keys[i - 1]));
  }
  CHECK(key_of(1.0) == key_of(1));
  CHECK(key_of(-0.0) == key_of(0));
  CHECK(key_of(0x1p63) == key_of(std::uint64_t{1} << 63));
  CHECK(key_of(R"({"a": 1, "b": 2})"_json) == key_of(R"({"b": 2, "a": 1})"_json));
}

TEST_CASE("arithmetic is exact on integers, however they are held") {
  CHECK(answer(R"({"$add": [9007199254740992, 1]})") == "[9007199254740993]");
  CHECK(answer(R"({"$sub": [18446744073709551615, 18446744073709551614]})") == "[1]");
  CHECK(answer(R"({"$mul": [4294967297, 4294967295]})") == "[18446744073709551615]");
  CHECK(answer(R"({"$mul": [18446744073709551615, 18446744073709551615]})") ==
        "[3.402823669209385e+38]");
  CHECK(answer(R"({"$div": [18014398509481986, -2]})") == "[-9007199254740993]");
  CHECK(answer(R"({"$idiv": [-9223372036854775808, -1]})") == "[9223372036854775808]");
  CHECK(answer(R"({"$mod": [9007199254740993, 2]})") == "[1]");
  CHECK(answer(R"({"$neg": -9223372036854775808})") == "[9223372036854775808]");
  CHECK(answer(R"({"$eq": [9007199254740992, 9007199254740993]})") == "[false]");

  const auto compiled =
      query::compile(R"([{"$add": ["$[0]", 1]}, {"$gt": [{"$div": [1, "$[1]"]}, 0]},
      {"$count": {"$distinct": {"$seq": ["$[2]", 1]}}}, {"$get": [[5, 6], "$[2]"]}])"_json);
  CHECK(to_json(results(compiled, json::array{0x1p53, -0.0, 1.0})) ==
        "[[9007199254740993,true,1,6]]");
}

}  // namespace millrace::test
