#pragma once

#include <map>

#include "cdc/view/answer.hpp"

namespace millrace {

/// The first rows of a sorted answer, in memory. It keeps a few more than its plan shows, so that
/// most removals need no refill, and ignores every row from its horizon on.
class live_window final : public row_source {
public:
  explicit live_window(const view_plan& plan);

  /// Whether this is enough for the plan: it has a short window, and each row stands alone.
  static bool suits(const view_plan& plan);

  void merge(view_delta delta);

  std::size_t capacity() const { return capacity_; }
  bool has_horizon() const { return horizon_.has_value(); }

  /// Whether it lacks rows that the plan would show.
  bool starved() const { return horizon_ && order_.size() < needed_; }

  void each_row(row_visitor visit) const override;
  void each_sorted_row(row_visitor visit) const override;
  void each_failed_row(row_visitor visit) const override;
  bool has_sort_between(std::string_view from, std::string_view to) const override;

private:
  using place = std::pair<std::string_view, std::string_view>;  // A row's sort bytes and key.
  using row_map = std::map<std::string, view_row, std::less<>>;

  void erase(row_map::iterator row);

  std::size_t needed_;
  std::size_t capacity_;
  row_map rows_;
  std::map<place, row_map::iterator> order_;
  std::optional<std::pair<std::string, std::string>> horizon_;
};

}  // namespace millrace
