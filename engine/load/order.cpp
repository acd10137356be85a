#include "engine/load/order.hpp"

#include <algorithm>

#include <fmt/format.h>
#include <sqlite3.h>

#include "engine/collection/keys.hpp"
#include "engine/json/sort_key.hpp"
#include "engine/json/writer.hpp"
#include "engine/planner/entity_table.hpp"
#include "engine/planner/statement.hpp"

namespace millrace::load {
namespace {

const column_model rowid{"rowid", {}, column_type::integer, column_source::member};

order::term by_column(const column_model& column, bool nullable) {
  return {.sql = sql::quote_name(column.name),
          .value = planner::column_reader(column),
          .column = &column,
          .nullable = nullable};
}

// A null sorts with the absent, as it does in a column.
order::term by_sort_key(const planner::reader& member, parameters& bound) {
  const auto give_key = [&member](sqlite3_context* call, planner::column_values row) {
    const auto value = member.read(row);
    if (!value || value->is_null()) return;
    const auto key = sort_key(*value);
    sqlite3_result_blob64(call, key.data(), key.size(), SQLITE_TRANSIENT);
  };
  return {bound.call("millrace_key", member.columns, give_key), member};
}

const column_model* column_at(const collection_model& model, const member_path& path) {
  const auto found = std::ranges::find(model.columns, path, &column_model::path);
  return found != model.columns.end() ? &*found : nullptr;
}

}  // namespace

std::string_view order::term::direction() const {
  if (descending) return nulls_first ? " DESC NULLS FIRST" : " DESC";
  return nulls_first ? "" : " NULLS LAST";
}

order::order(const selection& rows, parameters& bound) : rows_{rows}, bound_{bound} {
  const auto& model = *rows.model;
  std::vector<const column_model*> untied;
  untied.reserve(model.keys.size());
  for (const auto key : model.keys) untied.push_back(&model.columns[key]);
  for (const auto& written : rows.scan().order) {
    const auto* column = column_at(model, written.path);
    auto& added = terms_.emplace_back(column != nullptr && column->source == column_source::member
                                          ? by_column(*column, std::erase(untied, column) == 0)
                                          : by_sort_key(written.value, bound));
    if (column != nullptr && column->source == column_source::epoch) added.epoch = column;
    added.descending = written.spec.descending;
    added.nulls_first = added.descending == (written.spec.empty_greatest && added.nullable);
  }
  if (terms_.empty()) untied = {&rowid};
  for (const auto* key : untied) terms_.push_back(by_column(*key, false));
}

std::vector<std::string> order::ranges_after(const json::value& after) const {
  std::vector<std::string> ranges;
  std::string tied;
  const auto place = place_of(after);
  for (std::size_t i = 0; i < place.size(); ++i) {
    const auto& by = terms_[i];
    const auto column = by.epoch != nullptr ? sql::quote_name(by.epoch->name) : by.sql;
    if (place[i].is_null()) {
      if (by.nulls_first) ranges.push_back(tied + column + " IS NOT NULL");
      tied += column + " IS NULL AND ";
      continue;
    }
    const auto value =
        by.column != nullptr ? bound_.scalar(place[i]) : bound_.blob(sort_key(place[i]));
    const auto onward = by.descending ? planner::relation::less : planner::relation::greater;
    ranges.push_back(fmt::format("{}{}{} {} {}", tied, near(by, onward, place[i]), by.sql,
                                 by.descending ? '<' : '>', value));
    if (by.nullable && !by.nulls_first) ranges.push_back(tied + column + " IS NULL");
    if (i + 1 < place.size())
      tied += fmt::format("{}{} = {} AND ", near(by, planner::relation::equal, place[i]), by.sql,
                          value);
  }
  const auto* first =
      terms_.front().epoch != nullptr ? terms_.front().epoch : terms_.front().column;
  if (first == &rowid || (first != nullptr && rows_.model->is_indexed(*first))) return ranges;
  return {fmt::format("({})", fmt::join(ranges, " OR "))};  // One scan finds them all.
}

// The start of a test that lets an epoch's index narrow the rows. The text still decides.
std::string order::near(const term& by, planner::relation holds, const json::value& place) const {
  const auto around =
      by.epoch != nullptr ? planner::instants_around(*by.epoch, holds, place) : std::nullopt;
  if (!around) return "";
  const auto first = bound_.scalar(around->first);
  const auto last = bound_.scalar(around->second);
  return fmt::format("{} BETWEEN {} AND {} AND ", sql::quote_name(by.epoch->name), first, last);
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
  const auto& written = rows_.scan().order;
  const auto* column = written.size() == 1 ? column_at(*rows_.model, written[0].path) : nullptr;
  return column != nullptr && rows_.model->is_unique(*column);
}

}  // namespace millrace::load
