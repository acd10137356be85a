#pragma once

#include <fmt/format.h>

#include "millrace/operation.hpp"
#include "tests/support/random_json.hpp"

namespace millrace::test {

/// Seeded queries over every incremental operator, and writes to the collections that they read.
class random_view {
public:
  explicit random_view(std::uint64_t seed) : random_{seed} {}

  static json::value model() {
    return parse_json(R"({"$model": "0.1", "collections": {
        "a": {"schema": {}, "key": null, "identity": "integer"},
        "b": {"schema": {}, "key": null, "identity": "uuid"},
        "c": {"schema": {}, "key": null, "identity": "integer"}}})");
  }

  std::size_t below(std::size_t limit) { return random_.below(limit); }

  /// A SELECT or a document over `sources`, whose rows, like its own, have `k`, `j` and `x`.
  json::value query(const std::vector<std::string>& sources) {
    return below(3) == 0 ? document(sources) : json::value(select(sources));
  }

  std::vector<operation> writes(std::size_t count) {
    std::vector<operation> all;
    while (all.size() < count) all.push_back(write());
    return all;
  }

  operation write() {
    const auto in = pick({"a", "b", "c"});
    const auto number = below(8);
    const auto key = in == "b" ? json::value(std::to_string(number)) : json::value(number);
    if (below(4) == 0) return op::remove{in, key};
    json::object row{{"other", below(3)}, {"list", json::array(below(3), below(3))}};
    for (const auto* name : {"k", "j"})
      if (below(8) > 0) row[name] = parse_json(pick({"0", "1", "1", "2", "true", "null", "\"1\""}));
    if (below(8) > 0) row["x"] = below(2) == 0 ? json::value(below(4)) : random_.number();
    return op::put{in, row, key};
  }

private:
  std::string pick(const std::vector<std::string>& choices) {
    return choices[below(choices.size())];
  }
  std::string member(std::size_t tables, const std::vector<std::string>& names = {"k", "j"}) {
    const auto table = below(tables);
    return fmt::format("t{}.{}", table, pick(names));
  }

  std::string select(const std::vector<std::string>& sources) {
    const auto tables = 1 + below(3);
    auto from = pick(sources) + " t0";
    for (std::size_t i = 1; i < tables; ++i) {
      from += pick({" JOIN ", " LEFT JOIN "});
      from += fmt::format("{} t{}", pick(sources), i);
      from += fmt::format(" ON t{}.k = {}", i, member(i));
      from +=
          pick({"", "", fmt::format(" AND t{}.x > 1", i), fmt::format(" AND t{}.x <> t0.x", i)});
    }
    from += " WHERE " + pick({"1 = 1", "t0.x >= 1", member(tables) + " IS NOT NULL"});
    for (auto left = below(4) / 2 + below(8) / 7; left > 0; --left) {
      from += pick({" AND ", " AND NOT ", " OR "});
      from += fmt::format("EXISTS (SELECT 1 FROM {} e WHERE ", pick(sources));
      from += "e.j = " + member(tables);
      from += pick({")", " AND e.x > 1)", " AND e.x > t0.x)"});
    }
    const auto window = pick({"", "", " LIMIT 3", " LIMIT 2 OFFSET 1"});
    const auto key = member(tables);
    const auto value = member(tables, {"x"});
    const auto order = pick({"", " ORDER BY 3 DESC", " ORDER BY 1, 3"});
    if (below(2) == 0)
      return fmt::format("SELECT {} AS k, t0.j, {} AS x FROM {}{}{}", key, value, from, order,
                         window);
    const auto aggregate =
        fmt::format(fmt::runtime(pick({"sum({})", "avg({})", "min({})", "max({} + 1)",
                                       "variance({})", "count(DISTINCT {})", "sum(DISTINCT {})",
                                       "sum({}) FILTER (WHERE t0.j = 1)"})),
                    value);
    if (below(5) == 0)
      return fmt::format("SELECT 1 AS k, count(*) AS j, {} AS x FROM {}", aggregate, from);
    return fmt::format("SELECT {} AS k, count(*) AS j, {} AS x FROM {} GROUP BY 1{}{}{}", key,
                       aggregate, from, pick({"", " HAVING count(*) > 1"}), order, window);
  }

  json::value document(const std::vector<std::string>& sources) {
    const auto first = pick(sources);
    const auto second = pick(sources);
    const auto loops = pick(
        {R"("u": "$t.k")",
         R"("n": "$t.list[*]", "u": {"$for": {"r": "$.SECOND[*]"}, "$where": {"$eq": ["$r.k", "$n"]}, "$return": "$r"})",
         R"("u": {"$in": {"$for": {"r": "$.SECOND[?@.x > 0]"}, "$where": {"$eq": ["$t.j", "$r.k"]}, "$return": "$r"},
                 "$allowing-empty": true})",
         R"("u": "$.SECOND[*]")"});
    const auto where =
        pick({"true", R"({"$eq": ["$u.j", "$t.k"]})",
              R"({"$some": {"e": "$.SECOND[*]"}, "$satisfies": {"$eq": ["$e.k", "$t.k"]}})"});
    const auto rest = pick(
        {R"("$return": {"k": "$t.k", "j": "$u.j", "x": "$u.x"})",
         R"("$groupby": {"k": "$t.k"}, "$return": {"k": "$k", "j": {"$count": {"$distinct": "$u.j"}}, "x": {"$count": "$t"}})",
         R"("$count": "i", "$return": {"k": "$t.k", "j": "$i", "x": "$t.x"})"});
    auto text = fmt::format(R"({{"$for": {{"t": "$.{}[*]", {}}}, "$where": {}, {}}})", first, loops,
                            where, rest);
    for (auto at = text.find("SECOND"); at != std::string::npos; at = text.find("SECOND"))
      text.replace(at, 6, second);
    return parse_json(text);
  }

  random_json random_;
};

}  // namespace millrace::test
