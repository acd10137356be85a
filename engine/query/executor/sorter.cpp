#include "engine/query/executor/sorter.hpp"

#include <numeric>
#include <queue>

#include "engine/query/executor/operators.hpp"

namespace millrace::relational {

sorter::sorter(run& in, const node& of, std::span<const sort_key> keys, std::size_t width,
               std::size_t wanted)
    : run_{in},
      owner_{of},
      keys_{keys},
      wanted_{wanted},
      rows_{std::make_unique<row_store>(width, &in.budget)} {}

int sorter::compare_rows(std::span<const column_view> a, std::uint32_t in_a,
                         std::span<const column_view> b, std::uint32_t in_b) const {
  for (std::size_t i = 0; i < keys_.size(); ++i)
    if (const int order = compare_as(keys_[i], a[i][in_a], b[i][in_b]); order != 0) return order;
  return 0;
}

void sorter::add(std::span<const column_view> views, selection rows, arena& scratch) {
  constexpr std::size_t spare_rows = 64;
  if (has_cutoff_) {
    const auto last = rows_->views(wanted_ - 1);
    rows = keep_if(rows, scratch,
                   [&](std::uint32_t row) { return compare_rows(views, row, last, 0) < 0; });
  }
  rows_->append(views, rows);
  if (rows_->size() >= wanted_ && (!has_cutoff_ || rows_->size() >= 2 * wanted_ + spare_rows))
    drop_unwanted();
  if (rows_->bytes() > run_.spill_bytes) write_run();
}

std::optional<value> sorter::cutoff() const {
  return has_cutoff_ ? std::optional{rows_->at(0, wanted_ - 1)} : std::nullopt;
}

std::vector<std::uint32_t> sorter::sorted_rows() const {
  constexpr std::size_t comparisons_between_interrupts = 4096;
  std::vector<std::uint32_t> order(rows_->size());
  std::iota(order.begin(), order.end(), 0);
  const auto views = rows_->views();
  std::size_t comparisons = 0;
  const auto precedes = [&](std::uint32_t a, std::uint32_t b) {
    if (++comparisons % comparisons_between_interrupts == 0) run_.interrupt();
    return compare_rows(views, a, views, b) < 0;
  };
  if (!std::ranges::is_sorted(order, precedes)) std::ranges::stable_sort(order, precedes);
  order.resize(std::min(order.size(), wanted_));
  return order;
}

void sorter::drop_unwanted() {
  auto kept = std::make_unique<row_store>(rows_->width(), &run_.budget);
  kept->append(rows_->views(), sorted_rows());
  rows_ = std::move(kept);
  has_cutoff_ = true;
}

void sorter::write_run() {
  constexpr std::size_t most_runs = 64;
  const auto views = rows_->views();
  auto& file = runs_.emplace_back(views.size());
  for (const auto row : sorted_rows()) file.add(views, row);
  if (auto* measured = run_.measured(owner_)) measured->spilled_bytes += file.bytes();
  rows_ = std::make_unique<row_store>(views.size(), &run_.budget);
  has_cutoff_ = false;
  if (runs_.size() < most_runs) return;
  row_file merged{views.size()};
  merge_runs([&](std::span<const column_view> batch, selection rows) {
    for (const auto row : rows) merged.add(batch, row);
    return true;
  });
  runs_.clear();
  runs_.push_back(std::move(merged));
}

bool sorter::merge_runs(batch_visitor visit) {
  struct head {
    std::size_t run;
    std::uint32_t row;
    std::size_t rows;
  };
  const auto follows = [&](const head& a, const head& b) {
    const int order = compare_rows(runs_[a.run].views(), a.row, runs_[b.run].views(), b.row);
    return order != 0 ? order > 0 : a.run > b.run;
  };
  std::priority_queue<head, std::vector<head>, decltype(follows)> heads{follows};
  const auto read_batch = [&](std::size_t which) {
    if (const auto rows = runs_[which].next()) heads.push({which, 0, rows});
  };
  for (std::size_t which = 0; which < runs_.size(); ++which) read_batch(which);
  while (!heads.empty()) {
    run_.interrupt();
    row_store batch{rows_->width(), &run_.budget};
    do {
      auto next = heads.top();
      heads.pop();
      batch.append(runs_[next.run].views(), {&next.row, 1});
      if (++next.row < next.rows)
        heads.push(next);
      else
        read_batch(next.run);
    } while (!heads.empty() && batch.size() < batch_rows && batch.bytes() < run_.spill_bytes);
    if (!visit(batch.views(), first_rows(batch.size()))) return false;
  }
  return true;
}

bool sorter::drain(batch_visitor visit) {
  if (!runs_.empty()) {
    write_run();
    return merge_runs(visit);
  }
  const auto order = sorted_rows();
  std::vector<column_view> views(rows_->width());
  arena memory{&run_.budget};
  for (std::span rest = order; !rest.empty();) {
    const arena::scope batch{memory};
    run_.interrupt();
    const auto picked = rest.first(std::min<std::size_t>(batch_rows, rest.size()));
    rest = rest.subspan(picked.size());
    for (std::size_t i = 0; i < views.size(); ++i)
      views[i] = gather(rows_->view(i), picked, memory);
    if (!visit(views, first_rows(picked.size()))) return false;
  }
  return true;
}

}  // namespace millrace::relational
