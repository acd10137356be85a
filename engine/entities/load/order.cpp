#include "engine/entities/load/order.hpp"

#include <algorithm>

#include "engine/documents/keys.hpp"
#include "engine/json/sort_key.hpp"
#include "engine/json/writer.hpp"
#include "engine/query/planner/entity_table.hpp"
#include "engine/query/planner/narrowing.hpp"

namespace millrace::load {
namespace {

const column_model rowid{"", {}, column_type::integer, column_source::member};

order::term by_column(const column_model& column, bool nullable) {
  const auto value = planner::column_reader(column);
  return {.sql = value.columns.front(), .value = value, .column = &column, .nullable = nullable};
}

order::term by_rowid() {
  const planner::reader value{{sql::rowid}, planner::column_reader(rowid).read};
  return {.sql = sql::rowid, .value = value, .column = &rowid, .nullable = false};
}

// A null sorts with the absent, as it does in a column.
order::term by_sort_key(const planner::reader& member, sqlite::parameters& bound) {
  const auto give_key = [&member](sqlite3_context* call, planner::column_values row) {
    const auto value = member.read(row);
    if (value && !value->is_null()) sqlite::give_blob(call, sort_key(*value));
  };
  return {bound.call(sql::function::key, member.columns, give_key), member};
}

const column_model* column_at(const collection_model& model, const member_path& path) {
  const auto found = std::ranges::find(model.columns, path, &column_model::path);
  return found != model.columns.end() ? &*found : nullptr;
}

}  // namespace

order::order(const selection& rows, sqlite::parameters& bound) : rows_{rows}, bound_{bound} {
  if (rows.scan.order.empty()) {
    terms_.push_back(by_rowid());
    return;
  }
  const auto& model = *rows.model;
  std::vector<const column_model*> untied;
  untied.reserve(model.keys.size());
  for (const auto key : model.keys) untied.push_back(&model.columns[key]);
  for (const auto& written : rows.scan.order) {
    const auto* column = column_at(model, written.path);
    const bool in_order = column != nullptr && column->source == column_source::member &&
                          column->type != column_type::any;
    auto& added = terms_.emplace_back(in_order ? by_column(*column, std::erase(untied, column) == 0)
                                               : by_sort_key(written.value, bound));
    if (column != nullptr && column->source == column_source::epoch) added.epoch = column;
    added.descending = written.spec.descending;
    added.nulls_first = added.descending == (written.spec.empty_greatest && added.nullable);
  }
  for (const auto* key : untied) terms_.push_back(by_column(*key, false));
}

std::vector<std::string> order::ranges_after(const json::value& after) const {
  std::vector<std::string> ranges;
  sql::fragments tied;
  const auto add_range = [&](std::string last) {
    auto tests = tied;
    tests.push_back(std::move(last));
    ranges.push_back(sql::all_of(tests));
  };
  const auto place = place_of(after);
  for (std::size_t i = 0; i < place.size(); ++i) {
    const auto& by = terms_[i];
    const auto column = by.epoch != nullptr ? sql::quote_column(by.epoch->name) : by.sql;
    if (place[i].is_null()) {
      if (by.nulls_first) add_range(sql::is_not_null(column));
      tied.push_back(sql::is_null(column));
      continue;
    }
    using enum planner::relation;
    add_range(compare(by, by.descending ? less : greater, place[i]));
    if (by.nullable && !by.nulls_first) add_range(sql::is_null(column));
    if (i + 1 < place.size()) tied.push_back(compare(by, equal, place[i]));
  }
  const auto* first =
      terms_.front().epoch != nullptr ? terms_.front().epoch : terms_.front().column;
  if (first == &rowid || (first != nullptr && rows_.model->is_indexed(*first))) return ranges;
  return {sql::any_of(ranges)};  // One scan finds them all.
}

// An epoch column's index narrows the search, but the comparison is of the member's text.
std::string order::compare(const term& by, planner::relation holds,
                           const json::value& place) const {
  auto exact =
      sql::compare(by.sql, comparator_of(holds),
                   by.column != nullptr ? bound_.scalar(place) : bound_.blob(sort_key(place)));
  const auto around =
      by.epoch != nullptr ? planner::instants_around(*by.epoch, holds, place) : std::nullopt;
  if (!around) return exact;
  const auto epoch = sql::quote_column(by.epoch->name);
  return sql::all_of(std::array{bound_.between(epoch, around->first, around->second), exact});
}

json::array order::place_of(const json::value& after) const {
  if (!after.is_array() && !is_by_unique_member())
    refuse(R"("after" can be a plain value only when "orderBy" is one unique member; )"
           "pass the cursor that came with the last page",
           "/after");
  auto place = after.is_array() ? after.get_array() : json::array(1, after);
  bool fits = !after.is_array() || place.size() == terms_.size();
  for (std::size_t i = 0; fits && i < place.size(); ++i)
    fits = place[i].is_null()
               ? terms_[i].nullable
               : terms_[i].column == nullptr || column_holds(*terms_[i].column, place[i]);
  if (!fits)
    refuse(
        excerpt(after) + R"( is not a place in this order; keep "orderBy" the same on each page)",
        "/after");
  return place;
}

bool order::is_by_unique_member() const {
  const auto& written = rows_.scan.order;
  const auto* column = written.size() == 1 ? column_at(*rows_.model, written[0].path) : nullptr;
  return column != nullptr && rows_.model->is_unique(*column);
}

}  // namespace millrace::load
