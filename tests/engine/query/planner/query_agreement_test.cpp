// The store must give the evaluator's answer, whatever it pushes down.
#include <fstream>

#include "tests/engine/query/planner/random_query.hpp"
#include "tests/support/query_suite.hpp"
#include "tests/support/setting.hpp"
#include "tests/support/shop.hpp"

namespace millrace::test {
namespace {

// The items, or else the error's code.
json::value outcome_of(const std::function<json::array()>& run) {
  try {
    return run();
  } catch (const error& failure) {
    return json::value(failure.id());
  }
}

std::string shown(const json::value& value) {
  try {
    return to_json(value);
  } catch (const error&) {
    return "something that is not finite";
  }
}

json::value members_typed(const json::value& as, bool nullable) {
  json::object members;
  for (const auto& [name, type] : as.as_object())
    members[name] =
        json::object{{"type", nullable ? json::value(json::array{type, "null"}) : type}};
  return members;
}

// A store of random documents. The seed also picks its indexes, its types and its keys.
struct world {
  explicit world(std::uint64_t seed)
      : random{seed, seed % 3 == 0}, model(model_for(seed)), db{open(seed)} {
    for (const auto* name : {"a", "b", "c"}) {
      const auto stored = db.collection(name);
      for (std::size_t tries = 0, kept = 0; tries < 60 && kept < 14; ++tries) {
        try {
          stored.insert(random.document(seed % 11 == 0));
          ++kept;
        } catch (const error&) {
          continue;  // The key, the schema or a typed column refuses it.
        }
      }
      input.as_object()[name] = stored.all().to_array();
    }
  }

  static json::value model_for(std::uint64_t seed) {
    const auto types = R"({"n": "integer", "r": "number", "s": "string", "b": "boolean"})"_json;
    const auto unions =
        R"({"n": {"type": ["integer", "string"]}, "r": {"type": ["number", "string"]},
                            "s": {"type": ["string", "number", "boolean"]}})"_json;
    const json::array members{json::object{}, members_typed(types, false),
                              members_typed(types, true), unions};
    const auto indexes = R"([{"name": "n", "path": "$.n"}, {"name": "r", "path": "$.r"},
      {"name": "s", "path": "$.s"}, {"name": "bu", "path": ["$.b", "$.u"]},
      {"name": "k", "path": "$.o.k"}, {"name": "t", "path": "$.t[-1]"}])"_json;
    json::object collections;
    for (const auto* name : {"a", "b", "c"}) {
      const auto variant = seed + collections.size() * (seed / 4);
      json::object one{{"schema", json::object{{"properties", members[variant % 4]}}},
                       {"key", nullptr},
                       {"identity", "integer"}};
      for (const auto* member : {"id", "n", "r", "s", "b", "u", "x"})  // So that SQL may name it.
        one["schema"].at("properties").as_object().emplace(member, json::object{});
      if (seed % 5 != 0) one["indexes"] = indexes;
      if (const auto keys = (seed / 2 + collections.size()) % 8; keys < 4) {
        one.erase("identity");
        one["key"] = "/id";
        if (keys < 3)
          one["schema"].at("properties").as_object()["id"] =
              json::object{{"type", std::array{"string", "integer", "number"}[keys]}};
      }
      collections[name] = one;
    }
    return {{"$model", "0.1"}, {"collections", collections}};
  }

  store open(std::uint64_t seed) const {
    options settings;
    if (seed % 7 < 2) settings.compile_schema = nullptr;
    return store::open(model, settings);
  }

  json::array evaluate(const json::value& written, const json::object& externals) const {
    return evaluate_over(input, db, written, externals);
  }

  random_query random;
  json::value model;
  store db;
  json::value input = json::object{};
};

// The store may spare a query an error only by not evaluating some tuple.
bool can_skip_tuples(const json::value& written) {
  const auto text = to_json(written);
  return std::ranges::any_of(
      std::array{"$where", "$subsequence", "$head", "$exists", "$empty"},
      [&](const char* word) { return text.find(word) != std::string::npos; });
}

// A SELECT can find the greatest of arrays and objects, which the evaluator refuses to.
bool ranks_structures(const json::value& found) {
  return found.is_array() && std::ranges::any_of(found.get_array(), [](const json::value& row) {
           const auto* greatest = resolve(row, pointer{"hi"});
           return greatest != nullptr && greatest->is_structured();
         });
}

// The path with each `$` outside its strings moved to the collection's first document.
json::value from_first_document(std::string_view path) {
  std::string moved;
  char quote = 0;
  for (std::size_t i = 0; i < path.size(); ++i) {
    const char c = path[i];
    moved += c;
    if (c == '\\') moved += path[++i];
    if (c == '$' && quote == 0) moved += "[0]";
    if (quote == 0 ? c == '\'' || c == '"' : c == quote) quote = quote == 0 ? c : '\0';
  }
  return json::value(moved);
}

}  // namespace

TEST_CASE("the store passes the collection cases of the query suite") {
  const auto folder = shared_path("conformance/query");
  if (!folder) return;
  std::size_t cases = 0;
  for (const auto& suite : query_suites(*folder)) {
    if (suite.contains("model")) continue;
    const json::object rows{{"schema", suite.at("schema")},
                            {"indexes", suite.at("indexes")},
                            {"key", nullptr},
                            {"identity", "integer"}};
    // The suite's documents break their schemas on purpose.
    const auto db = store::open({{"$model", "0.1"}, {"collections", json::object{{"rows", rows}}}},
                                {.compile_schema = nullptr});
    for (const auto& one : suite.at("documents").as_array()) db.collection("rows").insert(one);
    cases += check_cases(suite, [&](const json::value& query, const json::object& externals) {
      return db.collection("rows").query(query, {externals}).to_array();
    });
  }
  CHECK(cases == 99);
}

TEST_CASE("the store passes the JSONPath compliance suite") {
  const auto file = shared_path("conformance/jsonpath/cts.json");
  if (!file) return;
  const auto db = store::open(shop_model());
  const auto notes = db.collection("notes");
  const auto check = [&](const json::object& example, const json::value& selector,
                         const json::array& documents) {
    json::array keys;
    for (const auto& one : documents) keys.push_back(notes.insert(one));
    const json::value found = notes.query(selector).to_array();
    const auto right = example.contains("result") ? json::array(1, example.at("result"))
                                                  : example.at("results").as_array();
    CHECK(std::ranges::any_of(right, [&](const auto& one) { return json_equal(found, one); }));
    for (const auto& key : keys) notes.remove(key);
  };
  const auto suite = parse_json(read_file(*file));
  CHECK(suite.at("tests").as_array().size() == 703);
  for (const auto& entry : suite.at("tests").as_array()) {
    const auto& example = entry.as_object();
    const auto& selector = example.at("selector");
    INFO(to_json(selector));
    if (!example.contains("invalid_selector")) {
      const auto& input = example.at("document");
      check(example, from_first_document(selector.as_string()), json::array(1, input));
      if (input.is_array()) check(example, selector, input.get_array());
    } else if (selector.as_string().starts_with('$')) {
      CHECK(CODE_OF(notes.query(selector)) == "JQ0004");
    } else {
      CHECK(notes.query(selector).next() == selector);  // Text, not a path.
    }
  }
}

// MILLRACE_QUERIES sets the count, and MILLRACE_QUERY_SEED the first store's seed.
// MILLRACE_QUERY_LOG names a file for second_opinion.mjs.
TEST_CASE("the store agrees with the evaluator on random queries over untidy documents") {
  constexpr std::size_t per_store = 50;
  const auto count = setting("MILLRACE_QUERIES", 4000);
  const auto first = setting("MILLRACE_QUERY_SEED", 0);
  std::ofstream log;
  if (const auto* name = std::getenv("MILLRACE_QUERY_LOG")) log.open(name);
  std::map<std::string, std::size_t> tally;
  for (std::uint64_t seed = first; seed < first + count / per_store; ++seed) {
    world at{seed};
    if (log.is_open()) log << to_json(json::object{{"input", at.input}}) << '\n';
    for (std::size_t i = 0; i < per_store; ++i) {
      const auto written = i % 4 == 3 ? at.random.select() : at.random.query();
      const query_options settings{.externals = {{"p", at.random.value()}}};
      const auto expected = outcome_of([&] { return at.evaluate(written, settings.externals); });
      const auto found = outcome_of([&] { return at.db.query(written, settings).to_array(); });
      const bool agree = json_equal(found, expected);
      const bool spared =
          expected.is_string() && (can_skip_tuples(written) || ranks_structures(found));
      if (!agree && !spared && !(expected.is_string() && found.is_string()))
        FAIL_CHECK("seed " << seed << ": " << to_json(written) << " with "
                           << to_json(settings.externals) << "\nevaluator: " << shown(expected)
                           << "\nstore: " << shown(found) << '\n'
                           << to_json(at.db.explain(written, settings)));
      ++tally[!agree                         ? found.is_string() ? "another error" : "error spared"
              : expected.is_string()         ? "same error " + to_json(expected)
              : expected.get_array().empty() ? "empty"
                                             : "items"];
      if (expected.is_array() && i % 5 == 0) {
        ++tally["explained"];
        tally["indexed"] +=
            at.db.explain(written, settings).at("indexes").as_array().empty() ? 0 : 1;
      }
      if (log.is_open() && !written.is_string())
        log << shown(
                   {{"query", written}, {"externals", settings.externals}, {"evaluator", expected}})
            << '\n';
    }
  }
  if (std::getenv("MILLRACE_QUERIES") != nullptr)
    for (const auto& [kind, times] : tally) fmt::print("{}: {}\n", kind, times);
  CHECK(tally["items"] > count / 3);
  CHECK(tally["indexed"] > tally["explained"] / 8);
}

}  // namespace millrace::test
