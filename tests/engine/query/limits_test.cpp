#include <fmt/format.h>

#include "tests/engine/query/query_support.hpp"

namespace millrace::test {
namespace {

std::string repeated(std::string_view text, std::size_t times) {
  std::string all;
  while (times-- > 0) all += text;
  return all;
}

// Folds `step` over its own result `rounds` times.
std::string iterated(std::string_view start, std::string_view step, int rounds) {
  return fmt::format(
      R"({{"$count": {{"$fold": {{"a": {}}}, "$for": {{"i": {{"$range": [1, {}]}}}}, "$return": {}}}}})",
      start, rounds, step);
}

json::value nested(std::size_t depth, const std::function<json::value(json::value)>& wrap) {
  json::value document = 1;
  while (depth-- > 0) document = wrap(std::move(document));
  return document;
}

}  // namespace

TEST_CASE("each limit fires one past its bound") {
  check_answers(
      {
          {R"({"$count": {"$for": {"x": [1, 2]}, "$return": "$x"}})", "[2]"},
          {R"({"$count": {"$for": {"x": [1, 2, 3]}, "$return": "$x"}})", "JQ2009 /$count"},
          {R"({"$fold": {"a": 0}, "$for": {"x": [1, 2]}, "$return": {"$seq": ["$a", "$x"]}})",
           "JQ2009"},
          {R"({"$range": [1, 2]})", "[1,2]"},
          {R"({"$range": [1, 3]})", "JQ2007 /$range"},
          {R"({"$some": {"x": {"$range": [1, 1e15]}}, "$satisfies": {"$gt": ["$x", 9]}})",
           "[true]"},
      },
      {.limits = {.sequence_items = 2}});
  check_answers({{R"({"$range": [1, 2]})", "[1,2]"}, {R"({"$range": [1, 3]})", "JQ2009"}},
                {.limits = {.result_items = 2}});
  check_answers({{"[1, 2]", "[[1,2]]"}, {"[1, 2, 3]", "JQ2009 /2"}}, {.limits = {.steps = 3}});
  check_answers({{"[1]", "[[1]]"}, {"[[1]]", "JQ0011 /0/0"}}, {.limits = {.depth = 2}});
}

TEST_CASE("a limit on steps also bounds what takes no steps of its own") {
  const query::compile_options bounded{.limits = {.steps = 1000}};
  CHECK(
      answer(
          R"({"$for": {"w": {"$in": {"$range": [1, 9e15]}, "$window": "sliding", "$size": 1, "$step": 1e15}},
      "$return": 1})",
          "null", bounded) == "JQ2009 /$for/w/$in");
  const auto text = '"' + repeated("ab", 50'000) + '"';
  CHECK(answer(R"({"$search": ["$", "a[ab]{900}c"]})", text, bounded) == "JQ2009");
  CHECK(answer(R"({"$search": ["$", "ba+c"]})", text, bounded) == "[false]");
}

TEST_CASE("a limit is not put off like an error in a hoisted aggregate") {
  CHECK(answer(R"({"$for": {"x": 1}, "$groupby": {"k": 0}, "$return": {"$if": [false, {"$count":
      {"$for": {"y": "$x", "i": {"$range": [1, 9e15]}}, "$return": 1}}]}})",
               "null", {.limits = {.steps = 1000}})
            .starts_with("JQ2009"));
}

TEST_CASE("no short query exhausts memory") {
  const std::string endless = R"("$for": {"i": {"$range": [1, 9e15]}})";
  std::string lets = R"("v0": "x")";
  for (int i = 1; i < 64; ++i)
    lets += fmt::format(R"(, "v{0}": {{"$concat": ["$v{1}", "$v{1}"]}})", i, i - 1);
  for (
      const auto& document : {
          iterated(R"("x")", R"({"$concat": ["$a", "$a"]})", 64),
          iterated(R"("x")", R"({"$string-join": [{"$range": [1, 9]}, "$a"]})", 64),
          iterated(R"("xx")", R"({"$replace": ["$a", "x", "$a"]})", 64),
          iterated("1", R"(["$a", "$a"])", 64),
          iterated("1", R"({"l": "$a", "r": "$a"})", 64),
          iterated("1", R"({"$map": [["l", "$a"], ["r", "$a"]]})", 64),
          iterated("1", R"({"$seq": ["$a", "$a"]})", 64),
          R"({"$let": {)" + lets + R"(}, "$return": 1})",
          "{" + endless + R"(, "$return": "$i"})",
          "[{" + endless + R"(, "$return": "$i"}])",
          "{" + endless + R"(, "$orderby": "$i", "$return": 1})",
          "{" + endless + R"(, "$groupby": {"k": "$i"}, "$return": 1})",
          "{" + endless + R"(, "$groupby": {"k": 0}, "$return": "$i"})",
          R"({"$count": {"$distinct": {)" + endless + R"(, "$return": "$i"}}})",
          R"({"$reverse": {)" + endless + R"(, "$return": "$i"}})",
          R"({"$mean": {)" + endless + R"(, "$return": "$i"}})",
          R"({"$from-entries": {)" + endless + R"(, "$return": {"key": {"$string": "$i"}}}})",
          std::string{
              R"({"$for": {"w": {"$in": {"$range": [1, 9e15]}, "$window": "sliding", "$size": 1e15}}, "$return": 1})"},
      }) {
    INFO(document);
    CHECK(answer(document, "null",
                 {.registry = &every_pack(), .limits = {.memory_bytes = 1 << 20}}) == "JQ2009");
  }
}

TEST_CASE("memory that is no longer held can be used again") {
  CHECK(answer(iterated("1", R"(["$i", {"$concat": ["$i", "some text"]}])", 20'000), "null",
               {.limits = {.memory_bytes = 4096}}) == "[1]");
}

TEST_CASE("nothing nests past the stack") {
  CHECK(answer(iterated("1", R"(["$a"])", 500)) == "[1]");
  CHECK(answer(iterated("1", R"(["$a"])", 100'000)) == "JQ2007 /$count/$return");
  CHECK(answer(iterated("1", R"({"$entries": {"k": "$a"}})", 100'000)).starts_with("JQ2007"));

  const auto negated = [](json::value inner) { return json::object{{"$neg", std::move(inner)}}; };
  CHECK(results(query::compile(nested(254, negated)), nullptr) == json::array{1});
  CHECK(CODE_OF(query::compile(nested(300, negated))) == "JQ0011");

  json::object bindings;
  for (int i = 0; i < 10'000; ++i) bindings["v" + std::to_string(i)] = 1;
  CHECK(CODE_OF(query::compile(json::object{{"$for", bindings}, {"$return", 1}})) == "JQ0011");
  CHECK(results(query::compile(json::object{{"$let", bindings}, {"$return", 1}}), nullptr).size() ==
        1);
  for (const auto& path : {"$" + repeated("[*]", 10'000), "$" + repeated("[?@", 10'000),
                           "$[?" + repeated("(", 10'000)})
    CHECK(CODE_OF(query::compile(json::value(path))) == "JQ0011");
}

TEST_CASE("a query that would compile to too much is refused") {
  const json::array ones(200'000, 1);
  CHECK(CODE_OF(query::compile(ones)) == "JQ0011");
  CHECK(results(query::compile(json::object{{"$const", ones}}), nullptr).size() == 1);
  CHECK(CODE_OF(query::compile(json::array(300, R"({"$match": ["a", "a"]})"_json))) == "JQ0011");
}

TEST_CASE("a long text changes case as a short one does, wherever it is cut") {
  const auto lowered = [](const std::string& text) {
    const auto found = results(query::compile(R"({"$lower": "$"})"_json), json::value(text));
    return std::string{found.at(0).as_string()};
  };
  for (std::size_t before = 4088; before < 4098; ++before) {
    const std::string gap(before, ' ');
    CHECK(lowered(gap + "ΑΣΣ Σ Α'Σ'Α Σ") == gap + "ασς σ α'σ'α σ");
  }
  const std::string marks(10'000, '\'');
  CHECK(lowered("Α" + marks + "Σ" + marks) == "α" + marks + "ς" + marks);
  CHECK(lowered("Α" + marks + "Σ" + marks + "Α") == "α" + marks + "σ" + marks + "α");
}

TEST_CASE("a pattern that would be slow to compile is refused") {
  const auto search = [](const std::string& pattern) {
    return to_json(
        results(query::compile(R"({"$search": ["é", "$"]})"_json), json::value(pattern)));
  };
  CHECK(search("\\p{L}{1,50}") == "[true]");
  CHECK(CODE_OF(search("\\p{L}{100}")) == "JQ2007");
  CHECK(CODE_OF(search("[" + std::string{repeated("\\p{L}", 65)} + "]")) == "JQ2007");
}

TEST_CASE("a run gives up if freeing what it holds would pass its deadline") {
  const auto hoard = query::compile(R"({"$count": [{"$range": [1, 500000]}]})"_json);
  const auto with = [&](int ms) {
    return results(hoard, nullptr, {.time_left = [ms] { return std::chrono::milliseconds{ms}; }});
  };
  CHECK(CODE_OF(with(1)) == "MR2011");
  CHECK(to_json(with(1000)) == "[1]");
}

TEST_CASE("every long loop polls the interrupt hook") {
  // Each run has one loop long enough to use up the polls.
  json::object input{
      {"wide", json::array(1000, 1)},
      {"text", repeated("a ", 100'000)},
      {"deep", nested(100, [](const json::value& inner) { return json::array(1, inner); })}};
  const auto [document, polls] = GENERATE(table<std::string, int>({
      {R"({"$count": {"$range": [1, 1000000]}})", 100},
      {R"({"$some": {"a": {"$range": [1, 9e15]}}, "$satisfies": false})", 100},
      {R"({"$count": {"$for": {"a": "$.wide", "b": "$.wide", "c": "$.wide"}, "$return": 1}})", 100},
      {R"({"$ne": ["$.wide[*]", "$.wide[*]"]})", 100},
      {R"({"$count": "$.deep..*..*..*..*..*..*..x"})", 100},
      {R"({"$head": {"$sort": {"$reverse": {"$range": [1, 10000]}}}})", 60},
      {R"({"$for": {"i": {"$range": [1, 10000]}}, "$orderby": "$i", "$return": {"$idiv": [1, 0]}})",
       60},
      {R"({"$normalize-space": "$.text"})", 100},
      {R"({"$upper": "$.text"})", 10},
      {R"({"$replace": ["$.text", "a", ""]})", 100},
      {R"({"$irr": "$.wide[*]"})", 100},
  }));
  INFO(document);
  int left = polls;
  const auto interrupt = [&] {
    if (--left == 0) throw error{errc::timeout, "too slow"};
  };
  const auto compiled = query::compile(parse_json(document), {.registry = &every_pack()});
  CHECK(CODE_OF(results(compiled, input, {.interrupt = interrupt})) == "MR2011");
}

}  // namespace millrace::test
