#include <algorithm>
#include <set>
#include <sstream>

#include <boost/algorithm/string/finder.hpp>
#include <boost/algorithm/string/iter_find.hpp>

#include "engine/query/operators/operator.hpp"
#include "tests/engine/query/query_support.hpp"
#include "tests/support/pages.hpp"

namespace millrace::test {
namespace {

struct example {
  std::string query;
  std::string result;
};

struct reference {
  std::string text;
  std::string store;
  std::vector<example> examples;
};

std::string code_in(const std::string& cell) {
  const auto open = cell.find('`');
  return open == std::string::npos ? "" : cell.substr(open + 1, cell.rfind('`') - open - 1);
}

// Those that `prose` gives the result of: the query before it, and each table's Example column.
void add_examples(reference& page, const std::string& query, const std::string& prose) {
  std::istringstream lines{prose};
  std::optional<std::size_t> example_column;
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with("Result: ")) {
      page.examples.push_back({query, line});
    } else if (example_column && line.starts_with("| ")) {
      std::vector<std::string> cells;
      boost::iter_split(cells, line, boost::first_finder(" | "));
      page.examples.push_back({code_in(cells.at(*example_column)), cells.at(*example_column + 1)});
    } else if (const auto at = line.find("| Example | Result |"); at != std::string::npos) {
      example_column = std::ranges::count(line.substr(0, at), '|');
    } else if (line.empty()) {
      example_column.reset();
    }
  }
}

// The first block is the store, and each other one is a query.
reference read_reference(const std::string& name) {
  reference page;
  std::string query;
  for (const auto& one : blocks_of(name)) {
    page.text += one.lead;
    add_examples(page, query, one.lead);
    if (one.language == "json") query = one.text;
    if (page.store.empty()) page.store = query;
  }
  return page;
}

// Returns the operators that the examples use.
std::set<std::string> check_examples(const reference& page) {
  const auto store = parse_json(page.store.empty() ? "{}" : page.store);
  const query::compile_options options{.input = query::input_kind::store,
                                       .collections = {"orders", "people"},
                                       .registry = &every_pack(),
                                       .schemas = json_schema()};
  std::set<std::string> shown;
  for (const auto& [document, result] : page.examples) {
    INFO(document);
    const auto compiled = query::compile(parse_json(document), options);
    shown.insert(compiled.operators.begin(), compiled.operators.end());
    const auto expected = code_in(result);
    if (expected.starts_with("JQ"))
      CHECK(CODE_OF(results(compiled, store)) == expected);
    else if (result.starts_with("about"))
      CHECK(results(compiled, store).at(0).to_number<double>() == Approx(std::stod(expected)));
    else
      CHECK(to_json(results(compiled, store)) == to_json(parse_json("[" + expected + "]")));
  }
  return shown;
}

}  // namespace

TEST_CASE("the differences from other implementations are as documented") {
  CHECK(check_examples(read_reference("compatibility.md")).contains("$date-diff"));
}

TEST_CASE("the reference has a working example of every operator") {
  const auto page = read_reference("operators.md");
  const auto shown = check_examples(page);
  for (const auto& name : query::operator_names()) {
    INFO(name);
    CHECK(shown.contains(name));
  }
  for (const auto& entry : every_pack().operators())
    CHECK_THAT(page.text, Catch::Contains("`" + entry.first + "`"));
}

}  // namespace millrace::test
