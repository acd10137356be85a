#include <cmath>
#include <thread>

#include <fmt/format.h>

#include "engine/text.hpp"
#include "tests/engine/query/query_support.hpp"

namespace millrace::test {
namespace {

std::string bucket(std::string_view at, std::string_view rest) {
  return answer(fmt::format(R"({{"$datetime": {{"$time-bucket": ["{}", {}]}}}})", at, rest));
}

double real_answer(std::string_view document) {
  const auto compiled = query::compile(parse_json(document), {.registry = &every_pack()});
  return results(compiled, nullptr).at(0).to_number<double>();
}

operator_registry own_registry() {
  operator_registry registry;
  registry.add_operator(
      "$twice", {.operands = {operand_kind::values},
                 .run = [](const operator_call& call) { return json::array{call[0], call[0]}; },
                 .returns_sequence = true});
  registry.add_function("describe", [](std::span<const std::optional<json::value>> arguments) {
    json::array described;
    for (const auto& argument : arguments) described.push_back(argument.value_or("absent"));
    return described;
  });
  registry.add_function("nothing", [](auto) { return std::nullopt; });
  registry.add_function("broken", [](auto) -> json::value { throw std::runtime_error{"no"}; });
  registry.add_collation("caseless", [](std::string_view a, std::string_view b) {
    return ascii_lower(a).compare(ascii_lower(b));
  });
  return registry;
}

}  // namespace

TEST_CASE("clauses apply in their fixed order and scope") {
  check_answers({
      {R"({"$return": ["$x", "$n"], "$count": "n", "$orderby": "$x", "$where": {"$gt": ["$x", 1]}, "$for": {"x": [3, 1, 2]}})",
       "[[2,0],[3,1]]"},
      {R"({"$for": {"x": [1, 2]}, "$where": "$n", "$count": "n", "$return": 1})", "JQ2006 /$where"},
      {R"({"$let": {"x": 1}, "$return": [{"$let": {"x": {"$add": ["$x", 1]}}, "$return": "$x"}, "$x"]})",
       "[[2,1]]"},
      {R"({"$for": {"x": {"$const": [[1, 2], [3]]}, "y": "$x"}, "$return": "$y"})", "[1,2,3]"},
      {R"({"$for": {"x": {"$in": [], "$at": "i", "$allowing-empty": true}}, "$return": "$i"})",
       "[-1]"},
      {R"({"$for": {"w": {"$in": {"$range": [1, 6]}, "$window": "tumbling", "$size": 3, "$step": 2}}, "$return": ["$w"]})",
       "[[1,2,3],[3,4,5],[5,6]]"},
      {R"({"$for": {"x": [{}, {"k": null}, {}]}, "$groupby": {"k": "$x.k"}, "$return": ["$k", {"$count": "$x"}]})",
       "[[2],[null,1]]"},
      {R"({"$for": {"x": [{}, {"k": 1}]}, "$orderby": {"$key": "$x.k", "$empty": "greatest"}, "$return": "$x"})",
       R"([{"k":1},{}])"},
      {R"({"$fold": {"a": 7}, "$for": {"x": []}, "$return": 0})", "[7]"},
      {R"({"$fold": {"a": 0}, "$for": {"x": [2, 1, 3]}, "$where": {"$gt": ["$x", "$a"]}, "$return": {"$add": ["$a", "$x"]}})",
       "[5]"},
      {R"({"$fold": {"a": ""}, "$for": {"x": [2, 1]}, "$let": {"b": "$a"}, "$orderby": "$x", "$return": {"$concat": ["$a", "$b", "$x"]}})",
       R"(["12"])"},
      {R"({"$fold": {"a": 0}, "$for": {"x": [1, 2, 1]}, "$groupby": {"k": "$x"}, "$return": {"$sum": {"$for": {"y": "$x"}, "$return": {"$add": ["$a", "$y"]}}}})",
       "[4]"},
      {R"({"$map": [["a", 1], ["b", 2], ["a", {"$seq": []}], ["b", 3]]})", R"([{"a":1,"b":3}])"},
  });
}

TEST_CASE("NaN equals nothing, but groups with itself and sorts first") {
  const auto with_nan = [](std::string_view result) {
    return answer(fmt::format(
        R"({{"$let": {{"n": {{"$div": [0, 0]}}, "all": {{"$seq": [1, "$n", -1, "$n"]}}}}, "$return": {{"$string-join": [{}, " "]}}}})",
        result));
  };
  CHECK(with_nan(R"({"$eq": ["$n", "$n"]})") == R"(["false"])");
  CHECK(with_nan(R"({"$boolean": "$n"})") == R"(["false"])");
  CHECK(with_nan(R"({"$distinct": "$all"})") == R"(["1 NaN -1"])");
  CHECK(with_nan(R"({"$sort": "$all"})") == R"(["NaN NaN -1 1"])");
  CHECK(with_nan(R"({"$seq": [{"$min": "$all"}, {"$max": "$all"}, {"$div": [-1, 0]}]})") ==
        R"(["NaN NaN -Infinity"])");
  CHECK(with_nan(R"({"$subsequence": ["$all", "$n"]})") == R"([""])");
}

TEST_CASE("strings count code points, and patterns are I-Regexp") {
  check_answers({
      {R"({"$substring": ["a😀bc", 0.5, 1.5]})", R"(["😀b"])"},
      {R"({"$substring": ["abc", -1, 2]})", R"(["a"])"},
      {R"({"$substring": ["abc", 1e300]})", R"([""])"},
      {R"({"$lt": ["\uffff", "😀"]})", "[true]"},
      {R"({"$contains": ["a\u0000b", "\u0000b"]})", "[true]"},
      {R"({"$contains": [{"$seq": []}, ""]})", "[true]"},
      {R"({"$upper": 1})", "JQ2001 /$upper"},
      {R"({"$concat": [null, true, 1e21, {"$seq": []}]})", R"(["nulltrue1e+21"])"},
      {R"({"$string": []})", "JQ2001 /$string"},
      {R"({"$number": "9007199254740993"})", "[9007199254740993]"},
      {R"({"$number": "01"})", "JQ2001 /$number"},
      {R"({"$number": ""})", "JQ2001 /$number"},
      {R"({"$number": "inf"})", "JQ2001 /$number"},
      {R"({"$match": ["ab", "a|ab"]})", "[true]"},
      {R"({"$match": ["\r", "."]})", "[false]"},
      {R"({"$match": ["1", "\\d"]})", "JQ2001 /$match/1"},
      {R"({"$match": ["a", "a+?"]})", "JQ2001 /$match/1"},
      {R"({"$match": ["a", "(?i)A"]})", "JQ2001 /$match/1"},
      {R"({"$match": ["aa", "a{02}"]})", "[true]"},
      {R"({"$match": ["aa", "a{2,1}"]})", "JQ2001 /$match/1"},
      {R"({"$match": ["-é", "[-a][^\\P{Ll}]"]})", "[true]"},
      {R"({"$match": ["\u0378\u0378a\u0001", "\\p{Cn}\\p{C}\\P{C}\\P{Cn}"]})", "[true]"},
      {R"({"$match": ["a", "a{1001}"]})", "JQ2007 /$match/1"},
      {R"({"$for": {"p": ["a", "a", "b"]}, "$return": {"$search": ["a", "$p"]}})",
       "[true,true,false]"},
      {R"({"$replace": ["aaa", "^a", "\\0"]})", R"(["\\0aa"])"},
      {R"({"$replace": ["a", "a*", ""]})", "JQ2001 /$replace/1"},
      {R"({"$replace": ["a", "[", ""]})", "JQ2001 /$replace/1"},
  });
}

TEST_CASE("dates keep their form and refuse what they cannot answer") {
  check_answers({
      {R"({"$date-add": ["2024-02-29", "P1Y1M"]})", R"(["2025-03-29"])"},
      {R"({"$date-add": ["2024-02-29", 0.5, "year"]})", R"(["2024-08-29"])"},
      {R"({"$date-add": ["23:30:00.123456-05:30", "PT1H"]})", R"(["00:30:00.123456-05:30"])"},
      {R"({"$date-sub": ["2026-03-31", "P1M1D"]})", R"(["2026-02-27"])"},
      {R"({"$date-add": ["2026-01-31", 1, "hour"]})", "JQ2001 /$date-add/0"},
      {R"({"$date-add": ["2026-01-31", 0.5, "month"]})", "JQ2001 /$date-add/0"},
      {R"({"$date-add": ["2026-01-31", 1, "days"]})", "JQ2001 /$date-add/2"},
      {R"({"$date-add": ["9999-12-31", 1, "day"]})", "JQ2001 /$date-add/0"},
      {R"({"$date-add": ["2026-01-31", 1e300, "year"]})", "JQ2001 /$date-add/0"},
      {R"({"$date-diff": ["2026-01-15T12:00:00Z", "2026-02-15T11:00:00Z", "month"]})", "[0]"},
      {R"({"$date-diff": ["2026-03-31", "2026-02-28", "month"]})", "[-1]"},
      {R"({"$date-diff": ["2026-01-02T00:00:00+02:00", "2026-01-01", "hour"]})", "[-22]"},
      {R"({"$end-of": ["09:00:00Z", "day"]})", R"(["23:59:59.999Z"])"},
      {R"({"$end-of": ["2024-02-10", "quarter"]})", R"(["2024-03-31"])"},
      {R"({"$start-of": ["09:00:00Z", "week"]})", "JQ2001 /$start-of/0"},
      {R"({"$epoch": "2016-12-31T23:59:60Z"})", "[1483228800000]"},
      {R"({"$is-datetime": "2016-12-31T22:59:60Z"})", "[false]"},
      {R"({"$datetime": -1})", R"(["1969-12-31T23:59:59.999Z"])"},
      {R"({"$datetime": 1e15})", "JQ2001 /$datetime"},
      {R"({"$hours": "2026-01-31"})", "JQ2001 /$hours"},
      {R"({"$year": {"$seq": []}})", "[]"},
      {R"({"$date-format": ["2027-01-01T00:05:09.12+05:30", "YYYY-'W'ww-E yy DDD h''ss.SSS XXX"]})",
       R"(["2026-W53-5 27 001 12'09.120 +05:30"])"},
      {R"({"$date-format": ["2027-01-01", "HH"]})", "JQ2001 /$date-format/0"},
      {R"({"$date-format": ["2027-01-01", "MMM"]})", "JQ0003 /$date-format/1"},
      {R"({"$date-format": ["2027-01-01", {"$concat": ["MMM"]}]})", "JQ2001 /$date-format/1"},
  });
}

TEST_CASE("time buckets follow the clock") {
  CHECK(bucket("1969-12-31T23:59:59Z", R"("PT1H")") == R"(["1969-12-31T23:00:00Z"])");
  CHECK(bucket("2026-03-05T12:00:00Z", R"("P1M", "2026-01-31")") == R"(["2026-02-28T00:00:00Z"])");
  CHECK(bucket("2026-03-05T23:00:00Z", R"("P1D", null, {"offset": 120})") ==
        R"(["2026-03-05T22:00:00Z"])");
  CHECK(bucket("2026-07-15T00:00:00Z", R"("P1M", null, {"zone": "America/New_York"})") ==
        R"(["2026-07-01T04:00:00Z"])");

  // Havana skipped the first hour of 8 March 2020, and repeated that of 1 November.
  const auto havana = [](std::string_view at, std::string_view choice) {
    return bucket(
        at, fmt::format(R"("P1D", null, {{"zone": "America/Havana", "disambiguation": "{}"}})",
                        choice));
  };
  CHECK(havana("2020-03-08T12:00:00Z", "later") == R"(["2020-03-08T05:00:00Z"])");
  CHECK(havana("2020-03-08T04:30:00Z", "earlier") == R"(["2020-03-08T04:00:00Z"])");
  CHECK(havana("2020-03-08T04:30:00Z", "reject") == R"(["2020-03-07T05:00:00Z"])");
  CHECK(havana("2020-11-01T12:00:00Z", "earlier") == R"(["2020-11-01T04:00:00Z"])");
  CHECK(havana("2020-11-01T04:30:00Z", "later") == R"(["2020-10-31T04:00:00Z"])");
  CHECK(havana("2020-11-01T12:00:00Z", "reject") == "JQ2001 /$datetime/$time-bucket/0");

  check_answers({
      {R"({"$time-bucket": [0, "P1MT1H"]})", "JQ0003 /$time-bucket/1"},
      {R"({"$time-bucket": [0, {"$neg": 0}]})", "JQ2001 /$time-bucket/1"},
      {R"({"$time-bucket": [1e300, 1]})", "JQ2001 /$time-bucket/0"},
      {R"({"$time-bucket": [0, 1, 0, {"zon": "UTC"}]})", "JQ0003 /$time-bucket/3"},
      {R"({"$time-bucket": [0, 1, 0, {"zone": "Europe/Atlantis"}]})", "JQ0003 /$time-bucket/3"},
      {R"({"$time-bucket": [0, 1, 0, {"zone": "localtime"}]})", "JQ0003 /$time-bucket/3"},
      {R"({"$time-bucket": [0, 1, 0, {"zone": "Europe/../UTC"}]})", "JQ0003 /$time-bucket/3"},
  });
}

TEST_CASE("the packs compute what they are named for") {
  const auto [name, expected] = GENERATE(table<std::string, double>({
      {"$sign", 1},
      {"$sqrt", 0.707107},
      {"$cbrt", 0.793701},
      {"$exp", 1.648721},
      {"$expm1", 0.648721},
      {"$log", -0.693147},
      {"$log2", -1},
      {"$log10", -0.301030},
      {"$sin", 0.479426},
      {"$cos", 0.877583},
      {"$tan", 0.546302},
      {"$asin", 0.523599},
      {"$acos", 1.047198},
      {"$atan", 0.463648},
      {"$sinh", 0.521095},
      {"$cosh", 1.127626},
      {"$tanh", 0.462117},
  }));
  CHECK(real_answer(fmt::format(R"({{"{}": 0.5}})", name)) == Approx(expected));
}

TEST_CASE("the packs are strict about their operands") {
  CHECK(real_answer(R"({"$irr": {"$seq": [-100, 30, 30, 30]}})") == Approx(-0.0508854));
  CHECK(std::isnan(real_answer(R"({"$irr": {"$seq": [1, 2]}})")));
  check_answers(
      {
          {R"({"$abs": -9007199254740993})", "[9007199254740993]"},
          {R"({"$variance": {"$seq": [9007199254740993, 9007199254740995]}})", "[2]"},
          {R"({"$variance": 1})", "[]"},
          {R"({"$pow": [2, {"$seq": []}]})", "[]"},
          {R"({"$pow": [2]})", "JQ0003 /$pow"},
          {R"({"$sqrt": "4"})", "JQ2001 /$sqrt"},
          {R"({"$mean": {"$seq": [1, null]}})", "JQ2001 /$mean"},
          {R"({"$sma": [{"$seq": [1e100, 1, 3]}, 2]})", "[null,5e+99,2]"},
          {R"({"$sma": [1, 0]})", "JQ2010"},
      },
      {.registry = &every_pack()});
  CHECK(every_pack().operators().at("$sqrt").pushable);
  CHECK(!every_pack().operators().at("$npv").pushable);
}

TEST_CASE("a host registers operators, functions and collations") {
  auto registry = own_registry();
  check_answers(
      {
          {R"({"$twice": {"$seq": [1, "a"]}})", R"([[1,"a"],[1,"a"]])"},
          {R"({"$call": ["describe", 1, {"$seq": []}, {"$seq": [1, 2]}]})",
           R"([[1,"absent",[1,2]]])"},
          {R"({"$call": ["nothing"]})", "[]"},
          {R"([{"$call": ["broken"]}])", "JQ2010 /0"},
          {R"({"$for": {"s": ["B", "a", "b"]}, "$orderby": {"$key": "$s", "$collation": "caseless"}, "$return": "$s"})",
           R"(["a","B","b"])"},
      },
      {.registry = &registry});

  const auto entry = registry.operators().at("$twice");
  for (const auto* taken : {"$twice", "$sum", "$where", "$const", "$key", "plain"})
    CHECK(CODE_OF(registry.add_operator(taken, entry)) == "MR0001");
  CHECK(CODE_OF(registry.add_function("unset", nullptr)) == "MR0001");
  CHECK(CODE_OF(registry.use(math_pack()).use(math_pack())) == "MR0001");
}

TEST_CASE("a compiled query reports what it uses, outlives its registry and serves many threads") {
  const auto compiled = [] {
    const auto registry = own_registry();
    return query::compile(R"({"$for": {"s": "$[*]"}, "$where": {"$search": ["$s", "$pattern"]},
        "$orderby": {"$key": "$s", "$collation": "caseless"},
        "$return": [{"$call": ["nothing"]}, {"$count": {"$twice": "$also"}}, "$s"]})"_json,
                          {.registry = &registry});
  }();
  using names = std::set<std::string>;
  CHECK(compiled.operators == names{"$search", "$count", "$twice"});
  REQUIRE(compiled.externals.size() == 2);
  CHECK(compiled.externals[0].name == "pattern");
  CHECK(compiled.externals[1].name == "also");

  std::vector<std::string> answers(4);
  {
    std::vector<std::jthread> threads;
    threads.reserve(answers.size());
    for (std::size_t i = 0; i < answers.size(); ++i)
      threads.emplace_back([&, i] {
        const json::object externals{{"pattern", std::to_string(i)}, {"also", nullptr}};
        for (int round = 0; round < 200; ++round)
          answers[i] =
              to_json(results(compiled, R"(["0", "1", "2", "3"])"_json, {.externals = &externals}));
      });
  }
  for (std::size_t i = 0; i < answers.size(); ++i)
    CHECK(answers[i] == fmt::format(R"([[2,"{}"]])", i));
}

}  // namespace millrace::test
