#include "engine/model/tables.hpp"

#include <algorithm>

#include <boost/algorithm/string/trim.hpp>
#include <fmt/format.h>

#include "engine/model/offset_index.hpp"
#include "engine/schema/spelling.hpp"
#include "engine/storage/sqlite/dialect.hpp"

namespace millrace {
namespace {

// A CREATE TABLE statement, as its column definitions and then the text around them. The stored
// text is the only place that shows every property: keys, checks, defaults and expressions.
std::vector<std::string> clauses_of(std::string_view create) {
  std::vector<std::string> clauses;
  std::string outside;
  int depth = 0;
  char open_quote = 0;
  for (const char c : create) {
    const bool plain = open_quote == 0;
    if (plain ? c == '"' || c == '\'' : c == open_quote) open_quote = plain ? c : '\0';
    if (plain && c == ')') --depth;
    if (plain && ((c == '(' && depth == 0) || (c == ',' && depth == 1)))
      clauses.emplace_back();
    else
      (depth == 0 ? outside : clauses.back()) += c;
    if (plain && c == '(') outside += depth++ == 0 ? "(…" : "";
  }
  clauses.push_back(outside);
  for (auto& clause : clauses) boost::algorithm::trim(clause);
  return clauses;
}

// Compares as sets, because column order is not drift: ALTER TABLE can only append.
std::optional<std::string> first_difference(const std::vector<std::string>& stored,
                                            const std::vector<std::string>& planned) {
  const auto first_outside = [](const auto& these, const auto& those) {
    const auto found = std::ranges::find_if(
        these, [&](const auto& one) { return std::ranges::find(those, one) == those.end(); });
    return found == these.end() ? nullptr : &*found;
  };
  const auto* missing = first_outside(planned, stored);
  const auto* extra = first_outside(stored, planned);
  if (missing != nullptr && extra != nullptr)
    return fmt::format("the file has `{}` where the model needs `{}`", *extra, *missing);
  if (missing != nullptr) return fmt::format("the file lacks `{}`", *missing);
  if (extra != nullptr) return fmt::format("the model does not declare `{}`", *extra);
  return std::nullopt;
}

std::vector<std::string> stored_attachments(sqlite::connection& db, const std::string& table) {
  std::vector<std::string> statements;
  auto row = db.query(
      "SELECT name, sql FROM sqlite_schema "
      "WHERE tbl_name = ? COLLATE NOCASE AND type IN ('index', 'trigger') AND sql IS NOT NULL",
      table);
  while (row.step())
    if (!row.bytes(0).starts_with("_millrace_")) statements.emplace_back(row.bytes(1));
  return statements;
}

}  // namespace

void require_spelling(const collection_model& collection) {
  if (const auto* written = collection.definition.if_contains("schema"))
    schema::require_spelling(*written, collection.doc_path() + "/schema");
}

void ensure_table(sqlite::connection& db, const collection_model& collection) {
  const auto drift = [&](std::string_view difference) {
    return error{errc::model_drift,
                 fmt::format("the table of \"{}\" differs from the model: {}. Opening never alters "
                             "a table; run `millrace migrate`",
                             collection.name, difference),
                 {.doc_path = collection.doc_path(), .collection = collection.name}};
  };
  const auto table = sql::create_table(collection);
  std::vector<std::string> indexes;
  indexes.reserve(collection.indexes.size());
  for (const auto& index : collection.indexes)
    indexes.push_back(sql::create_index(collection, index));

  const auto stored =
      db.scalar("SELECT sql FROM sqlite_schema WHERE name = ? COLLATE NOCASE AND type != 'trigger'",
                collection.name);
  if (!stored.is_string()) {
    if (db.read_only()) throw drift("it is missing, and the store is read-only");
    db.execute(fmt::format("{}; {}", table, fmt::join(indexes, "; ")));
    return ensure_offset_indexes(db, collection);
  }
  if (const auto found = first_difference(clauses_of(stored.get_string()), clauses_of(table)))
    throw drift(*found);
  auto attached = stored_attachments(db, collection.name);
  for (std::size_t i = 0; i < indexes.size(); ++i)
    if (collection.indexes[i].optional) attached.push_back(indexes[i]);
  if (const auto found = first_difference(attached, indexes)) throw drift(*found);
  if (db.is_writing()) ensure_offset_indexes(db, collection);
}

}  // namespace millrace
