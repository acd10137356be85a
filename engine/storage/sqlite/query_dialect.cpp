#include "engine/storage/sqlite/query_dialect.hpp"

#include <algorithm>
#include <array>

#include <re2/re2.h>

#include "engine/storage/sqlite/dialect.hpp"

namespace millrace::sql {
namespace {

// A join writes its inner statement for each outer row, so each fragment is one allocation.
template <class... Parts>
std::string concat(const Parts&... parts) {
  std::string text;
  text.reserve((std::string_view{parts}.size() + ...));
  (text.append(parts), ...);
  return text;
}

void append_list(std::string& text, std::string_view opening, std::span<const std::string> items,
                 std::string_view separator) {
  for (const auto& item : items) text.append(std::exchange(opening, separator)).append(item);
}

std::string joined(std::span<const std::string> items, std::string_view separator) {
  std::string text;
  append_list(text, "", items, separator);
  return text;
}

}  // namespace

std::string parameter(std::size_t number) {
  return concat("?", std::to_string(number));
}

std::string call(function which, std::string_view callback,
                 std::span<const std::string> arguments) {
  static constexpr std::array names{"millrace_key(", "millrace_test(", "millrace_aggregate("};
  auto text = concat(names.at(static_cast<std::size_t>(which)), callback);
  append_list(text, ", ", arguments, ", ");
  text += ')';
  return text;
}

std::string qualified(std::string_view alias, std::string_view column) {
  return concat(alias, ".", column);
}

std::string unindexed(std::string_view column) {
  return concat("+", column);
}

std::string compare(std::string_view left, comparator holds, std::string_view right) {
  static constexpr std::array symbols{" = ", " <> ", " < ", " <= ", " > ", " >= "};
  return concat(left, symbols.at(static_cast<std::size_t>(holds)), right);
}

std::string between(std::string_view value, const std::pair<std::string, std::string>& ends) {
  return concat(value, " BETWEEN ", ends.first, " AND ", ends.second);
}

std::string is_null(std::string_view value) {
  return concat(value, " IS NULL");
}

std::string is_not_null(std::string_view value) {
  return concat(value, " IS NOT NULL");
}

std::string among(std::string_view value, std::span<const std::string> choices) {
  return concat(value, " IN (", joined(choices, ", "), ")");
}

// The + lets a column's affinity apply.
std::string among_json(std::string_view value, std::string_view array) {
  return concat(value, " IN (SELECT +value FROM json_each(", array, "))");
}

std::string among_hex(std::string_view value, std::string_view array) {
  return concat(value, " IN (SELECT unhex(value) FROM json_each(", array, "))");
}

std::string all_of(std::span<const std::string> tests) {
  return joined(tests, " AND ");
}

std::string any_of(std::span<const std::string> tests) {
  return tests.size() == 1 ? tests.front() : concat("(", joined(tests, " OR "), ")");
}

std::string negation(std::string_view test) {
  return concat("(", test, ") IS NOT 1");
}

std::string in_turn(std::span<const std::string> tests, std::string last) {
  if (tests.empty()) return last;
  return concat("CASE WHEN ", all_of(tests), " THEN ", last, " END");
}

std::string sorted(std::string_view value, bool descending, bool nulls_first) {
  if (descending) return concat(value, nulls_first ? " DESC NULLS FIRST" : " DESC");
  return concat(value, nulls_first ? "" : " NULLS LAST");
}

std::string result_column(std::size_t number) {
  return std::to_string(number);
}

std::string select::text() const {
  constexpr std::size_t usual_length = 256;
  std::string written;
  written.reserve(usual_length);
  append_list(written, "SELECT ", columns, ", ");
  written.append(" FROM ").append(from);
  if (!alias.empty()) written.append(" AS ").append(alias);
  append_list(written, " WHERE ", tests, " AND ");
  return written;
}

std::string arranged(std::string select, const arrangement& how) {
  append_list(select, " ORDER BY ", how.order, ", ");
  // A bare parameter here would make SQLite prepare the statement again for each run.
  if (!how.limit.empty()) select.append(" LIMIT +").append(how.limit);
  if (!how.offset.empty()) select.append(" OFFSET +").append(how.offset);
  return select;
}

std::string union_all(std::span<const std::string> selects) {
  return joined(selects, " UNION ALL ");
}

std::string subquery(std::string_view select) {
  return concat("(", select, ")");
}

std::string among_matches(std::string_view table, fragments tests) {
  return among(rowid, std::array{select{{rowid}, quote_name(table), std::move(tests)}.text()});
}

std::string at_or_after_any(std::string_view table, std::string_view array) {
  return concat("rowid IN (SELECT (SELECT min(t.rowid) FROM ", quote_name(table),
                " t WHERE t.rowid >= point.value) FROM json_each(", array, ") point)");
}

std::string rowid_ends(std::string_view table) {
  const auto name = quote_name(table);
  return concat("SELECT (SELECT min(rowid) FROM ", name, "), (SELECT max(rowid) FROM ", name, ")");
}

std::string explain(std::string_view select) {
  return concat("EXPLAIN QUERY PLAN ", select);
}

bool scans(std::span<const std::string> narrative, std::string_view table) {
  return std::ranges::any_of(narrative, [&](const std::string& line) {
    return (line + ' ').starts_with(concat("SCAN ", table, " "));
  });
}

std::vector<std::string> indexes_used(std::span<const std::string> narrative,
                                      std::string_view select) {
  static const RE2 mention{R"(USING (?:COVERING )?INDEX (\S+))"};
  std::vector<std::string> names;
  for (const auto& line : narrative) {
    if (std::string name; RE2::PartialMatch(line, mention, &name))
      names.push_back(name.starts_with("sqlite_autoindex") ? "key" : name);
    else if (line.find("INTEGER PRIMARY KEY") != line.npos &&
             select.find(key_column) != select.npos)
      names.emplace_back("key");
  }
  return names;
}

}  // namespace millrace::sql
