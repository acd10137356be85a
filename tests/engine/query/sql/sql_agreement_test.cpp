// A SELECT over documents must give the rows that SQLite gives over plain tables of the same data.
#include <cmath>
#include <cstdlib>
#include <ctime>
#include <set>

#include <sqlite3.h>

#include "engine/json/sort_key.hpp"
#include "engine/on_exit.hpp"
#include "engine/storage/sqlite/connection.hpp"
#include "millrace/millrace.hpp"
#include "tests/engine/query/sql/random_select.hpp"
#include "tests/support/setting.hpp"
#include "tests/support/support.hpp"

namespace millrace::test {
namespace {

using rows = std::vector<json::array>;

constexpr auto type_names = std::to_array<std::pair<const char*, const char*>>(
    {{"integer", "INTEGER"}, {"number", "REAL"}, {"string", "TEXT"}, {"string", "TEXT"}});

auto names_of(sql_type type) {
  return type_names.at(static_cast<std::size_t>(type));
}

sample_column column_of(const std::string& name, const json::array& records) {
  const bool nested = name == "City" || name == "Country" || name == "origin";
  const bool is_date = name == "date" || name.ends_with("Date");
  sample_column column{name, nested ? "place." + name : name, sql_type::integer};
  for (const auto& record : records) {
    const auto& value = record.at(name);
    if (value.is_double()) column.type = sql_type::real;
    if (value.is_string()) column.type = is_date ? sql_type::date : sql_type::text;
    if (!value.is_null()) column.values.push_back(value);
  }
  return column;
}

// SQLite knows the case of ASCII letters only, so each other character becomes one with no case.
json::value without_accents(const json::value& data) {
  std::string text;
  for (const unsigned char next : to_json(data))
    if (next < 0x80)
      text += static_cast<char>(next);
    else if (next >= 0xC0)
      text += "日";
  return parse_json(text);
}

// The data as plain tables and as documents. One value in ten is null, or else missing.
class sample_data {
public:
  sample_data(json::value flights, json::value chinook) {
    for (std::int64_t id = 0; auto& flight : flights.as_array()) {
      json::object numbered{{"id", ++id}};
      numbered.insert(flight.as_object().begin(), flight.as_object().end());
      flight = std::move(numbered);
    }
    add("flights", flights.as_array());
    chinook.as_object().erase("PlaylistTrack");  // It has no single key to order by.
    for (const auto& table : chinook.as_object()) add(table.key(), table.value().as_array());
    for (const auto& child : tables_)
      for (const auto& column : std::span{child.columns}.subspan(1))
        if (const auto* parent = parent_of(column.name)) link(child, column.name, *parent);
  }

  /// A store of the documents, whose schemas and indexes follow from the arguments.
  store open(bool typed, bool indexed) const {
    json::object collections;
    for (const auto& table : tables_) {
      json::object schema{{"type", "object"}};
      json::array indexes;
      for (const auto& column : table.columns) {
        const auto path = column.member == column.name ? "" : "/properties/place";
        const json::array types{names_of(column.type).first, "null"};
        if (typed) put(schema, fmt::format("{}/properties/{}/type", path, column.name), types);
        if (indexed) indexes.push_back({{"name", column.name}, {"path", "$." + column.member}});
      }
      collections[table.name] = {
          {"key", nullptr}, {"identity", "integer"}, {"schema", schema}, {"indexes", indexes}};
    }
    auto db = store::open({{"$model", "0.1"}, {"collections", collections}}, {});
    db.transaction([&] {
      for (const auto& [name, documents] : documents_)
        for (const auto& document : documents) db.collection(name).insert(document);
    });
    return db;
  }

  generated_select generate(std::uint64_t seed, bool typed) const {
    return random_select{seed, tables_, links_, typed}.next();
  }

  rows sqlites_answer(const generated_select& query) {
    setenv("TZ", query.zone.c_str(), 1);
    tzset();
    auto row = plain_.query(query.sqlites);
    for (int i = 1; i <= sqlite3_bind_parameter_count(row.handle()); ++i)
      row.bind(query.parameters.at(sqlite3_bind_parameter_name(row.handle(), i) + 1));
    rows found;
    while (row.step()) {
      auto& values = found.emplace_back();
      for (int i = 0; i < sqlite3_column_count(row.handle()); ++i) values.push_back(row.scalar(i));
    }
    return found;
  }

private:
  static void put(json::object& into, std::string_view pointer, const json::value& value) {
    const auto end = pointer.find('/', 1);
    auto& member = into[pointer.substr(1, end - 1)];
    if (end == std::string_view::npos)
      member = value;
    else
      put(member.is_object() ? member.get_object() : member.emplace_object(), pointer.substr(end),
          value);
  }

  void add(const std::string& name, const json::array& records) {
    auto& table = tables_.emplace_back(sample_table{name});
    std::vector<std::string> declared;
    for (const auto& member : records.front().as_object()) {
      const auto& column = table.columns.emplace_back(column_of(member.key(), records));
      declared.push_back(column.name + " " + names_of(column.type).second);
    }
    declared.front() += " PRIMARY KEY";
    plain_.execute(fmt::format("CREATE TABLE {} ({})", name, fmt::join(declared, ", ")));
    const auto insert = fmt::format("INSERT INTO {} VALUES ({})", name,
                                    fmt::join(std::vector(declared.size(), '?'), ", "));
    for (const auto& record : records) {
      auto row = plain_.query(insert);
      json::object document;
      for (const auto& column : table.columns) {
        const auto fate = &column == table.columns.data() ? 2 : random_() % 20;
        const auto value = fate < 2 ? json::value() : record.at(column.name);
        row.bind(value);
        if (fate != 0)
          put(document, (column.member == column.name ? "/" : "/place/") + column.name, value);
      }
      row.step();
      documents_[name].emplace_back(std::move(document));
    }
  }

  const sample_table* parent_of(const std::string& column) const {
    const auto key = column == "ReportsTo" || column == "SupportRepId" ? "EmployeeId" : column;
    const auto found = std::ranges::find(
        tables_, key, [](const sample_table& table) { return table.columns.front().name; });
    return found == tables_.end() ? nullptr : &*found;
  }

  void link(const sample_table& child, const std::string& column, const sample_table& parent) {
    links_.push_back({&child, column, &parent});
    plain_.execute(fmt::format("CREATE INDEX {0}_{1} ON {0} ({1})", child.name, column));
  }

  std::mt19937_64 random_{1};
  sqlite::connection plain_{sqlite::connection_options{}};
  std::vector<sample_table> tables_;
  std::vector<sample_link> links_;
  std::map<std::string, json::array> documents_;
};

rows our_answer(const store& db, const generated_select& query) {
  rows found;
  for (const auto& row : db.query(json::value(query.ours), {.externals = query.parameters})) {
    auto& values = found.emplace_back();
    for (const auto& [name, value] : row.as_object())
      values.push_back(value.is_bool() ? json::value(value.get_bool() ? 1 : 0) : value);
  }
  return found;
}

void sort(rows& unordered) {
  std::multimap<std::string, json::array> by_key;
  for (auto& row : unordered) {
    std::string key;
    for (const auto& value : row) append_sort_key(key, &value);
    by_key.emplace(std::move(key), std::move(row));
  }
  unordered.clear();
  for (auto& entry : by_key) unordered.push_back(std::move(entry.second));
}

// SQLite rounds a sum of reals more than once.
bool is_close(const json::value& ours, const json::value& sqlites) {
  if (!ours.is_number() || !sqlites.is_double()) return ours == sqlites;
  return std::abs(ours.to_number<double>() - sqlites.get_double()) <=
         1e-13 * std::max(1.0, std::abs(sqlites.get_double()));
}

// Empty if there is none.
std::string first_difference(rows ours, rows sqlites, bool ordered) {
  if (!ordered) {
    sort(ours);
    sort(sqlites);
  }
  const auto [left, right] = std::ranges::mismatch(ours, sqlites, [](const auto& a, const auto& b) {
    return std::ranges::equal(a, b, is_close);
  });
  if (left == ours.end() && right == sqlites.end()) return "";
  return fmt::format("row {} of {} is {}, and of SQLite's {} it is {}", left - ours.begin(),
                     ours.size(), left == ours.end() ? "absent" : to_json(*left), sqlites.size(),
                     right == sqlites.end() ? "absent" : to_json(*right));
}

}  // namespace

// MILLRACE_SQL_CASES and MILLRACE_SQL_SEED choose a longer or another run.
TEST_CASE("generated SQL gives the rows that SQLite gives on plain tables") {
  const auto flights = shared_path("data/flights-20k.json");
  const auto chinook = flights ? shared_path("data/chinook.json") : std::nullopt;
  if (!chinook) return;
  const on_exit restore_zone{[] {
    unsetenv("TZ");
    tzset();
  }};
  sample_data data{parse_json(read_file(*flights)),
                   without_accents(parse_json(read_file(*chinook)))};
  const std::array stores{data.open(true, true), data.open(true, false), data.open(false, true),
                          data.open(false, false)};
  std::set<std::string> unseen{
      "case when", " in (",    " like ",   " between ", " is null", "exists (",    " join ",
      "left join", "group by", " having ", "distinct ", "filter (", "order by",    " limit ",
      " offset ",  ":p0",      ".place.",  "substr(",   "round(",   "date_trunc(", "Berlin"};
  const auto first = setting("MILLRACE_SQL_SEED", 0);
  const auto cases = setting("MILLRACE_SQL_CASES", 500);
  std::uint64_t answered = 0;
  for (auto seed = first; seed < first + cases; ++seed) {
    const auto query = data.generate(seed, seed % 4 < 2);
    CAPTURE(seed, query.ours, query.parameters);
    const auto expected = data.sqlites_answer(query);
    rows found;
    CHECK_NOTHROW(found = our_answer(stores.at(seed % 4), query));
    const auto difference = first_difference(std::move(found), expected, query.ordered);
    INFO(difference);
    CHECK(difference.empty());
    if (expected.empty()) continue;
    ++answered;
    std::erase_if(unseen,
                  [&](const auto& part) { return query.ours.find(part) != std::string::npos; });
  }
  CAPTURE(unseen);
  CHECK(unseen.empty());
  CHECK(answered > cases / 2);
}

TEST_CASE("common SQL finds its rows through an index, and leaves no residual") {
  const auto db = store::open(R"({"$model": "0.1", "collections": {
    "people": {"key": "/name", "schema": {"properties": {"name": {"type": "string"}}}},
    "orders": {"key": "/id", "schema": {"properties": {
        "id": {"type": "integer"}, "who": {"type": ["string", "null"]}, "total": {"type": "number"}}},
      "indexes": [{"name": "who", "path": "$.who"}, {"name": "total", "path": "$.total"}]}}})"_json,
                              {});
  db.transaction([&] {
    for (const auto* name : {"ann", "bo"}) db.collection("people").insert({{"name", name}});
    for (int id = 0; id < 2000; ++id)
      db.collection("orders").insert(
          {{"id", id}, {"who", std::to_string(id / 2)}, {"total", 9 - id}});
  });
  const query_options given{.externals = {{"who", "ann"}, {"all", json::array{"ann", "bo"}}}};
  for (const auto& [sql, index] : std::initializer_list<std::pair<const char*, const char*>>{
           {"select * from orders where who = :who", "orders_who"},
           {"select id from orders where who in (:all)", "orders_who"},
           {"select id from orders where who like 'Ann%'", "orders_who"},
           {"select id from orders where total between 1 and 2.5", "orders_total"},
           {"select id from orders order by total desc limit 5 offset 5", "orders_total"},
           {"select who, count(*), sum(total), avg(total), min(total), max(total) from orders "
            "where total > 5 group by who order by 3 desc limit 5",
            "orders_total"},
           {"select name, total from people join orders on who = name", "orders_who"},
           {"select name, total from people left join orders on who = name", "orders_who"},
       }) {
    const auto plan = db.explain(sql, given);
    CAPTURE(sql, plan);
    CHECK_THAT(to_json(plan.at("indexes")), Catch::Contains(index));
    CHECK(plan.at("residual").is_null());
  }
}

}  // namespace millrace::test
