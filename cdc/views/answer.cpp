#include "cdc/views/answer.hpp"

#include <algorithm>
#include <cmath>

#include "cdc/plain/row.hpp"
#include "engine/query/order.hpp"

namespace millrace {
namespace {

// Whether some row's first sort key has the type whose values run from `least` to `greatest`.
bool has_first_key(const query::order_spec& spec, const row_source& storage,
                   const json::value& least, const json::value& greatest) {
  std::array<std::string, 2> ends;
  append_order(ends[0], spec, &least);
  append_order(ends[1], spec, &greatest);
  std::ranges::sort(ends);
  return std::ranges::any_of(std::array{row_rank::shown, row_rank::hidden}, [&](row_rank rank) {
    const auto prefix = static_cast<char>(rank);
    return storage.has_sort_between(std::string{prefix, ends[0][0]},
                                    std::string{prefix, static_cast<char>(ends[1][0] + 1)});
  });
}

// The message quotes neither key, since a reader under a profile may not be allowed those rows.
[[noreturn]] void refuse_mixed_keys(const query::order_spec& spec) {
  query::fail(errc::query_incomparable,
              "cannot order numbers against strings; make every key one or the other",
              spec.doc_path);
}

// Stored sort keys order numbers against strings, but the query must refuse to.
void require_one_kind(const view_plan& plan, const row_source& storage) {
  if (plan.order.empty() || plan.order[0].mode != query::order_mode::strict) return;
  const auto& spec = plan.order[0];
  if (has_first_key(spec, storage, std::nan(""), HUGE_VAL) && has_first_key(spec, storage, "", ""))
    refuse_mixed_keys(spec);
}

// Later keys are compared only between rows that tie, and those are neighbours.
void compare_neighbours(const view_plan& plan, std::string_view before, std::string_view after) {
  if (before.empty() || after.empty()) return;
  for (const auto& spec : plan.order) {
    const auto a = take_line(before);
    const auto b = take_line(after);
    if (a == b) continue;
    if (a.empty() || b.empty() || a.starts_with('"') == b.starts_with('"')) return;
    if (spec.mode == query::order_mode::strict) refuse_mixed_keys(spec);
  }
}

}  // namespace

std::string view_item::name() const {
  return item_name(row.name, ordinal);
}

void each_item_of(const view_row& row, item_visitor visit) {
  std::string_view rest = row.items;
  for (std::size_t ordinal = 0; !rest.empty(); ++ordinal) visit({take_line(rest), row, ordinal});
}

void read_answer(const view_plan& plan, const row_source& storage, item_visitor visit) {
  if (plan.first >= plan.end) return;
  require_one_kind(plan, storage);
  std::size_t position = 0;
  std::string previous_keys;
  const auto emit = [&](const view_row& row) {
    compare_neighbours(plan, previous_keys, row.keys);
    previous_keys = row.keys;
    each_item_of(row, [&](const view_item& item) {
      if (position >= plan.first && position < plan.end) visit(item);
      ++position;
    });
    if (position >= plan.end) return false;
    if (row.failure && !plan.skips_failures) throw parse_error(*row.failure);
    return true;
  };
  if (plan.is_sorted())
    storage.each_sorted_row(emit);
  else
    storage.each_row(emit);
}

void require_answer(const view_plan& plan, const row_source& storage) {
  if (plan.has_window()) return read_answer(plan, storage, [](const view_item&) {});
  require_one_kind(plan, storage);
  if (!plan.skips_failures)
    storage.each_failed_row([](const view_row& row) -> bool { throw parse_error(*row.failure); });
}

}  // namespace millrace
