#include "engine/query/scan/access.hpp"

#include "engine/query/sql/key.hpp"
#include "engine/text.hpp"

namespace millrace::relational {
namespace {

using planner::condition;
using use = index_operand::use;

member_path indexed_path(const stored_column& column) {
  return column.how == stored_column::reading::key ? member_path{std::string{select::attached_key}} : column.path;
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
    if (next == '%' || next == '_' || static_cast<unsigned char>(next) > 127 || (is_letter && spellings.size() == most)) break;
    for (std::size_t i = 0, count = spellings.size(); i < count; ++i) {
      if (is_letter) spellings.push_back(spellings[i] + static_cast<char>(next - 'a' + 'A'));
      spellings[i] += next;
    }
  }
  return spellings;
}

query::expr slot_expr(std::size_t slot, std::string place) {
  return query::make_node(query::variable{slot}, std::move(place));
}

}  // namespace

index_tests::index_tests(const source& of, std::span<const expr> filters, const planner::table& stored,
                         const planner::predicate_set& predicates)
    : conditions{predicates.conditions(stored.name())}, predicate_count{conditions.size()}, source_{of}, stored_{stored} {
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
  return std::ranges::any_of(conditions, [](const condition& test) { return is_equality(test) && test.uses_index(); });
}

const stored_column* index_tests::column_of(const expr& tree) const {
  const auto* column = as_column(tree) ? source_.find(tree->index) : nullptr;
  return column != nullptr && column->how != stored_column::reading::rest ? column : nullptr;
}

// A test of the column's index, with no relation yet. Only checked text sorts nearly as its time does.
std::optional<condition> index_tests::test_of(const expr& column) const {
  const auto* read = column_of(column);
  const auto indexed = read != nullptr ? stored_.column_at(indexed_path(*read)) : std::nullopt;
  if (!indexed || (read->how == stored_column::reading::time && !indexed->typed && indexed->epoch == nullptr)) return std::nullopt;
  return condition{.test = {.sql = true}, .path = indexed_path(*read), .column = indexed, .decides = false};
}

condition index_tests::with_operand(condition test, planner::relation holds, index_operand operand) {
  test.test.holds = holds;
  test.test.right = {slot_expr(operands.size(), operand.tree->place)};
  operands.push_back(std::move(operand));
  return test;
}

std::optional<condition> index_tests::translate(const expr& test, bool is_required) {
  if (test->is == expression::form::all || test->is == expression::form::any) return translate_parts(test, is_required);
  if (test->calls("like")) return translate_like(*test);
  if (test->is == expression::form::call && test->callee->orders != 0) return translate_comparison(*test, is_required);
  if (test->is != expression::form::among || std::ranges::any_of(std::span{test->args}.subspan(1), &expression::varies)) return std::nullopt;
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
  if (whole.parts.empty() || (!is_all && whole.parts.size() < test->args.size())) return std::nullopt;
  return whole;
}

// Ranges are closed, since an operand may be rounded on its way to SQLite.
std::optional<condition> index_tests::translate_comparison(const expression& test, bool is_required) {
  using enum planner::relation;
  const std::size_t side = test.args[0]->varies ? 0 : 1;
  const auto& operand = test.args[1 - side];
  const bool bounds_below = (test.callee->orders & (side == 0 ? if_less : if_greater)) == 0;
  const bool bounds_above = (test.callee->orders & (side == 0 ? if_greater : if_less)) == 0;
  const auto made = operand->varies || (!bounds_below && !bounds_above) ? std::nullopt : test_of(test.args[side]);
  if (!made) return std::nullopt;
  const auto holds = !bounds_above ? at_least : bounds_below ? equal : at_most;
  if (column_of(test.args[side])->how != stored_column::reading::time)
    return with_operand(*made, holds, {operand, holds == equal ? use::value : use::bound, is_required});
  if (const auto* epoch = made->column->epoch)
    return with_operand(*made, holds, {operand, epoch->date_only ? use::date_text : use::time_text, is_required});
  condition range{.shape = condition::form::all, .decides = false};
  if (bounds_below) range.parts.push_back(with_operand(*made, at_least, {operand, use::earliest_text, is_required}));
  if (bounds_above) range.parts.push_back(with_operand(*made, at_most, {operand, use::latest_text, is_required}));
  return range.parts.size() == 1 ? range.parts.front() : range;
}

std::optional<condition> index_tests::translate_like(const expression& test) {
  const auto made = test_of(test.args[0]);
  const auto pattern = test.args[1]->constant;
  if (!made || !made->column->typed || made->column->type != column_type::text || test.args.size() > 2 || !pattern.is_text()) return std::nullopt;
  condition any{.shape = condition::form::any, .decides = false};
  for (const auto& prefix : spellings_of_prefix(pattern.bytes())) {
    if (prefix.empty()) return std::nullopt;
    any.parts.push_back(with_operand(*made, planner::relation::starts_with, {constant_expr(value::text(prefix)), use::bound, false}));
  }
  return any;
}

std::optional<condition> index_tests::lookup_by(column_id column) const {
  auto made = test_of(column_expr(column));
  if (!made || !made->uses_index() || source_.find(column)->how == stored_column::reading::time) return std::nullopt;
  made->test.holds = planner::relation::equal;
  made->test.right = {slot_expr(operands.size(), "a join's keys")};
  made->varies = true;
  return made;
}

// Whether an index has `path` after columns that are fixed, and no other index would be searched.
bool index_tests::orders(const member_path& path) const {
  const auto& model = *source_.model;
  const auto tests_of = [&](const member_path& tested, const auto& passes) {
    return std::ranges::any_of(conditions, [&](const condition& test) { return test.path == tested && passes(test); });
  };
  const auto follows_fixed = [&](std::span<const std::size_t> columns) {
    const auto open = std::ranges::find_if(columns, [&](std::size_t i) { return !tests_of(model.columns[i].path, is_equality); });
    return open != columns.begin() && open != columns.end() && model.columns[*open].path == path;
  };
  return (stored_.column_at(path)->leads && !searches_by_equality()) || follows_fixed(model.keys) ||
         std::ranges::any_of(model.indexes, follows_fixed, &index_model::columns);
}

std::pair<std::vector<planner::sort_term>, std::int64_t> index_tests::order_for(std::span<const sort_key> keys) const {
  std::vector<planner::sort_term> terms;
  for (const auto& key : keys) {
    const auto made = test_of(key.key);
    if (!made || (terms.empty() && !orders(made->path))) break;
    const auto& column = *made->column;
    const bool is_time = column_of(key.key)->how == stored_column::reading::time;
    const bool is_exact = column.typed && (!is_time || key.key->result == type::date);
    if (!is_exact && (!is_time || !terms.empty())) break;
    terms.push_back({{.descending = key.descending, .empty_greatest = key.descending == key.nulls_first, .mode = query::order_mode::sql},
                     made->path, stored_.value_at(made->path), column});
    // An epoch drops microseconds, and two texts may have offsets of a day in either direction.
    if (!is_exact) return {std::move(terms), column.epoch != nullptr ? 1000 : 2 * micros_per_day};
  }
  return {std::move(terms), 0};
}

}  // namespace millrace::relational
