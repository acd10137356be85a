#include <set>
#include <sstream>

#include <boost/algorithm/string/finder.hpp>
#include <boost/algorithm/string/iter_find.hpp>

#include "engine/query/operators/operator.hpp"
#include "tests/engine/query/query_support.hpp"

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

// The first block is the store. Each other block is a query, as is each table's Example column.
reference read_reference() {
  reference page{read_file(MILLRACE_SOURCE_DIR "/docs/operators.md")};
  std::istringstream lines{page.text};
  std::string block;
  bool in_examples = false;
  for (std::string line; std::getline(lines, line);) {
    if (line == "```json") {
      std::getline(lines, block, '`');
      if (page.store.empty()) page.store = block;
    } else if (line.starts_with("Result: ")) {
      page.examples.push_back({block, line});
    } else if (in_examples && line.starts_with("| ")) {
      std::vector<std::string> cells;
      boost::iter_split(cells, line, boost::first_finder(" | "));
      page.examples.push_back({code_in(cells[cells.size() - 2]), cells.back()});
    }
    in_examples = line.ends_with("| Example | Result |") || (in_examples && !line.empty());
  }
  return page;
}

}  // namespace

TEST_CASE("the reference has a working example of every operator") {
  const auto page = read_reference();
  const auto store = parse_json(page.store);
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
  for (const auto& name : query::operator_names()) {
    INFO(name);
    CHECK(shown.contains(name));
  }
  for (const auto& entry : every_pack().operators())
    CHECK_THAT(page.text, Catch::Contains("`" + entry.first + "`"));
}

}  // namespace millrace::test
