#pragma once

#include <fmt/format.h>

#include "engine/query/compile.hpp"
#include "engine/query/evaluate.hpp"
#include "engine/query/sql/compile.hpp"
#include "millrace/store.hpp"
#include "tests/support/random_json.hpp"

namespace millrace::test {

/// Seeded documents and queries over the collections a, b and c. They draw on few values, so that
/// tests match and keys tie. `tidy` keeps n, r, s and b to one kind each.
class random_query {
public:
  random_query(std::uint64_t seed, bool tidy) : random_{seed}, tidy_{tidy} {}

  json::value document(bool may_be_array) {
    if (may_be_array && one_in(12)) return json::array{document(false), scalar(), document(false)};
    json::object made;
    const auto maybe = [&](std::string_view name, const json::value& tidy) {
      if (!one_in(6)) made[name] = tidy_ || !one_in(5) ? tidy : value();
    };
    if (one_in(4)) made[std::string_view{"x\0y", 3}] = value();
    maybe("id", value());
    maybe("n", one_of(integers_));
    maybe("r", one_in(2) ? one_of(reals_) : one_of(integers_));
    maybe("s", one_of(strings_));
    maybe("b", one_in(2));
    for (const auto* name : {"u", "x", "a\"b", "é😀"}) maybe(name, value());
    maybe("o", json::object{{"k", value()}});
    maybe("t", json::array{scalar(), scalar()});
    return made;
  }

  json::value value() {
    if (!one_in(10)) return scalar();
    return one_in(2) ? json::value(json::array{1, "a"}) : json::object{{"k", 1}};
  }

  json::value query() {
    bound_.clear();
    json::value tuples = phrase(true);
    switch (below(9)) {
      case 0:
      case 1:
      case 2: return op("$subsequence", {tuples, below(3), below(6)});
      case 3: return one("$head", tuples);
      case 4: return one(aggregate(), one_in(3) ? json::value(source() + step()) : tuples);
      default: return tuples;
    }
  }

  json::value select() {
    bound_ = {"v0"};
    std::string from = table() + " v0";
    for (auto joins = one_in(2) ? 0 : 1 + below(2); joins > 0; --joins) {
      const auto earlier = column();
      bound_.push_back(fmt::format("v{}", bound_.size()));
      from += fmt::format(" {} JOIN {} {} ON ", one_in(3) ? "LEFT" : "", table(), bound_.back());
      from += one_in(5) ? sql_test(0) : fmt::format("{}.{} = {}", bound_.back(), name(), earlier);
    }
    if (!one_in(4)) from += " WHERE " + sql_test(2);
    if (one_in(4)) {
      const auto key = one_in(3) ? "" : column();
      const auto more = one_in(2) ? "" : fmt::format(", max({0}) hi, count({0}) m", column());
      return json::value(
          key.empty()
              ? fmt::format("SELECT count(*) c{} FROM {}", more, from)
              : fmt::format("SELECT {0} k, count(*) c{1} FROM {2} GROUP BY {0}", key, more, from));
    }
    for (auto keys = below(3), i = keys; i > 0; --i)
      from += (i == keys ? " ORDER BY " : ", ") + column() +
              pick({"", " DESC", " NULLS LAST", " DESC NULLS FIRST"});
    if (one_in(2)) from += fmt::format(" LIMIT {} OFFSET {}", below(6), below(3));
    if (one_in(2))
      return json::value(fmt::format(
          "SELECT {} FROM {}", pick({"v0.*", "v0.s, v0.n", "v0.id, v0.r", "v0.n, v0.*"}), from));
    return json::value(fmt::format("SELECT v0.id p, {} q FROM {}", column(), from));
  }

private:
  std::size_t below(std::size_t limit) { return random_.below(limit); }
  bool one_in(std::size_t odds) { return below(odds) == 0; }
  const json::value& one_of(const json::array& values) { return values[below(values.size())]; }
  std::string pick(std::initializer_list<const char*> words) {
    return words.begin()[below(words.size())];
  }

  static json::value one(std::string_view name, const json::value& operand) {
    return json::object{{name, operand}};
  }
  static json::value op(std::string_view name, const json::array& operands) {
    return one(name, operands);
  }

  json::value scalar() {
    switch (below(8)) {
      case 0: return one_in(2) ? json::value() : json::value(one_in(2));
      case 1: return one_of(reals_);
      case 2:
      case 3:
      case 4: return one_of(integers_);
      default: return one_of(strings_);
    }
  }

  std::string table() { return pick({"a", "b", "c"}); }
  std::string source() { return "$." + table() + "[*]"; }
  std::string name() { return pick({"id", "n", "r", "s", "b", "u", "x"}); }
  std::string aggregate() { return pick({"$count", "$count", "$sum", "$avg", "$min", "$max"}); }
  std::string step() {
    if (!one_in(4)) return "." + name();
    return pick({".o.k", ".o", ".t[0]", ".t[-1]", ".t[*]", "['a\"b']", "['é😀']", "['x\\u0000y']"});
  }
  json::value member_of(const std::string& variable) {
    return json::value("$" + variable + step());
  }
  json::value member() { return member_of(bound_[below(bound_.size())]); }
  std::string column() { return bound_[below(bound_.size())] + "." + name(); }

  json::value operand() {
    switch (below(10)) {
      case 0: return "$p";
      case 1: return member();
      case 2: return op("$seq", {scalar(), scalar(), "$p"});
      case 3: return one_in(2) ? op("$add", {"$p", 1}) : one("$const", value());
      default: return scalar();
    }
  }

  json::value test(int depth) {
    switch (below(depth > 0 ? 14 : 10)) {
      case 0: return one(pick({"$exists", "$empty", "$is-string"}), member());
      case 1:
        if (one_in(2)) return op(pick({"$starts-with", "$contains"}), {member(), one_of(strings_)});
        return op("$gt", {op("$mul", {member(), 2}), 1});
      case 10:
      case 11: return op(pick({"$and", "$or"}), {test(depth - 1), test(depth - 1)});
      case 12: return one("$not", test(depth - 1));
      case 13: return one(pick({"$exists", "$empty"}), phrase(false));
      default: break;
    }
    const auto relation = pick({"$eq", "$eq", "$eq", "$ne", "$lt", "$le", "$gt", "$ge"});
    return one_in(5) ? op(relation, {operand(), member()}) : op(relation, {member(), operand()});
  }

  json::value equality(const std::string& variable) {
    const auto own = member_of(variable);
    return op("$eq", {one_in(8) ? op("$default", {own, 0}) : own, member()});
  }

  json::object phrase(bool outermost) {
    const auto outer = bound_;
    json::object loops;
    for (auto count = !outermost || !one_in(3) ? 1 : 2 + below(2); count > 0; --count) {
      bound_.push_back(fmt::format("v{}", bound_.size()));
      const auto written =
          one_in(10) ? "$." + table() + pick({"[?@.n <= 1]", "[?@.u == 'a']", "[*].t"}) : source();
      loops[bound_.back()] = written;
      if (one_in(30)) loops[bound_.back()] = {{"$in", written}, {"$allowing-empty", true}};
    }
    json::object made{{"$for", loops}};
    json::array tests;
    for (auto i = std::max<std::size_t>(1, outer.size()); i < bound_.size(); ++i)
      tests.push_back(equality(bound_[i]));
    if (outermost && one_in(12)) {
      made["$let"] = json::object{{"k", member()}};
      tests.push_back(op("$ge", {"$k", scalar()}));
    }
    for (auto more = below(tests.empty() ? 3 : 2); more > 0; --more)
      tests.insert(tests.begin() + below(tests.size() + 1), test(outermost ? 2 : 0));
    if (!tests.empty()) made["$where"] = op("$and", tests);
    outermost&& one_in(5) ? add_groups(made) : add_rows(made, outermost);
    bound_ = outer;
    return made;
  }

  void add_groups(json::object& made) {
    made["$groupby"] = json::object{{"g", member()}};
    made["$return"] = {{"g", "$g"}, {"n", one("$count", "$v0")}, {"v", one(aggregate(), member())}};
    if (one_in(3)) made["$orderby"] = one("$count", "$v0");
  }

  void add_rows(json::object& made, bool outermost) {
    json::array keys;
    for (auto count = one_in(2) ? 0 : 1 + below(2); count > 0; --count)
      keys.push_back(
          {{"$key", one_in(4) ? member() : json::value("$v0." + pick({"n", "r", "s", "id"}))},
           {"$dir", pick({"asc", "desc"})},
           {"$empty", pick({"least", "greatest"})}});
    if (!keys.empty()) made["$orderby"] = keys;
    switch (below(outermost ? 6 : 4)) {
      case 0:
      case 1: made["$return"] = "$" + bound_.back(); break;
      case 2: made["$return"] = member(); break;
      case 5: made["$return"] = json::array{member(), one("$count", phrase(false))}; break;
      default: made["$return"] = json::array{member(), member()};
    }
  }

  std::string sql_value() {
    return pick({":p", ":p", "NULL", "0", "1", "2", "-1", "0.1", "TRUE", "'a'", "'5'", "''", "'b'",
                 "9007199254740993"});
  }

  std::string sql_test(int depth) {
    switch (below(depth > 0 ? 11 : 7)) {
      case 0: return column() + pick({" IS NULL", " IS NOT NULL", " LIKE 'a%'"});
      case 1:
        return fmt::format("{} {} IN ({}, {})", column(), pick({"", "", "NOT"}), sql_value(),
                           sql_value());
      case 2: return fmt::format("{} BETWEEN {} AND {}", column(), sql_value(), sql_value());
      case 7:
      case 8:
        return "(" + sql_test(depth - 1) + pick({" AND ", " OR "}) + sql_test(depth - 1) + ")";
      case 9: return "NOT (" + sql_test(depth - 1) + ")";
      case 10:
        return one_in(2) ? fmt::format("{} IN (SELECT w.{} FROM {} w)", column(), name(), table())
                         : fmt::format("EXISTS (SELECT 1 FROM {} w WHERE w.{} = {})", table(),
                                       name(), column());
      default:
        return column() + pick({" = ", " = ", " <> ", " < ", " <= ", " > ", " >= "}) + sql_value();
    }
  }

  const json::array integers_ =
      parse_json(
          "[0, 0, 1, 1, 2, 2, 5, -1, 10, 9007199254740992, 9007199254740993, "
          "9223372036854775807, -9223372036854775808]")
          .as_array();
  const json::array reals_ =
      parse_json(
          "[0.1, 0.30000000000000004, 0.3, 1.5, -2.5, 1e300, 5e-324, 9223372036854775808, "
          "18446744073709551614, 18446744073709551615]")
          .as_array();
  const json::array strings_ =
      parse_json(
          R"(["", "a", "a", "ab", "b", "5", "5.0", "10", "a\u0000", "a\u0000b", "é", "😀", "\uffff"])")
          .as_array();

  random_json random_;
  bool tidy_;
  std::vector<std::string> bound_;
};

/// The evaluator's answer over `input`, which holds a, b and c. Of `db` it reads only the schemas.
inline json::array evaluate_over(const json::value& input, const store& db,
                                 const json::value& written, const json::object& externals) {
  const query::compile_options settings{.input = query::input_kind::store,
                                        .collections = {"a", "b", "c"}};
  const auto schema_of = [&](const std::string& name) { return &db.collection(name).schema(); };
  query::value_source documents{input};
  return query::results_of(written.is_string()
                               ? select::compile(written.get_string(), settings, schema_of)
                               : query::compile(written, settings),
                           {&documents, &externals, nullptr, written.is_string()});
}

}  // namespace millrace::test
