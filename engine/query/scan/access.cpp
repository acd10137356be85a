#include "engine/query/scan/access.hpp"

#include "engine/model/offset_index.hpp"
#include "engine/query/sql/key.hpp"
#include "engine/query/values/calendar.hpp"
#include "engine/query/values/json_form.hpp"
#include "engine/query/values/time_text.hpp"
#include "engine/text.hpp"

namespace millrace::relational {
namespace {

using planner::condition;
using use = index_operand::use;

member_path indexed_path(const stored_column& column) {
  return column.how == stored_column::reading::key ? member_path{std::string{select::attached_key}}
                                                   : column.path;
}

bool is_equality(const condition& test) {
  return test.shape == condition::form::test && test.test.holds == planner::relation::equal;
}

// Every way to write the start of a pattern, which ends before it has too many letters.
std::vector<std::string> spellings_of_prefix(std::string_view pattern) {
  constexpr std::size_t most = 8;
  std::vector<std::string> spellings{""};
  for (const char next : ascii_lower(pattern)) {
    const bool is_letter = next >= 'a' && next <= 'z';
    if (next == '%' || next == '_' || static_cast<unsigned char>(next) > 127 ||
        (is_letter && spellings.size() == most))
      break;
    for (std::size_t i = 0, count = spellings.size(); i < count; ++i) {
      if (is_letter) spellings.push_back(spellings[i] + static_cast<char>(next - 'a' + 'A'));
      spellings[i] += next;
    }
  }
  return spellings;
}

std::string time_bound(std::int64_t micros, use as) {
  switch (as) {
    case use::earliest_text: return earliest_spelling(micros, false);
    case use::latest_text: return latest_spelling(micros, false);
    case use::earliest_utc_text: return earliest_spelling(micros, true);
    case use::latest_utc_text: return latest_spelling(micros, true);
    case use::date_text:
      return time_text(value::time(kind::date, floor_to(micros, micros_per_day)));
    default: return time_text(value::time(kind::timestamptz, micros));
  }
}

query::expr slot_expr(std::size_t slot, std::string place) {
  return query::make_node(query::variable{slot}, std::move(place));
}

}  // namespace

std::optional<json::value> form_in_index(value given, index_operand::use as) {
  if (as == use::value || as == use::candidates) return as_json(given);
  if (as == use::bound)
    return given.is_numeric() || given.is_text() ? std::optional{as_json(given)} : std::nullopt;
  return given.is_time() ? std::optional{json::value(time_bound(given.bits(), as))} : std::nullopt;
}

index_tests::index_tests(const source& of, std::span<const expr> filters,
                         const planner::table& stored, const planner::predicate_set& predicates,
                         std::function<bool(const member_path&)> is_utc)
    : conditions{predicates.conditions(stored.name())},
      predicate_count{conditions.size()},
      source_{of},
      stored_{stored},
      is_utc_{std::move(is_utc)} {
  for (const auto& filter : filters) {
    auto test = translate(filter, true);
    if (!test) continue;
    if (test->uses_index()) searched.push_back(filter);
    conditions.push_back(*std::move(test));
  }
}

bool index_tests::searches() const {
  return std::ranges::any_of(conditions, &condition::uses_index);
}

bool index_tests::searches_by_equality() const {
  return std::ranges::any_of(
      conditions, [](const condition& test) { return is_equality(test) && test.uses_index(); });
}

const stored_column* index_tests::column_of(const expr& tree) const {
  const auto* column = as_column(tree) ? source_.find(tree->index) : nullptr;
  return column != nullptr && column->how != stored_column::reading::rest ? column : nullptr;
}

// A test of the column's index, with no relation yet. Only checked text sorts nearly as its time
// does.
std::optional<condition> index_tests::test_of(const expr& column) const {
  const auto* read = column_of(column);
  if (read == nullptr) return std::nullopt;
  const auto indexed = read->how == stored_column::reading::rowid
                           ? planner::index_column{.sql = sql::rowid,
                                                   .type = column_type::integer,
                                                   .leads = true,
                                                   .typed = true}
                           : stored_.column_at(indexed_path(*read));
  if (!indexed ||
      (read->how == stored_column::reading::time && !indexed->typed && indexed->epoch == nullptr))
    return std::nullopt;
  return condition{.test = {.sql = read->how != stored_column::reading::item},
                   .path = indexed_path(*read),
                   .column = indexed,
                   .decides = false};
}

condition index_tests::with_operand(condition test, planner::relation holds,
                                    index_operand operand) {
  test.test.holds = holds;
  test.test.right = {slot_expr(operands.size(), operand.tree->place)};
  operands.push_back(std::move(operand));
  return test;
}

std::optional<condition> index_tests::translate(const expr& test, bool is_required) {
  if (test->is == expression::form::all || test->is == expression::form::any)
    return translate_parts(test, is_required);
  if (test->calls("like")) return translate_like(*test);
  if (const auto made = test->calls("#may start with") ? test_of(test->args[0]) : std::nullopt)
    return with_operand(*made, planner::relation::starts_with, {test->args[1], use::bound, false});
  if (test->is == expression::form::call && test->callee->orders != 0)
    return translate_comparison(*test, is_required);
  if (test->is != expression::form::among ||
      std::ranges::any_of(std::span{test->args}.subspan(1), &expression::varies))
    return std::nullopt;
  const auto made = test_of(test->args[0]);
  if (!made || column_of(test->args[0])->how == stored_column::reading::time) return std::nullopt;
  return with_operand(*made, planner::relation::equal, {test, use::candidates, is_required});
}

std::optional<condition> index_tests::translate_parts(const expr& test, bool is_required) {
  constexpr std::size_t most = 100;  // SQLite bounds the depth of an expression.
  const bool is_all = test->is == expression::form::all;
  condition whole{.shape = is_all ? condition::form::all : condition::form::any, .decides = false};
  for (const auto& part : std::span{test->args}.first(std::min(most, test->args.size())))
    if (auto made = translate(part, is_required && is_all)) whole.parts.push_back(*std::move(made));
  if (whole.parts.empty() || (!is_all && whole.parts.size() < test->args.size()))
    return std::nullopt;
  return whole;
}

// Ranges are closed, since an operand may be rounded on its way to SQLite.
std::optional<condition> index_tests::translate_comparison(const expression& test,
                                                           bool is_required) {
  using enum planner::relation;
  const std::size_t side = test.args[0]->varies ? 0 : 1;
  const auto& operand = test.args[1 - side];
  const bool bounds_below = (test.callee->orders & (side == 0 ? if_less : if_greater)) == 0;
  const bool bounds_above = (test.callee->orders & (side == 0 ? if_greater : if_less)) == 0;
  const auto made =
      operand->varies || (!bounds_below && !bounds_above) ? std::nullopt : test_of(test.args[side]);
  if (!made) return std::nullopt;
  const auto holds = !bounds_above ? at_least : bounds_below ? equal : at_most;
  if (column_of(test.args[side])->how != stored_column::reading::time)
    return with_operand(*made, holds,
                        {operand, holds == equal ? use::value : use::bound, is_required});
  const auto* epoch = made->column->epoch;
  const bool is_date = epoch != nullptr ? epoch->date_only : test.args[side]->result == type::date;
  if (epoch != nullptr || is_date)
    return with_operand(*made, holds,
                        {operand, is_date ? use::date_text : use::time_text, is_required});
  const bool in_utc = is_utc_(made->path);
  condition range{.shape = condition::form::all, .decides = false};
  if (bounds_below)
    range.parts.push_back(
        with_operand(*made, at_least,
                     {operand, in_utc ? use::earliest_utc_text : use::earliest_text, is_required}));
  if (bounds_above)
    range.parts.push_back(with_operand(
        *made, at_most, {operand, in_utc ? use::latest_utc_text : use::latest_text, is_required}));
  return range.parts.size() == 1 ? range.parts.front() : range;
}

std::optional<condition> index_tests::translate_like(const expression& test) {
  const auto made = test_of(test.args[0]);
  const auto pattern = test.args[1]->constant;
  if (!made || !made->column->typed || made->column->type != column_type::text ||
      test.args.size() > 2 || !pattern.is_text())
    return std::nullopt;
  condition any{.shape = condition::form::any, .decides = false};
  for (const auto& prefix : spellings_of_prefix(pattern.bytes())) {
    if (prefix.empty()) return std::nullopt;
    any.parts.push_back(with_operand(*made, planner::relation::starts_with,
                                     {constant_expr(value::text(prefix)), use::bound, false}));
  }
  return any;
}

std::optional<condition> index_tests::lookup_by(column_id column) const {
  auto made = test_of(column_expr(column));
  if (!made || !made->uses_index() || source_.find(column)->how == stored_column::reading::time)
    return std::nullopt;
  made->test.holds = planner::relation::equal;
  made->test.right = {slot_expr(operands.size(), "a join's keys")};
  made->varies = true;
  return made;
}

// Whether an index has `path` after columns that are fixed, and no other index would be searched.
bool index_tests::orders(const member_path& path) const {
  const auto& model = *source_.model;
  const auto tests_of = [&](const member_path& tested, const auto& passes) {
    return std::ranges::any_of(
        conditions, [&](const condition& test) { return test.path == tested && passes(test); });
  };
  const auto follows_fixed = [&](std::span<const std::size_t> columns) {
    const auto open = std::ranges::find_if(
        columns, [&](std::size_t i) { return !tests_of(model.columns[i].path, is_equality); });
    return open != columns.begin() && open != columns.end() && model.columns[*open].path == path;
  };
  return (stored_.column_at(path)->leads && !searches_by_equality()) || follows_fixed(model.keys) ||
         std::ranges::any_of(model.indexes, follows_fixed, &index_model::columns);
}

std::pair<std::vector<planner::sort_term>, std::int64_t> index_tests::order_for(
    std::span<const sort_key> keys) const {
  std::vector<planner::sort_term> terms;
  for (const auto& key : keys) {
    const auto made = test_of(key.key);
    if (!made) break;
    const bool is_rowid = column_of(key.key)->how == stored_column::reading::rowid;
    if (terms.empty() && (is_rowid ? searches() : !orders(made->path))) break;
    const auto& column = *made->column;
    const bool is_time = column_of(key.key)->how == stored_column::reading::time;
    const bool is_exact = column.typed && (!is_time || key.key->result == type::date);
    if (!is_exact && (!is_time || !terms.empty())) break;
    terms.push_back({{.descending = key.descending,
                      .empty_greatest = key.descending == key.nulls_first,
                      .mode = query::order_mode::sql},
                     made->path,
                     stored_.value_at(made->path),
                     column});
    if (!is_exact)
      return {
          std::move(terms),
          (column.epoch != nullptr || is_utc_(made->path) ? disorder_in_utc : disorder_with_offsets)
              .count()};
  }
  return {std::move(terms), 0};
}

}  // namespace millrace::relational
