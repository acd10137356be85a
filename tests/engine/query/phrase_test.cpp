#include <random>

#include <fmt/format.h>

#include "engine/query/aggregate.hpp"
#include "engine/query/hoist.hpp"
#include "engine/query/order.hpp"
#include "tests/engine/query/query_support.hpp"

namespace millrace::test {
namespace {

using namespace query;

constexpr std::string_view orders = R"([
  {"who": "b", "total": 5, "items": [{"price": 2}, {"price": 3}]},
  {"who": "a", "total": null, "items": []},
  {"who": "b", "total": 7, "items": [{"price": 7}]}])";

const compile_options shop{.input = input_kind::store, .collections = {"orders", "people"}};

// Makes up documents {"n": 0}, {"n": 1} and so on, and counts them.
struct numbered_source final : source {
  std::int64_t size = 0;
  std::int64_t served = 0;

  bool each_document(const scan& /*which*/, frame& run, sink out) override {
    for (std::int64_t n = 0; n < size; ++n) {
      ++served;
      if (!out(run.own(json::object{{"n", n}, {"pad", std::string(200, 'x')}}))) return false;
    }
    return true;
  }
};

struct streamed {
  std::string results;
  std::int64_t served;
};

// Runs over 20,000 documents with memory for about a hundred.
streamed stream(std::string_view document) {
  numbered_source documents;
  documents.size = 20'000;
  const auto compiled = compile(
      parse_json(document), {.input = input_kind::collection, .limits = {.memory_bytes = 50'000}});
  auto found = to_json(results_of(compiled, {.input = &documents}));
  return {std::move(found), documents.served};
}

std::string grouped(std::string_view result) {
  return fmt::format(R"({{"$for": {{"o": "$[*]"}}, "$groupby": {{"k": "$o.who"}}, "$return": {}}})",
                     result);
}

}  // namespace

TEST_CASE("consumers stop the scan early") {
  CHECK(stream(R"({"$head": "$[*].n"})").served == 1);
  CHECK(stream(R"({"$exists": "$[?@.n == 4]"})").served == 5);
  CHECK(stream(R"({"$some": {"d": "$"}, "$satisfies": {"$gt": ["$d.n", 8]}})").served == 10);
  CHECK(stream(R"({"$every": {"d": "$[*]"}, "$satisfies": {"$lt": ["$d.n", 2]}})").served == 3);
  const auto page =
      stream(R"({"$subsequence": [{"$for": {"d": "$[*]"}, "$return": "$d.n"}, 3, 2]})");
  CHECK(page.results == "[3,4]");
  CHECK(page.served == 5);
}

TEST_CASE("aggregates, groups and windows over a sort take little memory") {
  CHECK(stream(R"({"$sum": "$[*].n"})").results == "[199990000]");
  CHECK(stream(R"({"$for": {"d": "$[*]"}, "$groupby": {"k": {"$mod": ["$d.n", 2]}},
      "$return": [{"$count": "$d"}, {"$max": "$d.n"}]})")
            .results == "[[10000,19998],[10000,19999]]");
  CHECK(stream(R"({"$subsequence": [{"$for": {"d": "$[*]"},
      "$orderby": {"$key": "$d.n", "$dir": "desc"}, "$return": "$d.n"}, 1, 2]})")
            .results == "[19998,19997]");
  CHECK(CODE_OF(stream(R"({"$for": {"d": "$[*]"}, "$orderby": "$d.n", "$return": "$d.n"})")) ==
        "JQ2009");
  CHECK(CODE_OF(stream(R"("$[0]")")) == "JQ2009");
}

TEST_CASE("a window over a sort is that part of the whole sort") {
  std::mt19937 random{2};
  for (int round = 0; round < 200; ++round) {
    json::array documents;
    for (auto left = random() % 30; left > 0; --left) {
      json::object document{{"tags", json::array(random() % 3, left)}};
      if (random() % 5 != 0) document["k"] = random() % 6;
      documents.emplace_back(std::move(document));
    }
    const auto sorted = fmt::format(
        R"({{"$for": {{"d": "$[*]"}}, "$orderby": {{"$key": "$d.k", "$dir": "{}"}}, {} "$return": {}}})",
        round % 2 == 0 ? "asc" : "desc", round % 5 == 0 ? R"("$count": "i",)" : "",
        round % 3 == 0 ? R"("$d")" : R"("$d.tags[*]")");
    const auto window = fmt::format("{}, {}", random() % 8, random() % 8);
    const auto input = to_json(documents);
    REQUIRE(answer(fmt::format(R"({{"$subsequence": [{}, {}]}})", sorted, window), input) ==
            answer(fmt::format(
                       R"({{"$let": {{"all": {}}}, "$return": {{"$subsequence": ["$all", {}]}}}})",
                       sorted, window),
                   input));
  }
}

TEST_CASE("aggregates over a group are hoisted where that cannot change them") {
  const auto [result, hoisted, keeps_tuples,
              expected] = GENERATE(table<std::string, std::size_t, bool, std::string>({
      {R"({"$count": "$o"})", 1, false, "[2,1]"},
      {R"({"$sum": "$o.items[*].price"})", 1, false, "[12,0]"},
      {R"({"$let": {"n": {"$count": "$o"}}, "$where": {"$gt": ["$n", 1]}, "$return": {"$avg": "$o.total"}})",
       2, false, "[6]"},
      {R"({"$sum": {"$for": {"x": "$o", "i": "$x.items"}, "$where": {"$gt": ["$i.price", 2]}, "$return": "$i.price"}})",
       1, false, "[10,0]"},
      {R"({"$if": [{"$eq": ["$k", "b"]}, {"$sum": "$o.total"}, 0]})", 1, false, "[12,0]"},
      {R"({"$sum": "$o.total"})", 1, false, "JQ2001 /$return/$sum"},
      {R"([{"$count": "$o"}, "$o.total"])", 1, true, "[[2,5,7],[1,null]]"},
      {R"({"$max": {"$for": {"x": "$o"}, "$return": "$k"}})", 0, true, R"(["b","a"])"},
      {R"({"$sum": {"$for": {"x": "$o"}, "$return": {"$count": "$o"}}})", 1, true, "[4,1]"},
      {R"({"$sum": {"$for": {"x": {"$in": "$o", "$at": "i"}}, "$return": "$i"}})", 0, true,
       "[1,0]"},
      {R"({"$for": {"m": [1, 2]}, "$return": {"$sum": {"$for": {"x": "$o"}, "$return": "$m"}}})", 0,
       true, "[2,4,1,2]"},
      {R"({"$count": {"$head": "$o"}})", 0, true, "[1,1]"},
  }));
  INFO(result);
  const auto compiled = compile(parse_json(grouped(result)), one_collection);
  const auto& group = *compiled.root->as<phrase>()->group;
  CHECK(group.aggregates.size() == hoisted);
  CHECK(group.collected.empty() != keeps_tuples);
  CHECK(answer(grouped(result), orders, one_collection) == expected);
}

TEST_CASE("groups can come in the order of their keys") {
  const auto compiled = compile(parse_json(grouped(R"("$k")")));
  CHECK(to_json(results(compiled, parse_json(orders))) == R"(["b","a"])");
  CHECK(to_json(results(compiled, parse_json(orders), {.groups_by_key = true})) == R"(["a","b"])");
}

TEST_CASE("a phrase can be driven one document at a time") {
  const auto compiled = compile(R"({"$for": {"o": "$.orders[?@.total > 0]", "i": "$o.items"},
      "$where": {"$gt": ["$i.price", 2]}, "$groupby": {"k": "$o.who"}, "$orderby": {"$sum": "$i.price"},
      "$return": {"who": "$k", "most": {"$max": "$i.price"}}})"_json,
                                shop);
  const auto& clauses = *compiled.root->as<phrase>();
  const auto& group = *clauses.group;
  const auto* driver = driving_scan(clauses);
  REQUIRE(driver != nullptr);
  CHECK(driver->collection == "orders");
  CHECK(!reads_input(*clauses.result));

  frame run{compiled};
  json::array shares;
  const auto documents = parse_json(orders);
  for (const auto& document : documents.as_array())
    each_tuple_of(clauses, *driver, item::borrow(document), run, [&] {
      shares.push_back(*single(*group.keys[0].value, run));
      shares.push_back(*single(*group.aggregates[0].argument, run));
      return true;
    });
  CHECK(to_json(shares) == R"(["b",3,"b",7])");

  run.set(group.keys[0].slot, run.own("z"));
  run.set(group.aggregates[0].slot, item::integer(4));
  run.set(group.aggregates[1].slot, item{});
  CHECK(to_json(*single(*clauses.result, run)) == R"({"who":"z"})");
  const auto key = order_key(clauses.order[0], run);
  const json::value text = "x";
  CHECK(std::is_lt(compare_keys(clauses.order[0], nullptr, key.get())));
  CHECK(CODE_OF(compare_keys(clauses.order[0], key.get(), &text)) == "JQ2005");

  run.set(group.aggregates[1].slot,
          error_of([&] { check_extreme(nullptr, *group.aggregates[1].argument); }));
  CHECK(error_of([&] { single(*clauses.result, run); }).details().doc_path == "/$return/most/$max");
}

TEST_CASE("aggregates over the input are split from the rest of a query") {
  const auto split = hoist_over_input(compile(R"({"n": {"$count": "$.orders[*]"}, "total": {"$sum":
      {"$for": {"o": "$.orders"}, "$where": {"$gt": ["$o.total", 0]}, "$return": "$o.total"}}})"_json,
                                              shop));
  REQUIRE(split);
  const auto documents = parse_json(orders);
  frame run{split->rest};
  for (const auto& aggregate : split->aggregates) {
    CHECK(aggregate.scanned.collection == "orders");
    running_aggregate state{*aggregate.function, *aggregate.argument};
    for (const auto& document : documents.as_array()) {
      run.set(aggregate.document, item::borrow(document));
      state.feed(run);
    }
    run.set(aggregate.slot, state.outcome(run));
  }
  CHECK(to_json(*single(*split->rest.root, run)) == R"({"n":3,"total":12})");

  for (
      const auto* document :
      {R"(1)", R"([{"$count": "$.orders[*]"}, "$.people[0]"])",
       R"({"$count": {"$tail": "$.orders[*]"}})",
       R"({"$count": {"$for": {"o": "$.orders[*]", "p": "$.people[*]"}, "$return": 1}})",
       R"({"$for": {"m": [1, 2]}, "$return": {"$sum": {"$for": {"o": "$.orders[*]"}, "$return": "$m"}}})"})
    CHECK(!hoist_over_input(compile(parse_json(document), shop)));
}

TEST_CASE("a store's collections are checked, reported and readable whole") {
  const auto unknown = error_of([] { compile(R"({"n": {"$count": "$.order[*]"}})"_json, shop); });
  CHECK(unknown.id() == "JD2004");
  CHECK(unknown.details().doc_path == "/n/$count");
  CHECK_THAT(unknown.reason(), Catch::Contains(R"(did you mean "orders")"));
  CHECK(compile("$.people[*].name", shop).collections == std::set<std::string>{"people"});
  CHECK(compile("$..name", shop).collections.size() == 2);
  CHECK(answer(R"(["$", "$.orders", "$.orders[-1]", "$.*[0]"])", R"({"orders": [1, 2]})", shop) ==
        R"([[{"orders":[1,2],"people":[]},[1,2],2,1]])");
  CHECK(answer(R"({"$for": {"d": "$"}, "$return": ["$d"]})", "[[1, 2]]", one_collection) ==
        "[[[1,2]]]");
  CHECK(answer(R"({"$for": {"d": "$[*]"}, "$return": ["$d"]})", "[[1, 2]]", one_collection) ==
        "[[1],[2]]");
}

TEST_CASE("a front end can build a tree with the order of SQL") {
  auto compiled = compile(R"({"$for": {"d": "$[*]"}, "$orderby": "$d.k", "$return": "$d.k"})"_json);
  auto clauses = *compiled.root->as<phrase>();
  clauses.order[0].mode = order_mode::sql;
  compiled.root = make_node(std::move(clauses), "");
  CHECK(to_json(results(
            compiled,
            R"([{"k": "a"}, {"k": 2}, {"k": {}}, {"k": null}, {"k": true}, {"k": 0}])"_json)) ==
        R"([null,0,true,2,"a",{}])");
}

TEST_CASE("a document passes through a query without being copied") {
  const auto documents = parse_json(orders);
  const auto compiled = compile(R"({"$for": {"o": "$[*]"}, "$where": {"$eq": ["$o.who", "a"]},
      "$orderby": "$o.who", "$return": "$o"})"_json,
                                one_collection);
  value_source input{documents};
  frame run{compiled, {.input = &input}};
  CHECK(single(*compiled.root, run).get() == &documents.at(1));
}

}  // namespace millrace::test
