// Runs SQLite's sqllogictest. Its tables become collections, and its rows documents.
#include <sstream>

#include <boost/algorithm/string.hpp>
#include <fmt/format.h>
#include <openssl/evp.h>
#include <re2/re2.h>

#include "millrace/millrace.hpp"
#include "tests/support/support.hpp"

namespace millrace::test {
namespace {

using strings = std::vector<std::string>;

/// A statement or a query. A blank line ends it.
struct record {
  int line = 0;
  std::string kind;
  std::string types;  ///< A letter for each column: I for an integer, or T for text.
  std::string sorting;
  std::string sql;
  strings expected;
};

std::vector<record> read_records(const std::filesystem::path& file) {
  std::istringstream in{read_file(file)};
  std::vector<record> records;
  int number = 0;
  const auto read = [&](std::string& line) {
    ++number;
    return std::getline(in, line) && !line.empty();
  };
  for (std::string line; in;) {
    if (!read(line)) continue;
    auto& next = records.emplace_back(record{.line = number});
    std::istringstream{line} >> next.kind >> next.types >> next.sorting;
    while (read(line) && line != "----") next.sql += line + '\n';
    if (line != "----") continue;
    while (read(line)) next.expected.push_back(line);
  }
  return records;
}

strings items_of(const std::string& list) {
  strings items;
  boost::split(items, list, boost::is_any_of(","));
  for (auto& item : items) boost::trim(item);
  return items;
}

std::string first_word(const std::string& text) {
  return text.substr(0, text.find(' '));
}

/// The model and the documents that a file's statements describe.
class database_builder {
public:
  void add(const std::string& sql) {
    static const RE2 table{R"((?s)CREATE TABLE (\w+)\((.*)\)\s*)"};
    static const RE2 index{R"(CREATE INDEX (\w+) ON (\w+)\((.*)\)\s*)"};
    static const RE2 row{R"(INSERT INTO (\w+)(?:\((.*)\))? VALUES\((.*)\)\s*)"};
    std::string name;
    std::string target;
    std::string columns;
    std::string values;
    if (RE2::FullMatch(sql, table, &name, &columns))
      create_table(name, items_of(columns));
    else if (RE2::FullMatch(sql, index, &name, &target, &columns))
      create_index(name, target, items_of(columns));
    else if (RE2::FullMatch(sql, row, &target, &columns, &values))
      insert(target, columns.empty() ? columns_.at(target) : items_of(columns), items_of(values));
    else
      FAIL("the runner does not know the statement " << sql);
  }

  store open() const {
    auto db = store::open(json::object{{"$model", "0.1"}, {"collections", collections_}},
                          {.capture = true});
    db.apply(inserts_);
    return db;
  }

private:
  void create_table(const std::string& name, const strings& columns) {
    json::object members;
    for (const auto& column : columns) {
      const auto* type = column.ends_with("INTEGER") ? "integer" : "string";
      members[first_word(column)] = json::object{{"type", json::array{type, "null"}}};
      columns_[name].push_back(first_word(column));
    }
    collections_[name] = {{"key", nullptr},
                          {"identity", "integer"},
                          {"schema", {{"type", "object"}, {"properties", members}}},
                          {"indexes", json::array{}}};
  }

  void create_index(const std::string& name, const std::string& table, const strings& columns) {
    json::array paths;
    for (const auto& column : columns) paths.emplace_back("$." + first_word(column));
    collections_.at(table).at("indexes").as_array().push_back({{"name", name}, {"path", paths}});
  }

  void insert(const std::string& table, const strings& columns, const strings& values) {
    json::object document;
    for (std::size_t i = 0; const auto& value : values)
      document[columns.at(i++)] =
          parse_json(value == "NULL" ? "null" : boost::replace_all_copy(value, "'", "\""));
    inserts_.emplace_back(op::insert{table, document});
  }

  json::object collections_;
  std::map<std::string, strings> columns_;
  std::vector<operation> inserts_;
};

std::string cell_text(const json::value& cell, char type) {
  if (cell.is_null()) return "NULL";
  if (cell.is_string()) return cell == "" ? "(empty)" : cell.get_string().c_str();
  if (cell.is_bool()) return cell.get_bool() ? "1" : "0";
  if (type == 'I' && cell.is_double()) return std::to_string(std::int64_t(cell.get_double()));
  return to_json(cell);
}

std::string hash_of(const strings& values) {
  const auto text = boost::join(values, "\n") + '\n';
  std::array<unsigned char, 16> digest{};
  EVP_Digest(text.data(), text.size(), digest.data(), nullptr, EVP_md5(), nullptr);
  return fmt::format("{} values hashing to {:02x}", values.size(), fmt::join(digest, ""));
}

/// The query's result, in the form that its record has.
strings result_of(const store& db, const record& query) {
  std::vector<strings> rows;
  for (const auto& row : db.query(query.sql.c_str())) {
    auto& cells = rows.emplace_back();
    for (const auto& member : row.as_object())
      cells.push_back(cell_text(member.value(), query.types.at(cells.size())));
  }
  if (query.sorting == "rowsort") std::ranges::sort(rows);
  strings values;
  for (const auto& cells : rows) values.insert(values.end(), cells.begin(), cells.end());
  if (query.sorting == "valuesort") std::ranges::sort(values);
  const bool is_hashed =
      query.expected.size() == 1 && boost::contains(query.expected[0], "hashing");
  return is_hashed ? strings{hash_of(values)} : values;
}

void run_file(const std::string& name, int queries) {
  const auto file = shared_path("yardsticks/sqllogictest/" + name);
  if (!file) return;
  // Only indexes are made after the first query, so the statements can all run first.
  const auto records = read_records(*file);
  database_builder builder;
  for (const auto& next : records)
    if (next.kind == "statement") builder.add(next.sql);
  const auto db = builder.open();
  int passed = 0;
  for (const auto& query : records) {
    if (query.kind != "query") continue;
    CAPTURE(name, query.line, query.sql);
    strings result;
    CHECK_NOTHROW(result = result_of(db, query));
    CHECK(result == query.expected);
    if (result == query.expected) ++passed;
  }
  CHECK(passed == queries);
}

TEST_CASE("the sqllogictest suite: select1") {
  run_file("select1.test", 1000);
}

TEST_CASE("the sqllogictest suite: select2") {
  run_file("select2.test", 1000);
}

TEST_CASE("the sqllogictest suite: select3") {
  run_file("select3.test", 3320);
}

TEST_CASE("the sqllogictest suite: select4") {
  run_file("select4.test", 2832);
}

}  // namespace
}  // namespace millrace::test
