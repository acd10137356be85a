#include "cdc/live/window.hpp"

#include <algorithm>

namespace millrace {

live_window::live_window(const view_plan& plan)
    : needed_{plan.end}, capacity_{needed_ + std::max<std::size_t>(needed_ / 2, 8)} {}

bool live_window::suits(const view_plan& plan) {
  constexpr std::size_t longest = 100'000;
  return plan.end <= longest && !plan.grouped && !plan.has_joins();
}

void live_window::merge(view_delta delta) {
  while (!delta.rows.empty()) {
    auto change = delta.rows.extract(delta.rows.begin());
    if (const auto old = rows_.find(change.key()); old != rows_.end()) erase(old);
    auto& row = change.mapped();
    if (!row || row->sort[0] == static_cast<char>(row_rank::hidden) ||
        (horizon_ &&
         std::tie(row->sort, change.key()) >= std::tie(horizon_->first, horizon_->second)))
      continue;
    const auto added = rows_.emplace(std::move(change.key()), *std::move(row)).first;
    order_.emplace(place{added->second.sort, added->first}, added);
  }
  while (order_.size() > capacity_) {
    horizon_.emplace(order_.rbegin()->first);
    erase(order_.rbegin()->second);
  }
}

void live_window::erase(row_map::iterator row) {
  order_.erase(place{row->second.sort, row->first});
  rows_.erase(row);
}

void live_window::each_row(row_visitor visit) const {
  for (const auto& entry : rows_)
    if (!visit(entry.second)) return;
}

void live_window::each_sorted_row(row_visitor visit) const {
  for (const auto& entry : order_)
    if (!visit(entry.second->second)) return;
}

void live_window::each_failed_row(row_visitor visit) const {
  each_row([&](const view_row& row) { return !row.failure || visit(row); });
}

bool live_window::has_sort_between(std::string_view from, std::string_view to) const {
  const auto first = order_.lower_bound(place{from, ""});
  return first != order_.end() && first->first.first < to;
}

}  // namespace millrace
