#include "millrace/validation.hpp"

#include <atomic>
#include <thread>

#include "tests/support/support.hpp"

using namespace millrace;
using namespace millrace::test;

namespace {

bool accepts(const json::value& schema, const json::value& document) {
  return json_schema()(schema)(document).empty();
}

/// Checks rows of a schema, documents that it accepts and documents that it rejects.
void check_verdicts(const json::value& rows) {
  for (const auto& row : rows.as_array()) {
    const auto validate = json_schema()(row.at(0));
    for (const bool valid : {true, false})
      for (const auto& document : row.at(valid ? 1 : 2).as_array()) {
        INFO(to_json(row.at(0)) << " given " << to_json(document));
        CHECK(validate(document).empty() == valid);
      }
  }
}

/// A schema of `links` definitions, each of which refers `width` times to the next.
json::value chain(int links, std::size_t width) {
  json::object definitions;
  for (int i = 0; i < links; ++i) {
    const json::value next = json::object{{"$ref", "#/$defs/" + std::to_string(i + 1)}};
    definitions[std::to_string(i)] = json::object{{"allOf", json::array(width, next)}};
  }
  definitions[std::to_string(links)] = R"({"type":"integer"})"_json;
  return json::object{{"$ref", "#/$defs/0"}, {"$defs", definitions}};
}

}  // namespace

TEST_CASE("numbers are compared exactly") {
  check_verdicts(R"([
    [{"type":"integer"}, [1.0, 18446744073709551615, 1e300], [1.5, "1"]],
    [{"multipleOf":0.01}, [19.99, -0.07, 0, 1e21, 18446744073709551615], [19.991, 1e-300]],
    [{"multipleOf":2}, [4, 9007199254740994, -9223372036854775808], [4.5, 9007199254740993]],
    [{"multipleOf":250}, [1000, 750], [100, 25]],
    [{"maximum":5}, [5], [9223372036854775808, 5.000000000000001]],
    [{"maximum":9007199254740992}, [9007199254740992], [9007199254740993]],
    [{"exclusiveMaximum":18446744073709551616}, [18446744073709551615], [18446744073709551616]],
    [{"minimum":9223372036854775808}, [9223372036854775808], [9223372036854775807, -1]],
    [{"enum":[9007199254740993]}, [9007199254740993], [9007199254740992]],
    [{"const":18446744073709551615}, [18446744073709551615], [-1, 18446744073709551614]],
    [{"uniqueItems":true}, [[9007199254740992, 9007199254740993], [[1,[2]], [[1],2], [[1,2]]]], []],
    [{"maxLength":1e30}, ["a"], []]
  ])"_json);
  CHECK(accepts(R"({"type":"integer","enum":[1],"const":1,"multipleOf":1})"_json, 1.0));
  CHECK_FALSE(accepts(R"({"uniqueItems":true})"_json, json::array{0, -0.0}));
}

TEST_CASE("a NUL is a character like any other") {
  check_verdicts(R"([
    [{"maxLength":2}, ["é\u0000", "😀😀"], ["a\u0000b"]],
    [{"required":["a\u0000b"]}, [{"a\u0000b":1}], [{"a":1}]],
    [{"properties":{"a":true},"additionalProperties":false}, [{"a":1}], [{"a\u0000b":1}]],
    [{"propertyNames":{"enum":["a"]}}, [{"a":1}], [{"a":1,"a\u0000":1}]],
    [{"pattern":"^a$"}, ["a"], ["a\u0000b"]],
    [{"type\u0000":"string"}, [1], []]
  ])"_json);
}

TEST_CASE("patterns mean what they do in ECMA-262") {
  check_verdicts(R"([
    [{"pattern":"^.$"}, ["é", "😀"], ["\n", "\r", "\u2028", "a\n"]],
    [{"pattern":"^\\s[\\s-]$"}, ["\u000b\u00a0", "\ufeff-"], ["\u200b ", " a"]],
    [{"pattern":"^\\S[^\\S]$"}, ["é\u3000"], ["\u00a0 ", "aa"]],
    [{"pattern":"^[\\w-.]\\d$"}, ["-1", ".1"], ["é1", "a٣"]],
    [{"pattern":"^\\u00e9\\u{1F600}\\ud83d\\ude00\\cj\\0[\\b]\\/$"}, ["é😀😀\n\u0000\b/"], []],
    [{"pattern":"^[^]$|[]"}, ["\n"], ["", "ab"]],
    [{"pattern":"^[[:alpha:]\\]$"}, [":]"], ["b", "b]"]],
    [{"pattern":"^(?<x>\\p{Lu})\\P{Letter}\\p{Script=Greek}$"}, ["É1α"], ["é1α", "É1a"]],
    [{"pattern":"\\B"}, ["ab"], ["aéa"]],
    [{"patternProperties":{"^.$":false}}, [{"ab":1}], [{"é":1}]]
  ])"_json);
}

TEST_CASE("formats are asserted on strings") {
  check_verdicts(R"([
    [{"format":"date"}, ["2024-02-29", {}], ["2023-02-29", "1900-02-29", "2024-13-01", "24-1-1"]],
    [{"format":"time"}, ["09:30:00.5z", "23:59:60Z", "15:59:60-08:00", "01:29:60+01:30"],
     ["09:30:00", "24:00:00Z", "22:59:60Z", "09:30:00+24:00"]],
    [{"type":["string","null"],"format":"date-time"}, [null, "2030-01-31t09:30:00.123+01:00"],
     ["2030-01-31", "2030-01-31 09:30:00Z", "2030-04-31T09:30:00Z", "2030-01-31T09:30:00Z\n"]],
    [{"format":"email"}, ["a.b+c@d-e.org", "\"a @[\"@b", "a@[127.0.0.1]", "a@[IPv6:::1]"],
     ["x", "a..b@c", ".a@b", "a@b=c", "a@-b", "a@[127.0.0.300]", "a@[IPv6:1]", "a@b\u0000"]],
    [{"format":"uuid"}, ["2EB8AA08-aa98-11ea-b4aa-73b441d16380"], ["2eb8aa08aa9811eab4aa73b441d16380"]],
    [{"format":"uri"}, ["https://u:p@a.b:80/c%20d?e=/#f", "urn:a:b", "ldap://[::1]/c", "file:///a"],
     ["/a", "//a/b", "http://a b", "http://a/%zz", "http://[1]/", "http://a:b/", "http://é"]],
    [{"format":"colour"}, ["anything"], []]
  ])"_json);
  CHECK(json_schema({.assert_formats = false})(R"({"format":"email"})"_json)("x").empty());
}

TEST_CASE("the draft decides what a keyword means") {
  check_verdicts(R"([
    [{"prefixItems":[{"type":"string"}],"items":false}, [["a"]], [[1], ["a", "b"]]],
    [{"items":[{"type":"string"}],"additionalItems":false}, [["a"]], [[1], ["a", "b"]]],
    [{"dependentRequired":{"a":["b"]}}, [{"a":1,"b":1}], [{"a":1}]],
    [{"dependencies":{"a":["b"],"c":false}}, [{"a":1,"b":1}], [{"a":1}, {"c":1}]],
    [{"$ref":"#/definitions/a","maximum":5,"definitions":{"a":{"minimum":1}}}, [3], [0, 6]],
    [{"$ref":"#/definitions/a","maximum":5,"definitions":{"a":{"minimum":1}},
      "$schema":"http://json-schema.org/draft-07/schema#"}, [6], [0]],
    [{"$ref":"#/x-parts/a","x-parts":{"a":{"minimum":1}},"x-entity":{"type":"strng"}}, [1], [0]],
    [{"$id":"http://a/b/c","$ref":"../d#e","$defs":{"d":{"$id":"/d","$anchor":"e","minimum":1}}},
     [1], [0]]
  ])"_json);
}

TEST_CASE("a schema that cannot be honoured is refused at its place") {
  const auto rows = R"json([
    [3, ""], [{"properties":{"a/b":{"type":"strng"}}}, "/properties/a~1b/type"],
    [{"type":[]}, "/type"], [{"minimum":"3"}, "/minimum"], [{"multipleOf":0}, "/multipleOf"],
    [{"exclusiveMinimum":true}, "/exclusiveMinimum"], [{"minLength":-1}, "/minLength"],
    [{"maxItems":1.5}, "/maxItems"], [{"required":true}, "/required"], [{"enum":1}, "/enum"],
    [{"required":[1]}, "/required"], [{"anyOf":[]}, "/anyOf"], [{"allOf":[1]}, "/allOf/0"],
    [{"uniqueItems":1}, "/uniqueItems"], [{"format":1}, "/format"], [{"$ref":1}, "/$ref"],
    [{"items":[true],"prefixItems":[true]}, "/items"],
    [{"$schema":"http://json-schema.org/draft-04/schema#"}, "/$schema"],
    [{"unevaluatedProperties":false}, "/unevaluatedProperties"],
    [{"$ref":"other.json"}, "/$ref"], [{"$ref":"#/a"}, "/$ref"], [{"$ref":"#a"}, "/$ref"],
    [{"$defs":{"a":{"$anchor":"x"},"b":{"$anchor":"x"}}}, "/$defs/b/$anchor"],
    [{"pattern":"("}, "/pattern"], [{"pattern":"a(?=b)"}, "/pattern"],
    [{"pattern":"(a)\\1"}, "/pattern"], [{"pattern":"(?i)a"}, "/pattern"],
    [{"pattern":"\\Aa"}, "/pattern"], [{"pattern":"a\\"}, "/pattern"],
    [{"pattern":"a{01}"}, "/pattern"], [{"pattern":"\\p{C}"}, "/pattern"],
    [{"patternProperties":{"[":true}}, "/patternProperties"]
  ])json"_json;
  for (const auto& row : rows.as_array()) {
    INFO(to_json(row));
    const auto refusal = error_of([&] { json_schema()(row.at(0)); });
    CHECK(refusal.id() == "JD0005");
    CHECK(refusal.details().doc_path == std::string{row.at(1).as_string()});
  }
}

TEST_CASE("references that loop without consuming anything are refused") {
  const auto schema = parse_json(
      GENERATE(R"({"$ref":"#"})", R"({"anyOf":[true,{"$ref":"#"}]})", R"({"not":{"$ref":"#"}})",
               R"({"if":true,"else":{"$ref":"#"}})", R"({"dependentSchemas":{"a":{"$ref":"#"}}})",
               R"({"$defs":{"a":{"$ref":"#/$defs/b"},"b":{"$ref":"#/$defs/a"}}})"));
  CHECK_THAT(error_of([&] { json_schema()(schema); }).reason(), Catch::Contains("loops back"));
}

TEST_CASE("hard input ends quickly") {
  CHECK(accepts(R"({"pattern":"^[a-z]+$"})"_json, json::string(100'000, 'a')));
  CHECK_FALSE(accepts(R"({"pattern":"^(a+)+$"})"_json, json::string(std::string(1000, 'a') + '!')));

  json::array items;
  for (int i = 0; i < 100'000; ++i) items.push_back(json::object{{"id", i}});
  CHECK(accepts(R"({"uniqueItems":true})"_json, items));

  CHECK(accepts(chain(100, 2), 1));
  CHECK_FALSE(accepts(chain(100, 2), "a"));
  CHECK(CODE_OF(accepts(chain(5000, 1), 1)) == "MR2002");

  const auto nested = [](const char* core) {
    return parse_json(std::string(max_document_depth, '[') + core +
                      std::string(max_document_depth, ']'));
  };
  const auto branching = R"({"oneOf":[{"type":"null"},
    {"type":"array","items":{"$ref":"#"}}, {"items":{"$ref":"#"},"const":0}]})"_json;
  CHECK(accepts(branching, nested("null")));
  CHECK_FALSE(accepts(branching, nested("1")));
}

TEST_CASE("findings name the place, the keyword and the fault") {
  const auto validate = json_schema()(R"({
    "required":["id","name"], "additionalProperties":false,
    "properties":{
      "a/b":{"items":{"$ref":"#/$defs/count"}},
      "state":{"allOf":[{"enum":["new","paid"]},{"minLength":4}]},
      "note":{"anyOf":[{"type":"null"},{"type":"string"}]},
      "size":{"if":{"type":"string"},"then":false,"else":{"maximum":3}}},
    "$defs":{"count":{"type":"integer","minimum":0}}})"_json);
  CHECK(to_json(validate(R"({"a/b":[1,"2",-3],"state":"old","note":1,"size":4,"x":1})"_json)) ==
        to_json(R"([
    {"path":"","keyword":"required","message":"must have the member \"id\""},
    {"path":"","keyword":"required","message":"must have the member \"name\""},
    {"path":"/x","keyword":"additionalProperties","message":"is not allowed"},
    {"path":"/a~1b/1","keyword":"type","message":"must be an integer, but is a string"},
    {"path":"/a~1b/2","keyword":"minimum","message":"must be at least 0, but is -3"},
    {"path":"/state","keyword":"enum","message":"must be one of [\"new\",\"paid\"], but is \"old\""},
    {"path":"/state","keyword":"minLength","message":"must have at least 4 characters, but has 3"},
    {"path":"/note","keyword":"anyOf","message":"must match at least one of the schemas in \"anyOf\""},
    {"path":"/size","keyword":"maximum","message":"must be at most 3, but is 4"}])"_json));
  CHECK(validate(json::object{{"a/b", json::array(1000, "x")}}).size() == 20);
}

TEST_CASE("threads share one validator") {
  const auto validate = json_schema()(R"({"items":{"pattern":"^a","format":"email"}})"_json);
  std::atomic<std::size_t> findings = 0;
  {
    std::vector<std::jthread> threads(4);
    for (auto& thread : threads)
      thread = std::jthread{[&] {
        for (int i = 0; i < 500; ++i) findings += validate(R"(["a@b", "b@c", "a"])"_json).size();
      }};
  }
  CHECK(findings == 4000);  // Two for each of the 2,000 calls.
}
