#include "engine/storage/expiry.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "engine/catalog/view_record.hpp"
#include "engine/json/writer.hpp"
#include "engine/model/columns.hpp"
#include "engine/schema/shape.hpp"
#include "engine/storage/times.hpp"
#include "engine/text.hpp"

namespace millrace {
namespace {

std::string index_name(std::string_view collection) {
  return fmt::format("_millrace_expiry_{}", collection);
}

std::string newest_expired(std::string_view collection) {
  return fmt::format("expired:{}", collection);
}

std::string text_of(std::int64_t time) {
  const auto moment = query::moment_at(static_cast<double>(time));
  return moment ? query::format_moment(*moment) : std::to_string(time);
}

[[noreturn]] void refuse(const definition& rule, std::string_view member, std::string reason) {
  throw error{errc::bad_option,
              std::move(reason),
              {.doc_path = child_pointer("/retain", rule.name) + std::string{member}}};
}

query::period period_of(const definition& rule) {
  const auto parsed = query::parse_period(rule.body.at("for").as_string());
  if (!parsed || std::min({parsed->months, parsed->days, parsed->milliseconds}) < 0 ||
      parsed->months + parsed->days + parsed->milliseconds == 0 ||
      parsed->months != std::trunc(parsed->months))
    refuse(rule, "/for",
           R"(it must be an ISO 8601 duration above zero, such as "P30D" or "PT12H")");
  return *parsed;
}

// A number's unit is never guessed: seconds taken for milliseconds would all be due at once.
member_path path_of(const definition& rule, const collection_model& table) {
  collection_model probe;
  probe.definition["schema"] = table.schema();
  map_column(probe, rule.body.at("path").as_string(),
             child_pointer("/retain", rule.name) + "/path");
  const auto& path = probe.columns.front().path;
  const auto type = probe.columns.front().type;
  const auto& unit = rule.body.at("unit");
  if (unit != "" && unit != "seconds" && unit != "milliseconds")
    refuse(rule, "/unit", R"(it must be "seconds" or "milliseconds")");
  if (type != column_type::any && (type == column_type::text) != (unit == ""))
    refuse(rule, "/unit",
           unit == ""
               ? R"(the time is a number, so say whether "unit" is "seconds" or "milliseconds")"
               : R"(the time is a string, so leave "unit" out)");
  const shape known{table.schema()};
  const auto* first = path.empty() ? nullptr : std::get_if<std::string>(&path.front());
  if (first != nullptr && !known.declares(*first) && !known.takes_any_name())
    refuse(rule, "/path",
           fmt::format("the schema of \"{}\" has no member {}{}", rule.name,
                       excerpt(json::value(*first)), did_you_mean(*first, known.member_names())));
  return path;
}

// Only SQLite's own functions, so that any client can still check the file. The pattern keeps out
// "now", and the numbers that SQLite would take for Julian days.
std::string time_of(const definition& rule, const collection_model& table) {
  const auto path = path_of(rule, table);
  const auto* name = path.size() == 1 ? std::get_if<std::string>(&path.front()) : nullptr;
  const auto* column = name != nullptr ? table.find_column(*name) : nullptr;
  const bool in_column = column != nullptr && column->source == column_source::member;
  const auto place = in_column ? sql::quote_column(column->name)
                               : "\"doc\", " + sql::quote_text(sql::json_path(path));
  const auto value = in_column ? place : fmt::format("json_extract({})", place);
  if (const auto& unit = rule.body.at("unit"); unit != "")
    return fmt::format("CASE WHEN {}({}) IN ('integer', 'real') THEN CAST({} * {} AS INTEGER) END",
                       in_column ? "typeof" : "json_type", place, value,
                       unit == "seconds" ? 1000 : 1);
  return fmt::format(
      "CASE WHEN {0} GLOB '[0-9][0-9][0-9][0-9]-[0-9][0-9]-*' "
      "THEN CAST(round(unixepoch(upper({0}), 'subsec') * 1000) AS INTEGER) END",
      value);
}

// A removal could cascade, or be refused, in ways that no view had been asked about.
void require_no_dependents(const definition& rule, const table_set& tables) {
  for (const auto& other : tables)
    for (const auto& column : other.model().columns)
      if (column.references && column.references->table == rule.name)
        refuse(
            rule, "",
            fmt::format(R"("{}" cannot expire, since "{}" refers to it)", rule.name, other.name()));
}

}  // namespace

expiry_rule::expiry_rule(const definition& rule, const collection_model& table,
                         std::vector<std::string> keepers)
    : collection_{rule.name},
      keepers_{std::move(keepers)},
      period_{period_of(rule)},
      newest_expired_{newest_expired(rule.name)} {
  const auto name = sql::quote_name(collection_);
  const auto index = sql::quote_name(index_name(collection_));
  sql_.time = time_of(rule, table);
  sql_.index = fmt::format("CREATE INDEX {} ON {} ({})", index, name, sql_.time);
  sql_.by_time = fmt::format("FROM {} INDEXED BY {} WHERE {}", name, index, sql_.time);
  sql_.due = fmt::format("SELECT rowid, {} {} < ? ORDER BY 2 LIMIT ?", sql_.time, sql_.by_time);
  sql_.too_old = fmt::format(
      "SELECT {}, ifnull((SELECT value + 1 FROM _millrace_meta WHERE name = ?2), ?3) "
      "FROM {} WHERE rowid = ?1",
      sql_.time, name);
  sql_.remove = fmt::format("DELETE FROM {} WHERE rowid = ?", name);
}

timestamp expiry_rule::cutoff(timestamp now) const {
  auto moment = query::moment_at(static_cast<double>(millis(now)));
  if (moment)
    moment = query::shifted(*moment, {-period_.months, -period_.days, -period_.milliseconds});
  return moment ? timestamp{query::epoch_of(*moment)} : timestamp::min();
}

void expiry_rule::ensure_index(sqlite::connection& db) const {
  const auto name = index_name(collection_);
  if (db.scalar("SELECT sql FROM sqlite_schema WHERE name = ?", name) != json::value(sql_.index))
    db.execute(fmt::format("DROP INDEX IF EXISTS {}; {}", sql::quote_name(name), sql_.index));
}

// What has expired counts too, since the clock can be set back and the period lengthened.
void expiry_rule::require_recent(sqlite::connection& db, std::int64_t rowid, timestamp now) const {
  const auto due = millis(cutoff(now));
  auto row = db.query(sql_.too_old, rowid, newest_expired_, due);
  if (!row.step() || row.is_null(0)) return;
  const auto horizon = std::max(due, row.integer(1));
  if (row.integer(0) < horizon)
    throw error{
        errc::expired,
        fmt::format(R"(the document is from {}, and "{}" takes none from before {}: the )"
                    R"(view "{}" may have counted it already)",
                    text_of(row.integer(0)), collection_, text_of(horizon), keepers_.front()),
        {.collection = collection_}};
}

std::vector<std::int64_t> expiry_rule::take_due(sqlite::connection& db, timestamp now,
                                                std::size_t limit) const {
  std::vector<std::int64_t> rows;
  for (const auto& view : keepers_)
    if (is_backfilling(db, view)) return rows;
  std::int64_t newest = 0;
  for (auto row = db.query(sql_.due, millis(cutoff(now)), limit); row.step();) {
    rows.push_back(row.integer(0));
    newest = row.integer(1);
  }
  if (rows.empty()) return rows;
  catalog facts{db};
  if (const auto known = facts.fact(newest_expired_); known.is_null() || known.as_int64() < newest)
    facts.set_fact(newest_expired_, newest);
  for (const auto& view : keepers_) set_holds_history(db, view, true);
  return rows;
}

bool expiry_rule::remove(sqlite::connection& db, std::int64_t rowid) const {
  return db.run(sql_.remove, rowid) > 0;
}

expiry_rule::backlog expiry_rule::backlog_at(sqlite::connection& db, timestamp now) const {
  return {db.scalar("SELECT count(*) " + sql_.by_time + " < ?", millis(cutoff(now))).as_int64(),
          db.scalar("SELECT count(*) " + sql_.by_time + " IS NULL").as_int64()};
}

definition definition_of(const std::string& collection, const retention_rule& rule,
                         const table_set& tables) {
  definition wanted{collection,
                    json::object{{"path", rule.path}, {"for", rule.period}, {"unit", rule.unit}}};
  const auto* table = tables.find(collection);
  if (table == nullptr)
    refuse(wanted, "",
           "there is no collection " + excerpt(json::value(collection)) +
               did_you_mean(collection, tables.names()));
  if (!table->model().has_doc_column()) refuse(wanted, "", "a join table has no times");
  require_no_dependents(wanted, tables);
  const expiry_rule checked{wanted, table->model()};
  return wanted;
}

void ensure_expiry_indexes(sqlite::connection& db, const table_set& tables) {
  for (const auto& rule : catalog{db}.all(kind::retention))
    if (const auto* table = tables.find(rule.name))
      expiry_rule{rule, table->model()}.ensure_index(db);
}

bool remove_retention(sqlite::connection& db, std::string_view collection) {
  if (!catalog{db}.remove(kind::retention, collection)) return false;
  db.execute("DROP INDEX IF EXISTS " + sql::quote_name(index_name(collection)));
  return true;
}

void move_retention(sqlite::connection& db, const std::string& from,
                    const std::optional<std::string>& to) {
  catalog definitions{db};
  const auto rule = definitions.find(kind::retention, from);
  const auto newest = definitions.fact(newest_expired(from));
  remove_retention(db, from);
  definitions.set_fact(newest_expired(from), nullptr);
  if (!to) return;
  if (rule) definitions.define(kind::retention, {*to, rule->body});
  definitions.set_fact(newest_expired(*to), newest);
}

std::vector<expiry_rule> load_expiry_rules(sqlite::connection& db, const table_set& tables) {
  std::vector<expiry_rule> rules;
  for (const auto& rule : catalog{db}.all(kind::retention)) {
    const auto* table = tables.find(rule.name);
    const auto stored = catalog{db}.find(kind::collection, rule.name);
    if (table == nullptr || !stored || !json_equal(stored->body, table->model().definition))
      continue;
    std::vector<std::string> keepers;
    for (const auto& view : views_over(db, rule.name))
      if (on_expiry_of(view) == on_expiry::keep) keepers.push_back(view.name);
    rules.emplace_back(rule, table->model(), std::move(keepers));
  }
  return rules;
}

}  // namespace millrace
