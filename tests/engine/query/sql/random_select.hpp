#pragma once

#include <algorithm>
#include <map>
#include <random>

#include <fmt/format.h>

#include "engine/text.hpp"
#include "millrace/json.hpp"

namespace millrace::test {

enum class sql_type { integer, real, text, date };

struct sample_column {
  std::string name;
  std::string member;  ///< Where a document has it, which may be nested.
  sql_type type;
  json::array values;  ///< Those that are not null.
};

struct sample_table {
  std::string name;
  std::vector<sample_column> columns;  ///< The first is unique, and never null.
};

/// A column of `child` that holds keys of `parent`.
struct sample_link {
  const sample_table* child;
  std::string column;
  const sample_table* parent;
};

/// One query in both dialects, which differ in nested members and in dates.
struct generated_select {
  std::string ours;
  std::string sqlites;
  json::object parameters;
  std::string zone;  ///< What SQLite must take as local time.
  bool ordered = false;
};

/// Seeded queries that have one right answer. An order is total, and no comparison, order or group
/// depends on the last bits of a real, since SQLite's arithmetic is binary.
class random_select {
public:
  /// Only a `typed` schema converts a value that is compared with a member of another type.
  random_select(std::uint64_t seed, const std::vector<sample_table>& tables,
                const std::vector<sample_link>& links, bool typed)
      : random_{seed}, tables_{tables}, links_{links}, typed_{typed} {}

  generated_select next() {
    made_.zone = word({"Europe/Berlin", "America/New_York", "Australia/Sydney", "Asia/Kolkata"});
    auto source = from();
    if (!one_in(4)) source += " where " + test(2);
    const auto text = one_in(2) ? grouped(source) : listed(source);
    for (char only = 0; const char next : text) {
      const bool is_mark = next == ours_only || next == sqlites_only || next == both;
      if (is_mark) only = next;
      if (!is_mark && only != sqlites_only) made_.ours += next;
      if (!is_mark && only != ours_only) made_.sqlites += next;
    }
    return made_;
  }

private:
  using enum sql_type;

  static constexpr char ours_only = 1;
  static constexpr char sqlites_only = 2;
  static constexpr char both = 3;

  struct alias {
    std::string name;
    const sample_table* table;
  };

  struct operand {
    std::string text;
    const sample_column* column;
  };

  static std::string dialects(const std::string& ours, const std::string& sqlites) {
    return ours_only + ours + sqlites_only + sqlites + both;
  }

  std::size_t below(std::size_t limit) { return random_() % limit; }
  bool one_in(std::size_t odds) { return below(odds) == 0; }

  template <class Range>
  typename Range::value_type any_of(const Range& choices) {
    return *(choices.begin() + static_cast<std::ptrdiff_t>(below(choices.size())));
  }

  std::string word(std::initializer_list<std::string_view> words) {
    return std::string{any_of(words)};
  }

  sql_type any_type() { return any_of(std::array{integer, integer, real, text, text}); }

  // Fills in one of the forms: @i, @r and @t are values of those types, @? is a test, @# is a
  // small number, and @@ is a value of `same`.
  std::string fill(std::initializer_list<std::string_view> forms, int depth, sql_type same = text) {
    const auto form = word(forms);
    const std::map<char, sql_type> types{{'i', integer}, {'r', real}, {'t', text}, {'@', same}};
    std::string filled;
    for (std::size_t i = 0; i < form.size(); ++i) {
      if (form[i] != '@')
        filled += form[i];
      else if (const char hole = form[++i]; hole == '#')
        filled += std::to_string(below(6));
      else
        filled += hole == '?' ? test(depth - 1) : value(types.at(hole), depth - 1);
    }
    return filled;
  }

  static operand reference(const alias& row, const sample_column& column) {
    const bool nested = column.member != column.name;
    return {row.name + "." + (nested ? dialects(column.member, column.name) : column.name),
            &column};
  }

  std::vector<operand> columns(std::optional<sql_type> type = {}) const {
    std::vector<operand> found;
    for (const auto& row : scope_)
      for (const auto& column : row.table->columns)
        if (!type || column.type == type) found.push_back(reference(row, column));
    return found;
  }

  std::string constant(const json::value& given) {
    if (one_in(5)) {
      const auto name = fmt::format("p{}", made_.parameters.size());
      made_.parameters[name] = given;
      return ":" + name;
    }
    if (!given.is_string()) return "(" + to_json(given) + ")";
    std::string quoted = "'";
    for (const char next : given.get_string()) quoted.append(next == '\'' ? 2 : 1, next);
    return quoted + "'";
  }

  std::string sample(const sample_column& column) {
    return constant(one_in(25) ? json::value() : any_of(column.values));
  }

  std::string leaf(sql_type type) {
    if (const auto found = columns(type); !found.empty() && !one_in(8)) return any_of(found).text;
    if (type == real) return fill({"@#.5", "@#.25", "(@i / 8.0)"}, 0);
    return type == integer ? std::to_string(below(400)) : word({"'a'", "'The'", "''", "'日'"});
  }

  std::string value(sql_type type, int depth) {
    if (depth <= 0 || one_in(3)) return leaf(type);
    if (one_in(4))
      return fill(
          {"case when @? then @@ else @@ end", "case when @? then @@ when @? then @@ end",
           "case @i % 3 when 0 then @@ when 1 then @@ end", "coalesce(@@, @@)", "ifnull(@@, @@)",
           "nullif(@@, @@)", "iif(@?, @@, @@)", "min(@@, @@)", "max(@@, @@)"},
          depth, type);
    if (const auto dates = columns(date); type != real && !dates.empty() && one_in(3))
      return of_date(type, any_of(dates).text);
    if (type == integer)
      return fill({"(@i + @i)", "(@i - @i)", "(@i * @#)", "(@i / @#)", "(@i / @i)", "(@i % @#)",
                   "(- @i)", "abs(@i)", "sign(@r)", "length(@t)", "instr(@t, 'a')",
                   "cast(@r as integer)", "cast('' || @i as integer)"},
                  depth);
    if (type == real)
      return fill(
          {"round(@r + @i, 6)", "round(@r - @r, 6)", "round(@r * @#, 6)", "round(@r / @#, 6)",
           "round(@i / @r, 6)", "abs(@r)", "round(@r)", "round(@r, @#)", "floor(@r)", "ceil(@r)",
           "sqrt(@i)", "ln(@r)", "power(@i % 9, 2)", "cast(@i as real)"},
          depth);
    return fill({"lower(@t)", "upper(@t)", "substr(@t, @#, @#)", "substr(@t, -@#)", "trim(@t)",
                 "ltrim(@t, 'AT')", "rtrim(@t, 'se')", "replace(@t, 'a', @t)", "(@t || @t)",
                 "(@t || @i)", "concat(@t, '-', @i)", "cast(@i as text)", "typeof(@t)"},
                depth);
  }

  std::string of_date(sql_type type, const std::string& column) {
    // SQLite applies later years' zone rules to a date before 1970.
    const bool zoned = one_in(2) && !column.ends_with("BirthDate");
    const auto ours = column + (zoned ? ", '" + made_.zone + "'" : "");
    const auto local = "replace(" + column + ", '/', '-')" + (zoned ? ", 'localtime'" : "");
    using spelling = std::pair<const char*, const char*>;
    if (type == integer) {
      const auto [part, code] = any_of(std::to_array<spelling>(
          {{"year", "%Y"}, {"month", "%m"}, {"dow", "%w"}, {"doy", "%j"}, {"hour", "%H"}}));
      return dialects(fmt::format("date_part('{}', {})", part, ours),
                      fmt::format("(strftime('{}', {}) + 0)", code, local));
    }
    const auto [unit, modifiers] =
        any_of(std::to_array<spelling>({{"year", "'start of year'"},
                                        {"month", "'start of month'"},
                                        {"week", "'-6 days', 'weekday 1', 'start of day'"},
                                        {"day", "'start of day'"}}));
    return dialects(fmt::format("('' || date_trunc('{}', {}))", unit, ours),
                    fmt::format("strftime('%Y-%m-%dT%H:%M:%SZ', datetime({}, {}){})", local,
                                modifiers, zoned ? ", 'utc'" : ""));
  }

  // A test of the kind that an index can answer.
  std::string column_test() {
    const auto [name, column] = any_of(columns());
    const auto first = sample(*column);
    const auto negated = word({"", "", "not "});
    switch (below(9)) {
      case 0: return name + " = " + first;
      case 1: return first + " " + comparing() + " " + name;
      case 2: return fmt::format("{} {}between {} and {}", name, negated, first, sample(*column));
      case 3: return fmt::format("{} {}in ({}, {})", name, negated, first, sample(*column));
      case 4: return fmt::format("{} is {}distinct from {}", name, negated, first);
      case 5: return fmt::format("{} is {}null", name, negated);
      case 6: return fmt::format("{} {}like {}", name, negated, opening_of(*column));
      case 7:
        if (typed_) return name + " " + comparing() + " " + word({"70174", "'5'", "'x'", "1.5"});
        [[fallthrough]];
      default: return name + " " + comparing() + " " + first;
    }
  }

  // A pattern for the first few characters of some value, in lower case.
  std::string opening_of(const sample_column& column) {
    const auto given = any_of(column.values);
    auto start = (given.is_string() ? std::string{given.get_string()} : to_json(given));
    start.resize(std::min(start.size(), 1 + below(8)));
    std::erase_if(start, [](char next) { return next < ' ' || next > '~'; });
    return constant(json::value(ascii_lower(start) + "%"));
  }

  std::string comparing() { return word({"=", "<>", "!=", "<", "<=", ">", ">="}); }

  std::string test(int depth) {
    if (depth <= 0 || one_in(3)) return "(" + column_test() + ")";
    if (!neighbours().empty() && scope_.size() < 3 && one_in(4)) return "(" + subquery() + ")";
    if (one_in(2))
      return fill({"(@? and @?)", "(@? and @?)", "(@? or @?)", "(not @?)", "(@? is not true)"},
                  depth);
    return fill({"(@@ = @@)", "(@@ < @@)", "(@@ >= @@)", "(@@ between @@ and @@)",
                 "(@@ not in (@@, @@))", "(@@ is null)", "(@t like '%a%')", "(@t like 's_%')",
                 "(@t not like '%E')", "(@t like '%!.%' escape '!')", "(@i > @r)"},
                depth, any_type());
  }

  // A table that is linked to one in scope, and the two columns that link them.
  struct neighbour {
    const sample_table* table;
    std::string column;
    std::string known;
  };

  std::vector<neighbour> neighbours() const {
    std::vector<neighbour> found;
    for (const auto& row : scope_)
      for (const auto& [child, column, parent] : links_) {
        const auto& key = parent->columns.front().name;
        if (child == row.table) found.push_back({parent, key, row.name + "." + column});
        // Two steps toward children could multiply the rows.
        if (parent == row.table && scope_.size() == 1)
          found.push_back({child, column, row.name + "." + key});
      }
    return found;
  }

  std::string enter(const sample_table* table) {
    scope_.push_back({fmt::format("t{}", aliases_++), table});
    return table->name + " " + scope_.back().name;
  }

  std::string subquery() {
    const auto [table, column, known] = any_of(neighbours());
    const auto outer = scope_;
    const auto form = below(4);
    if (form == 0) scope_.clear();
    auto rows = "from " + enter(table);
    const auto inner = scope_.back().name + "." + column;
    rows += " where " + test(0);
    scope_ = outer;
    const auto negated = word({"", "not "});
    if (form == 0) return fmt::format("{} {}in (select {} {})", known, negated, inner, rows);
    rows += " and " + inner + " = " + known;
    if (form == 1) return fmt::format("(select count(*) {}) > {}", rows, below(3));
    return fmt::format("{}exists (select 1 {})", negated, rows);
  }

  std::string from() {
    auto source = " from " + enter(one_in(5) ? &tables_.front() : &tables_[below(tables_.size())]);
    while (scope_.size() < 4 && !neighbours().empty() && one_in(2)) {
      const auto [table, column, known] = any_of(neighbours());
      source += word({" join ", " left join "});
      source += enter(table);
      source += fmt::format(" on {}.{} = {}", scope_.back().name, column, known);
      if (one_in(4)) source += " and " + test(0);
    }
    return source;
  }

  std::string plain_value() {
    if (one_in(2)) return any_of(columns()).text;
    if (one_in(8)) return "coalesce(" + test(1) + ", null)";  // SQLite may fold one to a number.
    auto made = value(any_type(), 2);
    // Alone in GROUP BY or ORDER BY, a constant would name a column.
    const bool is_constant = made.find('t') == std::string::npos || made[0] == '\'';
    return is_constant ? "coalesce(" + made + ", null)" : made;
  }

  static std::string selected(const std::vector<std::string>& values) {
    std::string list;
    for (std::size_t i = 0; i < values.size(); ++i)
      list += fmt::format("{}{} as c{}", i == 0 ? "" : ", ", values[i], i + 1);
    return list;
  }

  // Perhaps an order by `keys`, which must tell all rows apart, and a window.
  std::string order_by(std::vector<std::string> keys) {
    if (keys.empty() || one_in(3)) return "";
    made_.ordered = true;
    for (auto& key : keys)
      key += word({"", "", " desc", " desc", " nulls last", " desc nulls first"});
    auto clauses = fmt::format(" order by {}", fmt::join(keys, ", "));
    if (one_in(4)) return clauses;
    clauses += " limit " + constant(static_cast<std::int64_t>(below(30)));
    return one_in(3) ? clauses + " offset " + std::to_string(below(12)) : clauses;
  }

  std::string listed(const std::string& source) {
    std::vector<std::string> values(1 + below(3));
    for (auto& each : values) each = plain_value();
    std::vector<std::string> keys;
    if (one_in(4)) {
      for (std::size_t i = 1; i <= values.size(); ++i) keys.push_back(std::to_string(i));
      return "select distinct " + selected(values) + source + order_by(keys);
    }
    keys.push_back(one_in(2) ? "c1" : plain_value());
    for (const auto& row : scope_) keys.push_back(reference(row, row.table->columns.front()).text);
    auto rows = "select " + selected(values) + source + order_by(keys);
    if (!one_in(8)) return rows;
    made_.ordered = false;
    return "select c1, count(*) as n from (" + rows + ") q where c1 is not null group by c1";
  }

  std::string aggregate(bool exact) {
    const auto call =
        exact ? fill({"count(*)", "count(@@)", "count(distinct @@)", "min(@@)", "max(@@)",
                      "sum(@i)", "sum(distinct @i)"},
                     2, any_type())
              : fill({"sum(@r)", "avg(@r)", "avg(@i)", "total(@r)", "avg(distinct @i)"}, 2);
    return one_in(4) ? call + " filter (where " + test(1) + ")" : call;
  }

  std::string grouped(const std::string& source) {
    std::vector<std::string> values(below(3));
    std::vector<std::string> keys;
    std::string clauses;
    for (auto& each : values) {
      each = plain_value();
      keys.push_back(std::to_string(keys.size() + 1));
      const bool repeats = one_in(2) && each.find("select") == std::string::npos;
      clauses += (clauses.empty() ? " group by " : ", ") + (repeats ? each : keys.back());
    }
    if (one_in(3))
      clauses += " having " + fill({"count(*) > @#", "sum(@i) > 100", "min(@t) < 'M'"}, 1);
    values.push_back(aggregate(true));
    if (one_in(2)) keys.insert(keys.begin(), fmt::format("c{}", values.size()));
    for (auto more = below(3); more > 0; --more) values.push_back(aggregate(one_in(3)));
    return "select " + selected(values) + source + clauses + order_by(keys);
  }

  std::mt19937_64 random_;
  const std::vector<sample_table>& tables_;
  const std::vector<sample_link>& links_;
  bool typed_;
  std::vector<alias> scope_;
  int aliases_ = 0;
  generated_select made_;
};

}  // namespace millrace::test
