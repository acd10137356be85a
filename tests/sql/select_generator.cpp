#include "tests/sql/select_generator.hpp"

#include <random>

#include <boost/algorithm/string.hpp>
#include <re2/re2.h>

namespace millrace::test {
namespace {

using words = std::vector<std::string>;

/// The types whose equal values look alike, so that they can be grouped and sorted.
const words exact_types{"int", "int", "int", "num", "num", "text", "text", "bool", "date", "time"};
/// The types that only a result has, since both sides may round or spell them differently.
const words loose_types{"real", "real", "interval", "local time", "json", "array"};

/// A piece of a query, in both dialects.
struct phrase {
  phrase() = default;
  phrase(const std::string& text) : ours{text}, theirs{text} {}
  phrase(const char* text) : ours{text}, theirs{text} {}

  static phrase failure() {
    phrase none;
    none.failed = true;
    return none;
  }

  phrase& operator+=(const phrase& next) {
    ours += next.ours;
    theirs += next.theirs;
    used.insert(used.end(), next.used.begin(), next.used.end());
    levels |= next.levels;
    failed |= next.failed;
    return *this;
  }

  friend phrase operator+(phrase first, const phrase& second) { return first += second; }

  void add_item(const phrase& next) { *this += ours.empty() ? next : ", " + next; }
  bool reads(int level) const { return (levels & 1U << level) != 0; }

  std::string ours;
  std::string theirs;
  std::vector<const production*> used;
  unsigned levels = 0;  ///< A bit for each enclosing SELECT whose columns it reads.
  bool failed = false;  ///< The scope lacks something that it needs.
};

using parts = std::map<std::string, phrase>;

/// A column, a group's key or, with the type "table", the alias of a sample table.
struct term {
  std::string type;
  phrase text;
  int level;
  bool reaches_subqueries = true;
};

/// What WITH has named.
struct named_query {
  std::string name;
  words types;
};

/// What an expression may use.
struct scope {
  int level = 0;
  std::vector<term> terms;
  std::vector<named_query> named;
  /// Keys that tell all the rows apart, if some are known.
  std::optional<std::vector<phrase>> identity = std::vector<phrase>{};
  /// The rows that an aggregate reads, where one is allowed.
  const scope* ungrouped = nullptr;
  bool has_windows = false;
  bool has_subqueries = true;
  bool omits_alias = false;

  scope for_subquery() const {
    scope inner{.level = level + 1, .terms = terms, .named = named};
    std::erase_if(inner.terms, [](const term& one) { return !one.reaches_subqueries; });
    return inner;
  }

  scope with(const scope& more) const {
    auto both = *this;
    both.terms.insert(both.terms.end(), more.terms.begin(), more.terms.end());
    if (both.identity && more.identity)
      both.identity->insert(both.identity->end(), more.identity->begin(), more.identity->end());
    else
      both.identity.reset();
    return both;
  }
};

/// Some of a FROM clause, and the names that it adds.
struct relation {
  phrase text;
  scope names;
  bool is_join = false;
};

words words_of(const std::string& text) {
  words split;
  return boost::split(split, text, boost::is_space());
}

std::string column_name(std::size_t index) {
  return "c" + std::to_string(index + 1);
}

phrase column_names(const words& types) {
  phrase list;
  for (std::size_t i = 0; i < types.size(); ++i) list.add_item(column_name(i));
  return list;
}

bool is_name(const std::string& text) {
  static const RE2 form{R"(\w+\.\w+)"};
  return RE2::FullMatch(text, form);
}

bool may_short_circuit(const std::string& text) {
  static const RE2 words{R"(\b(coalesce|case|and|or|in)\b)"};
  return RE2::PartialMatch(text, words);
}

class generator {
public:
  generator(const grammar& rules, std::uint64_t seed) : rules_{rules}, random_{seed} {}

  generated_select run() {
    while (true) {
      tables_left_ = 1 + below(2) + below(3) * below(3);
      const bool is_sorted = chance(25);
      auto made = is_sorted ? sorted_statement() : statement();
      if (!made.failed) return {made.ours, made.theirs, is_sorted, made.used};
    }
  }

private:
  // The standard distributions differ between libraries.
  int below(std::size_t end) { return static_cast<int>(random_() % end); }
  bool chance(int percent) { return below(100) < percent; }

  template <class T>
  const T& pick(const std::vector<T>& items) {
    return items[below(items.size())];
  }

  words some_types() {
    words types(1 + below(3));
    for (auto& type : types) type = pick(exact_types);
    return types;
  }

  phrase statement() {
    if (chance(15)) {
      const scope one_table{.level = 1, .terms = {{"table", "t", 1}}, .identity = {{"t.id"}}};
      return expand("statement", one_table, 2, {{"T", pick(exact_types)}});
    }
    auto types = some_types();
    if (chance(55)) return query("query", types, {});
    types.push_back(pick(loose_types));
    return select("plain select", types, {});
  }

  phrase sorted_statement() { return query("sorted query", some_types(), {}); }

  /// Tries the rule's productions in a random order, until one fits the scope.
  phrase expand(const std::string& rule, const scope& in, int depth, const parts& given = {}) {
    if (!rules_.contains(rule)) throw std::logic_error{"the grammar has no rule " + rule};
    std::vector<const production*> left;
    for (const auto& one : rules_.at(rule)) left.insert(left.end(), one.weight, &one);
    for (const int tables = tables_left_; !left.empty(); tables_left_ = tables) {
      const auto* chosen = pick(left);
      if (auto made = fill(*chosen, in, depth, given); !made.failed) return made;
      std::erase(left, chosen);
    }
    return phrase::failure();
  }

  phrase fill(const production& chosen, const scope& in, int depth, const parts& given) {
    std::vector<phrase> holes;
    const auto piece = [&](const token& next) -> phrase {
      if (next.is == token::kind::text) return next.text;
      if (next.is == token::kind::repeat) return holes.at(std::stoi(next.text) - 1);
      if (next.is == token::kind::hole)
        return holes.emplace_back(hole(next.text, in, depth, given));
      return next.text == "over" && !given.contains("over") ? phrase{} : given.at(next.text);
    };
    phrase made;
    for (const auto& next : chosen.ours) {
      made += piece(next);
      if (made.failed) return made;
    }
    made.theirs.clear();
    for (const auto& next : chosen.theirs) made.theirs += piece(next).theirs;
    made.used.push_back(&chosen);
    return made;
  }

  phrase hole(std::string name, const scope& in, int depth, const parts& given) {
    if (given.contains("T")) boost::replace_all(name, "T", given.at("T").ours);
    const auto verb = name.substr(0, name.find(' '));
    const auto rest = name.substr(std::min(verb.size() + 1, name.size()));
    if (std::ranges::count(exact_types, name) > 0) return expression(name, in, depth);
    if (verb == "column") return column(rest, in, true);
    if (verb == "outer") return column(rest, in, false);
    if (verb == "key") return key(rest.empty() ? pick(exact_types) : rest, in);
    if (verb == "scalar") return scalar(rest, in, depth);
    if (verb == "identity") return identity(in);
    if (verb == "grouped") return grouped(rest, in, depth, given);
    if (verb == "windowed") return windowed(rest, in, depth, given);
    if (verb == "positions") return total_order(words_of(rest), false);
    if (verb == "rows") return query("query", words_of(rest), in);
    if (verb == "any") return expression(pick(exact_types), in, depth);
    for (const auto* kind : {"one", "plain", "sorted", "total"})
      if (verb == kind) return select(verb + " select", words_of(rest), in);
    return expand(name, in, depth, given);
  }

  phrase expression(const std::string& type, const scope& in, int depth) {
    if (depth <= 0 || chance(30)) return expand("leaf", in, depth - 1, {{"T", type}});
    const auto made = expand(chance(25) ? "generic" : type, in, depth - 1, {{"T", type}});
    return "(" + made + ")";
  }

  phrase column(const std::string& type, const scope& in, bool is_local) {
    std::vector<const term*> found;
    for (const auto& one : in.terms)
      if ((one.level == in.level) == is_local && (one.type == type || one.type == "table"))
        found.push_back(&one);
    if (found.empty()) return phrase::failure();
    const auto& chosen = *pick(found);
    auto text = chosen.text;
    if (chosen.type == "table") text = expand(type + " member", {}, 0, {{"t", text}});
    if (chosen.type == "table" && is_local && in.omits_alias) {
      boost::erase_first(text.ours, chosen.text.ours + '.');
      boost::erase_first(text.theirs, chosen.text.ours + '.');
    }
    text.levels |= 1U << chosen.level;
    return text;
  }

  /// An expression that depends on the row, and that a query can repeat.
  phrase key(const std::string& type, scope in) {
    in.has_windows = false;
    in.has_subqueries = false;
    const auto made = expression(type, in, below(3) / 2);
    return made.reads(in.level) ? made : column(type, in, true);
  }

  phrase scalar(const std::string& type, scope in, int depth) {
    in.ungrouped = nullptr;
    std::erase_if(in.terms, [](const term& one) { return one.text.ours.starts_with("grouping"); });
    return expression(type, in, depth);
  }

  phrase identity(const scope& in) {
    if (!in.identity || in.identity->empty()) return phrase::failure();
    phrase list;
    for (const auto& one : *in.identity) list.add_item(one + expand("direction", {}, 0));
    return list;
  }

  phrase total_order(const words& types, bool has_names) {
    phrase list;
    const auto first = below(types.size());
    for (std::size_t i = 0; i < types.size(); ++i) {
      const auto at = (first + i) % types.size();
      const phrase column = has_names && chance(50) ? column_name(at) : std::to_string(at + 1);
      list.add_item(column + expand("direction", {}, 0));
    }
    return list;
  }

  phrase grouped(const std::string& rule, const scope& in, int depth, parts given) {
    if (in.ungrouped == nullptr) return phrase::failure();
    given.erase("over");
    const auto made = expand(rule, *in.ungrouped, std::max(depth, below(2)), given);
    // An aggregate of nothing but outer columns would belong to the outer query.
    return made.levels == 0 || made.reads(in.level) ? made : phrase::failure();
  }

  phrase windowed(const std::string& rule, const scope& in, int depth, parts given) {
    if (!in.has_windows) return phrase::failure();
    auto inner = in;
    inner.has_windows = false;
    given["over"] = " " + expand("over", inner, 0);
    return expand(rule, inner, std::max(depth, below(2)), given);
  }

  /// A whole query, which may start with WITH.
  phrase query(const std::string& rule, const words& types, const scope& outer) {
    if (tables_left_ <= 0 || !outer.has_subqueries) return phrase::failure();
    const parts given{{"T", boost::join(types, " ")}};
    if (!chance(12)) return expand(rule, outer, 0, given);
    auto in = outer;
    const bool is_recursive = chance(40);
    auto definitions = definition(in, is_recursive);
    if (chance(30)) definitions.add_item(definition(in, false));
    ++tables_left_;
    const auto body = expand(rule, in, 0, given);
    if (!boost::contains(body.ours, in.named.back().name + " ")) return phrase::failure();
    return (is_recursive ? "with recursive " : "with ") + definitions + " " + body;
  }

  /// Adds a named query to `in`.
  phrase definition(scope& in, bool is_recursive) {
    const auto [rule, types] =
        is_recursive ? rule_starting("recursion of ") : std::pair{"definition", some_types()};
    const auto name = new_name("w");
    auto inner = in.for_subquery();
    auto made =
        expand(rule, inner, 1,
               {{"name", name}, {"columns", column_names(types)}, {"T", boost::join(types, " ")}});
    in.named.push_back({name, types});
    return made;
  }

  /// One of the rules whose names are `start` and then the types of their columns.
  std::pair<std::string, words> rule_starting(const std::string& start) {
    words found;
    for (const auto& [name, productions] : rules_)
      if (name.starts_with(start)) found.insert(found.end(), productions.size(), name);
    const auto name = pick(found);
    return {name, words_of(name.substr(start.size()))};
  }

  std::string new_name(const char* start) { return start + std::to_string(++names_); }

  phrase select(const std::string& rule, const words& types, const scope& outer) {
    if (tables_left_ <= 0 || !outer.has_subqueries) return phrase::failure();
    const auto empty = outer.for_subquery();
    auto [body, rows] = from(empty);
    if (body.failed) return body;
    rows.omits_alias = rows.terms.size() == empty.terms.size() + 1 && chance(40);
    body += expand(outer.level > 0 ? "inner where" : "where", rows, 1 + below(2));

    const bool is_total = rule == "total select" || chance(8);
    auto in = rows;
    if (is_total || chance(30)) {
      in = empty;
      in.ungrouped = &rows;
      if (!is_total) body += group_by(rows, in);
      if (rule != "total select") body += expand("having", in, 1);
    }
    in.has_windows = !is_total && chance(30);
    const auto list = outputs(types, in, is_total);
    auto made = expand(rule, in, 1,
                       {{"outputs", list}, {"body", body}, {"order", total_order(types, true)}});
    made.levels &= (1U << in.level) - 1;
    return made;
  }

  phrase outputs(const words& types, const scope& in, bool is_total) {
    phrase list;
    for (std::size_t i = 0; i < types.size(); ++i) {
      const auto name = is_total && i == 0 ? "grouped aggregate" : types[i];
      const int depth = below(in.level == 1 ? 4 : 2);
      list.add_item(hole(name, in, depth, {{"T", types[i]}}) + " as " + column_name(i));
    }
    return list;
  }

  /// Adds the keys to `groups`.
  phrase group_by(const scope& rows, scope& groups) {
    const auto types = some_types();
    const bool has_sets = !chance(60);
    parts keys;
    for (char name = 'a'; const auto& type : types) {
      auto& made = keys[std::string{name++}] = key(type, rows);
      // PostgreSQL may fold such a key to a constant, and then not make it NULL in the other sets.
      if (has_sets && may_short_circuit(made.theirs)) made = column(type, rows, true);
      groups.terms.push_back({type, made, groups.level, is_name(made.theirs)});
      groups.identity->push_back(made);
    }
    const auto count = std::to_string(types.size());
    if (!has_sets) return " group by " + expand("keys " + count, {}, 0, keys);
    groups.identity.reset();
    groups.terms.push_back({"int", expand("grouping " + count, {}, 0, keys), groups.level, false});
    return " group by " + expand("sets " + count, {}, 0, keys);
  }

  /// The clause, and all that the rest of its SELECT may use.
  std::pair<phrase, scope> from(const scope& empty) {
    const auto first = joins(empty);
    auto text = first.text;
    auto seen = empty.with(first.names);
    while (tables_left_ > 0 && chance(15)) {
      const auto next = item(empty, seen);
      text.add_item(next.text);
      seen = seen.with(next.names);
    }
    return {"from " + text, seen};
  }

  relation joins(const scope& empty) {
    auto left = item(empty, empty);
    while (tables_left_ > 0 && !left.text.failed && chance(35)) {
      const bool is_lateral = chance(30);
      auto right = is_lateral ? item(empty, empty.with(left.names)) : joins(empty);
      if (right.is_join) right.text = "(" + right.text + ")";
      const auto type = chance(70) ? "int" : pick(exact_types);
      left.names.level = right.names.level = empty.level;
      parts given{{"left", left.text}, {"right", right.text}};
      given["l"] = column(type, left.names, true);
      given["r"] = column(type, right.names, true);
      left.names = left.names.with(right.names);
      left.is_join = true;
      left.text = expand(is_lateral ? "lateral join" : "join", empty.with(left.names), 1, given);
    }
    return left;
  }

  /// One table of any kind. A lateral one may read the names in `before`.
  relation item(const scope& empty, const scope& before) {
    const auto alias = new_name("t");
    const bool is_lateral = before.terms.size() > empty.terms.size();
    if (!empty.named.empty() && chance(70)) {
      --tables_left_;
      const auto& [name, types] = pick(empty.named);
      return {name + " as " + alias, columns_of(alias, types, empty.level)};
    }
    if (chance(is_lateral ? 35 : 8)) {
      --tables_left_;
      const auto [rule, types] = rule_starting("table of ");
      auto in = before;
      in.has_subqueries = false;
      return {expand(rule, in, 1, {{"alias", alias}}), columns_of(alias, types, empty.level)};
    }
    if (empty.level < 4 && chance(is_lateral ? 40 : 15)) {
      const auto types = some_types();
      const parts given{
          {"alias", alias}, {"columns", column_names(types)}, {"T", boost::join(types, " ")}};
      return {expand(is_lateral ? "lateral subquery" : "subquery", before, 0, given),
              columns_of(alias, types, empty.level)};
    }
    return table(alias, empty.level);
  }

  relation table(const std::string& alias, int level) {
    // The large table fills several of the executor's batches. It leaves room for one small one.
    const bool is_large = names_ <= 2 && chance(4);
    tables_left_ = is_large ? std::min(tables_left_ - 1, 1) : tables_left_ - 1;
    return {expand(is_large ? "large sample" : "sample", {}, 0) + " " + alias,
            {.terms = {{"table", alias, level}}, .identity = {{alias + ".id"}}}};
  }

  static scope columns_of(const std::string& alias, const words& types, int level) {
    scope names{.identity = std::nullopt};
    for (std::size_t i = 0; i < types.size(); ++i)
      names.terms.push_back({types[i], alias + '.' + column_name(i), level});
    return names;
  }

  const grammar& rules_;
  std::mt19937_64 random_;
  int tables_left_ = 0;
  int names_ = 0;
};

}  // namespace

generated_select generate_select(const grammar& rules, std::uint64_t seed) {
  return generator{rules, seed}.run();
}

}  // namespace millrace::test
