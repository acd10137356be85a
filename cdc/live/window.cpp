#include "cdc/live/window.hpp"

#include <algorithm>

#include "cdc/plain/row.hpp"

namespace millrace {

live_window::live_window(const view_plan& plan)
    : has_offset_{plan.first > 0},
      needed_{plan.end},
      capacity_{needed_ + std::max<std::size_t>(needed_ / 2, 8)} {
  if (plan.order.empty() || plan.order[0].mode != query::order_mode::strict) return;
  const json::value text = "";
  append_order(string_tag_, plan.order[0], &text);
  append_order(missing_tag_, plan.order[0], nullptr);
}

bool live_window::supports(const view_plan& plan) {
  constexpr std::size_t longest = 100'000;
  return plan.end <= longest && !plan.grouped && !plan.has_joins();
}

std::optional<live_window::movement> live_window::merge(view_delta delta) {
  const bool is_simple = delta.rows.size() == 1 && irregular_rows_ == 0 && !has_offset_;
  movement moved;
  while (!delta.rows.empty()) {
    auto change = delta.rows.extract(delta.rows.begin());
    moved = set(std::move(change.key()), std::move(change.mapped()));
  }
  while (rows_.size() > capacity_) {
    cutoff_.emplace(rows_.rbegin()->order());
    erase(std::prev(rows_.end()));
  }
  return is_simple && irregular_rows_ == 0 ? std::optional{moved} : std::nullopt;
}

live_window::movement live_window::set(std::string key, std::optional<view_row> row) {
  movement moved;
  if (const auto old = rows_.project<0>(rows_.get<1>().find(key)); old != rows_.end()) {
    moved.from = rows_.rank(old);
    erase(old);
  }
  if (row) track_key_type(*row);
  if (!row || row->sort[0] == static_cast<char>(row_rank::hidden) ||
      (cutoff_ && sort_position{row->sort, key} >= sort_position{*cutoff_}))
    return moved;
  const bool is_plain =
      !row->failure && row->keys.empty() && row->items.find('\n') + 1 == row->items.size();
  irregular_rows_ += is_plain ? 0 : 1;
  moved.to = rows_.rank(rows_.insert({std::move(key), *std::move(row), is_plain}).first);
  return moved;
}

// A scan stops at the cutoff. If every key before it was missing, those after it may be of either
// type.
void live_window::track_key_type(const view_row& row) {
  if (string_tag_.empty() || row.sort.size() < 2 || row.sort[1] == missing_tag_[0]) return;
  const bool is_string = row.sort[1] == string_tag_[0];
  if (saw_strings_ ? *saw_strings_ != is_string : has_cutoff()) may_hide_mixed_keys_ = true;
  saw_strings_ = is_string;
}

void live_window::erase(entries::iterator row) {
  irregular_rows_ -= row->is_plain ? 0 : 1;
  rows_.erase(row);
}

std::string_view live_window::text_at(std::size_t index) const {
  const std::string_view line = rows_.nth(index)->row.items;
  return line.substr(0, line.size() - 1);
}

bool live_window::apply_move(const movement& moved, live_rows& shown) const {
  const auto from = std::min(moved.from.value_or(needed_), needed_);
  const auto to = std::min(moved.to.value_or(needed_), needed_);
  if (from == to) {
    if (to < needed_) shown.replace_at(to, text_at(to));
    return true;
  }
  const auto count = std::min(rows_.size(), needed_);
  const auto first = std::min(from, to);
  if (count == shown.size() && shown.at(first) == text_at(first)) return false;
  if (from < needed_) shown.erase_at(from);
  if (to < needed_) shown.insert_at(to, text_at(to));
  if (shown.size() > count) shown.erase_at(count);
  if (shown.size() < count) shown.insert_at(count - 1, text_at(count - 1));
  return true;
}

void live_window::each_row(row_visitor visit) const {
  for (const auto& one : rows_.get<1>())
    if (!visit(one.row)) return;
}

void live_window::each_sorted_row(row_visitor visit) const {
  for (const auto& one : rows_)
    if (!visit(one.row)) return;
}

void live_window::each_failed_row(row_visitor visit) const {
  each_row([&](const view_row& row) { return !row.failure || visit(row); });
}

bool live_window::has_sort_between(std::string_view from, std::string_view to) const {
  const auto first = rows_.lower_bound(sort_position{from, ""});
  return first != rows_.end() && first->row.sort < to;
}

}  // namespace millrace
