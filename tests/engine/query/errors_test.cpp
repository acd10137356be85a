#include <fmt/format.h>

#include "tests/engine/query/query_support.hpp"

namespace millrace::test {
namespace {

std::string reason_of(std::string_view document, std::string_view input = "null",
                      const query::compile_options& options = {}) {
  return error_of(
             [&] { results(query::compile(parse_json(document), options), parse_json(input)); })
      .reason();
}

// The expression that ends a message.
std::string remedy_in(const std::string& reason) {
  return reason.substr(reason.find('{'));
}

}  // namespace

TEST_CASE("a malformed query is refused at the place of the fault") {
  check_answers({
      {R"([{"a": 1, "$not": 1}])", "JQ0001 /0"},
      {R"({"a/b": {"$nope": 1}})", "JQ0002 /a~1b"},
      {R"({"$distance": [1, 2]})", "JQ0002"},
      {R"({"$resample": [1, {}]})", "JQ0002"},
      {R"({"$sqrt": 4})", "JQ0002"},
      {R"({"$for": {"x": 1}, "$limit": 1, "$return": 1})", "JQ0002"},
      {R"([{"$query": "0.1", "$expr": 1}])", "JQ0002 /0"},
      {R"({"$eq": [1]})", "JQ0003 /$eq"},
      {R"({"$and": true})", "JQ0003 /$and"},
      {R"({"$eq": [1, 1], "$ne": [1, 2]})", "JQ0003"},
      {R"({"$map": [["a"]]})", "JQ0003 /$map/0"},
      {R"({"$for": {"x": 1}})", "JQ0003"},
      {R"({"$return": 1})", "JQ0003"},
      {R"({"$for": {"x": 1}, "$not": 1, "$return": 1})", "JQ0003"},
      {R"({"$for": {}, "$return": 1})", "JQ0003 /$for"},
      {R"({"$for": {"$x": 1}, "$return": 1})", "JQ0003 /$for/$x"},
      {R"({"$for": {"x": {"$at": "i"}}, "$return": 1})", "JQ0003 /$for/x"},
      {R"({"$for": {"x": {"$in": 1, "$size": 2}}, "$return": 1})", "JQ0003 /$for/x"},
      {R"({"$for": {"x": {"$in": 1, "$window": "sliding", "$size": 0}}, "$return": 1})",
       "JQ0003 /$for/x/$size"},
      {R"({"$let": {"x": {"$in": 1}}, "$return": 1})", "JQ0003 /$let/x"},
      {R"({"$fold": {"a": 1, "b": 2}, "$return": 1})", "JQ0003 /$fold"},
      {R"({"$for": {"x": 1}, "$orderby": [], "$return": 1})", "JQ0003 /$orderby"},
      {R"({"$for": {"x": 1}, "$orderby": [{"$key": 1, "$dir": "up"}], "$return": 1})",
       "JQ0003 /$orderby/0/$dir"},
      {R"({"$for": {"x": 1}, "$count": 1, "$return": 1})", "JQ0003 /$count"},
      {R"({"$some": {"x": 1}})", "JQ0003"},
      {R"({"$query": "0.1"})", "JQ0003"},
      {R"(["$9"])", "JQ0004 /0"},
      {R"({"$query": "0.1", "$expr": "$x["})", "JQ0004 /$expr"},
      {R"("$[?@.a == $x]")", "JQ0004"},
      {R"({"$for": {"x": 1}, "$as": {"y": {}}, "$return": 1})", "JQ0005 /$as/y"},
      {R"({"$query": 0.1, "$expr": 1})", "JQ0006 /$query"},
      {R"({"$for": {"x": 1}, "$let": {"x": 1}, "$return": 1})", "JQ0007 /$let/x"},
      {R"({"$for": {"x": {"$in": 1, "$at": "x"}}, "$return": 1})", "JQ0007 /$for/x/$at"},
      {R"({"$for": {"x": 1}, "$groupby": {"x": 1}, "$return": 1})", "JQ0007 /$groupby/x"},
      {R"({"$valid": [1, {}]})", "JQ0008 /$valid"},
      {R"({"$call": ["f"]})", "JQ0010 /$call"},
      {R"({"$for": {"x": 1}, "$orderby": {"$key": 1, "$collation": "c"}, "$return": 1})",
       "JQ0010 /$orderby/$collation"},
  });
}

TEST_CASE("a failure in a run points at the operand") {
  check_answers({
      {R"({"$add": [1, "2"]})", "JQ2001 /$add/1"},
      {R"({"$neg": {"$seq": [1, 2]}})", "JQ2001 /$neg"},
      {R"({"a": {"$seq": [1, 2]}})", "JQ2001 /a"},
      {R"({"$max": {"$seq": [1, "a"]}})", "JQ2001 /$max"},
      {R"({"$for": {"x": 1}, "$groupby": {"k": {"$seq": [1, 2]}}, "$return": 1})",
       "JQ2001 /$groupby/k"},
      {R"({"$subsequence": [1, {"$seq": []}]})", "JQ2001 /$subsequence/1"},
      {R"({"$index-of": [1, {"$seq": []}]})", "JQ2001 /$index-of/1"},
      {R"({"$range": [1, 1.5]})", "JQ2001 /$range/1"},
      {R"({"$idiv": [1, 0]})", "JQ2002 /$idiv"},
      {R"({"$mod": [1.5, 0]})", "JQ2002 /$mod"},
      {R"({"$every": {"x": 1}, "$satisfies": {"$seq": [1, 2]}})", "JQ2003 /$satisfies"},
      {R"({"$map": [[1, 2]]})", "JQ2004 /$map/0/0"},
      {R"({"$for": {"x": [null]}, "$orderby": "$x", "$return": 1})", "JQ2005 /$orderby"},
      {R"({"$for": {"x": [1, "a"]}, "$orderby": [1, "$x"], "$return": 1})", "JQ2005 /$orderby/1"},
      {R"({"$head": {"$for": {"x": [{}, {"k": 1}, {"k": "a"}]}, "$orderby": "$x.k", "$return": 1}})",
       "JQ2005 /$head/$orderby"},
      {R"({"$sort": {"$seq": [1, "a"]}})", "JQ2005 /$sort"},
      {R"([1, "$missing.a"])", "JQ2006 /1"},
      {R"({"$count": {"$range": [0, 1000000]}})", "JQ2007 /$count/$range"},
  });
}

TEST_CASE("what is not evaluated cannot fail") {
  check_answers({
      {R"({"$if": [true, 1, "$missing"]})", "[1]"},
      {R"({"$and": [0, "$missing"]})", "[false]"},
      {R"({"$or": [1, "$missing"]})", "[true]"},
      {R"({"$coalesce": [1, "$missing"]})", "[1]"},
      {R"({"$some": {"x": [1, 0]}, "$satisfies": {"$idiv": [1, "$x"]}})", "[true]"},
      {R"({"$head": {"$for": {"x": [0, 1]}, "$orderby": {"$neg": "$x"}, "$return": {"$idiv": [1, "$x"]}}})",
       "[1]"},
  });
}

TEST_CASE("schemas test and assert each item") {
  check_answers(
      {
          {R"({"$valid": [{"$seq": []}, false]})", "[true]"},
          {R"({"$valid": [1, {"$ref": "#/$defs/n", "$defs": {"n": {"type": "number"}}}]})",
           "[true]"},
          {R"({"$valid": [1, {"type": "numeral"}]})", "JQ0009 /$valid"},
          {R"({"$head": {"$assert": [{"$seq": [1, "a"]}, {"type": "number"}]}})", "JQ2008 /$head"},
          {R"({"$let": {"x": {"$seq": [1, 2]}}, "$as": {"x": {"type": "number"}}, "$return": "$x"})",
           "[1,2]"},
          {R"({"$for": {"x": [1, "a"]}, "$as": {"x": {"type": "number"}}, "$where": false, "$return": 1})",
           "JQ2008 /$as/x"},
      },
      {.schemas = json_schema()});
}

TEST_CASE("a misspelt name is answered with the nearest one") {
  using Catch::Contains;
  constexpr auto misspelt = R"({"$for": {"order": 1}, "$return": "$ordr.id"})";
  const query::compile_options closed{.externals = {{"least"}}};
  CHECK_THAT(reason_of(R"({"$summ": 1})"), Contains(R"(did you mean "$sum")"));
  CHECK_THAT(reason_of(R"({"$for": {"x": 1}, "$orderBy": 1, "$return": 1})"),
             Contains(R"("$orderby")"));
  CHECK_THAT(reason_of(misspelt), Contains(R"(did you mean "$order")"));
  CHECK(answer(misspelt, "null", closed) == "JQ0005 /$return");
  CHECK_THAT(reason_of(misspelt, "null", closed), Contains(R"(did you mean "$order")"));
  CHECK_THAT(reason_of(R"("$lest")", "null", closed), Contains(R"(did you mean "$least")"));
  CHECK(answer(R"("$least")", "null", closed) == "JQ2006");
}

TEST_CASE("the remedy for a null works when it is pasted in") {
  constexpr auto input = R"([{"n": 2}, {"n": null}, {"n": 1}])";
  const auto [shape, operand, expected] = GENERATE(table<std::string, std::string, std::string>({
      {R"({{"$sum": {}}})", R"("$[*].n")", "[3]"},
      {R"({{"$min": {}}})", R"("$[*].n")", "[1]"},
      {R"({{"$for": {{"d": "$[*]"}}, "$groupby": {{"k": 0}}, "$return": {{"$avg": {}}}}})",
       R"("$d.n")", "[1.5]"},
      {R"({{"$for": {{"d": "$[*]"}}, "$orderby": {}, "$return": "$d.n"}})", R"("$d.n")",
       "[null,1,2]"},
      {R"({{"$for": {{"d": "$[*]"}}, "$return": {{"$mul": [{}, 2]}}}})", R"("$d.n")", "[4,2]"},
  }));
  const auto remedy = remedy_in(reason_of(fmt::format(fmt::runtime(shape), operand), input));
  CHECK(answer(fmt::format(fmt::runtime(shape), remedy), input) == expected);
}

}  // namespace millrace::test
