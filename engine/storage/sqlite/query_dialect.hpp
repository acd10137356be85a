#pragma once

#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

// The SQL text for queries and loads. Every operand is a fragment that the dialect has written.
namespace millrace::sql {

using fragments = std::vector<std::string>;

inline constexpr const char* rowid = "rowid";
inline constexpr const char* key_column = R"("key")";
inline constexpr const char* doc_column = R"("doc")";
inline constexpr const char* row_count = "count(*)";
inline constexpr const char* never = "0";
inline constexpr const char* doc_is_array = R"(json_type("doc") = 'array')";

/// The first is number 1.
std::string parameter(std::size_t number);

/// The functions of `sqlite::register_functions` that pass their arguments on to C++.
enum class function { key, test, aggregate };
std::string call(function which, std::string_view callback, std::span<const std::string> arguments);

std::string qualified(std::string_view alias, std::string_view column);

/// The column's value, which SQLite will not search an index for.
std::string unindexed(std::string_view column);

// A test may be NULL where it is false.
enum class comparator { equal, not_equal, less, at_most, greater, at_least };
std::string compare(std::string_view left, comparator holds, std::string_view right);
std::string between(std::string_view value, const std::pair<std::string, std::string>& ends);
std::string is_null(std::string_view value);
std::string is_not_null(std::string_view value);

/// `choices` are values, or one SELECT.
std::string among(std::string_view value, std::span<const std::string> choices);
/// `array` is the text of a JSON array: of values, or of blobs in hexadecimal.
std::string among_json(std::string_view value, std::string_view array);
std::string among_hex(std::string_view value, std::string_view array);

/// Each takes at least one test.
std::string all_of(std::span<const std::string> tests);
std::string any_of(std::span<const std::string> tests);
std::string negation(std::string_view test);
/// As `all_of`, whose parts SQLite may reorder, except that `last` runs only if `tests` hold.
std::string in_turn(std::span<const std::string> tests, std::string last);

/// A term of an ordering, by a value or by a result column, of which the first is number 1.
std::string sorted(std::string_view value, bool descending, bool nulls_first);
std::string result_column(std::size_t number);

struct select {
  fragments columns;
  std::string from;  ///< A quoted table, or a `subquery`.
  fragments tests;
  std::string alias;

  std::string text() const;
};

/// How the rows of a SELECT are ordered and cut. The bounds are parameters, or empty.
struct arrangement {
  fragments order;
  std::string limit;
  std::string offset;
};

std::string arranged(std::string select, const arrangement& how);
std::string union_all(std::span<const std::string> selects);
std::string subquery(std::string_view select);

/// Whether a row of `table` is one that passes `tests`. SQLite finds those through an index even if
/// it must then sort them, where it would otherwise scan the table.
std::string among_matches(std::string_view table, fragments tests);

/// Whether a row is the first at or after one of the rowids in a JSON array.
std::string at_or_after_any(std::string_view table, std::string_view array);

/// A statement that gives a table's least and greatest rowid.
std::string rowid_ends(std::string_view table);

/// A statement whose rows have, in this column, SQLite's account of how it would run `select`.
std::string explain(std::string_view select);
inline constexpr int narrative_column = 3;

/// Whether that account has SQLite read all of `table`.
bool scans(std::span<const std::string> narrative, std::string_view table);

/// The indexes that the account of `select` names, with a table's primary key as "key".
std::vector<std::string> indexes_used(std::span<const std::string> narrative,
                                      std::string_view select);

}  // namespace millrace::sql
