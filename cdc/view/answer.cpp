#include "cdc/view/answer.hpp"

#include <algorithm>

#include "cdc/view/row.hpp"
#include "engine/query/order.hpp"

namespace millrace {
namespace {

struct sorted_row {
  std::vector<std::optional<json::value>> keys;
  view_row row;
};

// Holds every row, unless the window is small enough to drop those that cannot be in it.
std::vector<sorted_row> sorted_rows(sqlite::connection& db, const view_plan& plan,
                                    const view_storage& storage) {
  const auto before = [&](const sorted_row& a, const sorted_row& b) {
    for (std::size_t i = 0; i < plan.order.size(); ++i) {
      const auto order = compare_keys(plan.order[i], a.keys[i] ? &*a.keys[i] : nullptr,
                                      b.keys[i] ? &*b.keys[i] : nullptr);
      if (order != 0) return order < 0;
    }
    return false;
  };
  constexpr std::size_t slack = 1024;
  std::vector<sorted_row> rows;
  storage.each_row(db, [&](view_row row) {
    if (!row.order) throw parse_error(*row.failure);
    if (row.items == "[]" && !row.failure) return true;
    rows.push_back({parse_order(*row.order), std::move(row)});
    if (rows.size() > slack && rows.size() / 2 > plan.end) {
      std::ranges::stable_sort(rows, before);
      rows.resize(plan.end);
    }
    return true;
  });
  std::ranges::stable_sort(rows, before);
  return rows;
}

}  // namespace

void read_answer(sqlite::connection& db, const view_plan& plan, const view_storage& storage,
                 const std::function<void(json::value)>& visit) {
  if (plan.first >= plan.end) return;
  std::size_t position = 0;
  const auto emit = [&](const view_row& row) {
    auto items = parse_json(row.items);
    for (auto& item : items.as_array()) {
      if (position >= plan.first) visit(std::move(item));
      if (++position == plan.end) return false;
    }
    if (row.failure) throw parse_error(*row.failure);
    return true;
  };
  if (plan.order.empty()) return storage.each_row(db, emit);
  for (const auto& next : sorted_rows(db, plan, storage))
    if (!emit(next.row)) return;
}

}  // namespace millrace
