#pragma once

#include "engine/query/executor/spill.hpp"

namespace millrace::relational {

/// Negative if `a` comes first.
inline int compare_as(const sort_key& how, value a, value b) {
  if (a.is_null() != b.is_null()) return a.is_null() == how.nulls_first ? -1 : 1;
  return how.descending ? compare(b, a) : compare(a, b);
}

/// A stable sort of rows whose first columns are their keys. What outgrows memory is written out in
/// sorted runs, which are then merged.
class sorter {
public:
  using batch_visitor = function_ref<bool(std::span<const column_view>, selection)>;

  /// Only the first `wanted` rows need come out. `of` counts the bytes that are spilled.
  sorter(run& in, const node& of, std::span<const sort_key> keys, std::size_t width,
         std::size_t wanted = SIZE_MAX);

  void add(std::span<const column_view> views, selection rows, arena& scratch);

  /// Once enough rows have come, the first key of one that no wanted row follows.
  std::optional<value> cutoff() const;

  /// Gives the rows in order, until `visit` returns false.
  bool drain(batch_visitor visit);

private:
  int compare_rows(std::span<const column_view> a, std::uint32_t in_a,
                   std::span<const column_view> b, std::uint32_t in_b) const;
  std::vector<std::uint32_t> sorted_rows() const;
  void drop_unwanted();
  void write_run();
  bool merge_runs(batch_visitor visit);

  run& run_;
  const node& owner_;
  std::span<const sort_key> keys_;
  std::size_t wanted_;
  std::unique_ptr<row_store> rows_;
  bool has_cutoff_ = false;  // Then it is the last of the first `wanted_` rows.
  std::vector<row_file> runs_;
};

}  // namespace millrace::relational
