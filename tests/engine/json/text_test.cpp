#include <bit>
#include <cmath>
#include <random>

#include "engine/json/writer.hpp"
#include "tests/support/support.hpp"

using namespace millrace;
using namespace millrace::test;
using Catch::Contains;

TEST_CASE("numbers come out plain and exact") {
  const auto [in, out] = GENERATE(table<std::string, std::string>({
      {"30.0", "30"},
      {"3E1", "30"},
      {"-0.0", "0"},
      {"-19.99", "-19.99"},
      {"0.000001", "0.000001"},
      {"0.0000001", "1e-7"},
      {"1e21", "1e+21"},
      {"9007199254740993", "9007199254740993"},
      {"-9223372036854775808", "-9223372036854775808"},
      {"18446744073709551615", "18446744073709551615"},
      {"100000000000000000000", "100000000000000000000"},
      {"1000000000000000000000000", "1e+24"},
      {"5e-324", "5e-324"},
  }));
  CHECK(to_json(parse_json(in)) == out);
  CHECK(to_json(parse_json("[" + in + "]")) == "[" + out + "]");
}

TEST_CASE("every double survives a round trip") {
  std::mt19937_64 random{1};
  for (int i = 0; i < 20'000; ++i) {
    const auto number = i % 2 == 0 ? std::bit_cast<double>(random())
                                   : std::ldexp(static_cast<double>(random()), i % 90 - 70);
    if (std::isfinite(number)) REQUIRE(json_equal(parse_json(to_json(number)), number));
  }
}

TEST_CASE("numbers that would change are refused") {
  CHECK_THAT(error_of([] { parse_json("[1e400]"); }).what(), Contains("1e400 is outside"));
  CHECK_THAT(error_of([] { parse_json("18446744073709551617"); }).what(), Contains("64 bits"));
  CHECK(CODE_OF(parse_json("-9223372036854775809")) == "MR2001");
  CHECK(CODE_OF(to_json(std::nan(""))) == "MR2001");
  CHECK(CODE_OF(to_json(HUGE_VAL)) == "MR2001");
}

TEST_CASE("strings keep every character and must be UTF-8") {
  const std::string text = R"(["a\u0000b\"\\\n\u001f","é😀"])";
  CHECK(to_json(parse_json(text)) == text);
  CHECK(CODE_OF(to_json("caf\xe9")) == "MR2001");
  CHECK_THAT(error_of([] { parse_json("\"caf\xe9 noir\""); }).what(), Contains("not UTF-8"));
}

TEST_CASE("a syntax error names its place") {
  CHECK_THAT(error_of([] { parse_json("{\n \"a\": 1,\n b}"); }).what(),
             Contains("line 3, column 2"));
  CHECK(CODE_OF(parse_json("1 2")) == "MR2001");
  CHECK(CODE_OF(parse_json("")) == "MR2001");
}

TEST_CASE("a trailing comma and a comment are named") {
  const auto reason = [](std::string_view text) {
    return error_of([&] { parse_json(text); }).reason();
  };
  for (const auto* text : {"[1,]", "{\"a\": 1,\n }"})
    CHECK_THAT(reason(text), Contains("trailing comma"));
  for (const auto* text : {"// a\n1", "1 // a", "[1, /* a */ 2]", "{\"a\": 1 // b\n}", "{ // a\n}"})
    CHECK_THAT(reason(text), Contains("no comments"));
  CHECK_THAT(reason("{\"a\": ]"), !Contains("comma"));
}

TEST_CASE("the last of duplicate members stays") {
  CHECK(to_json(parse_json(R"({"a":1,"a":2})")) == R"({"a":2})");
}

TEST_CASE("equality is by value") {
  CHECK(json_equal(R"({"a":[1],"b":2})"_json, {{"b", 2.0}, {"a", json::array{1.0}}}));
  CHECK_FALSE(json_equal(9007199254740993, 9007199254740992.0));
  CHECK_FALSE(json_equal(R"({"a":1})"_json, R"({"a":1,"b":1})"_json));
}

TEST_CASE("documents are limited in size and depth") {
  const auto nested = [](std::size_t depth) {
    return parse_json(std::string(depth, '[') + std::string(depth, ']'));
  };
  CHECK(to_document_json(nested(128)).size() == 256);
  CHECK(CODE_OF(to_document_json(nested(129))) == "MR2002");
  CHECK(CODE_OF(nested(1'000'000)) == "MR2002");
  CHECK(CODE_OF(to_document_json(json::string(max_document_bytes, 'x'))) == "MR2002");
}
