#pragma once

#include <boost/multi_index/mem_fun.hpp>
#include <boost/multi_index/ordered_index.hpp>

#include "cdc/live/rows.hpp"
#include "cdc/views/answer.hpp"

namespace millrace {

/// The first rows of a sorted answer, in memory. It keeps a few more than its plan shows, so that
/// most removals need no refill, and ignores every row from its horizon on.
class live_window final : public row_source {
public:
  /// Where one row was, and where it is now, if it is in the window.
  struct movement {
    std::optional<std::size_t> from;
    std::optional<std::size_t> to;
  };

  explicit live_window(const view_plan& plan);

  /// Whether this is enough for the plan: it has a short window, and each row stands alone.
  static bool suits(const view_plan& plan);

  /// If the delta is one row's, and each row is one item that cannot fail, says how it moved.
  std::optional<movement> merge(view_delta delta);

  /// Makes the same move in `shown`, which holds the answer from before it. That spares a look at
  /// every row. Returns false, having done nothing, if the answer may be the same as it was.
  bool repeat(const movement& moved, live_rows& shown) const;

  std::size_t capacity() const { return capacity_; }
  bool has_horizon() const { return horizon_.has_value(); }

  /// Whether it lacks rows that the plan would show.
  bool starved() const { return horizon_ && rows_.size() < needed_; }

  /// Whether the rows that it has let go may mix numbers and strings, which fails the whole query.
  /// Only a store of all the rows can tell.
  bool may_hide_clash() const { return may_hide_clash_; }

  void each_row(row_visitor visit) const override;
  void each_sorted_row(row_visitor visit) const override;
  void each_failed_row(row_visitor visit) const override;
  bool has_sort_between(std::string_view from, std::string_view to) const override;

private:
  using place = std::pair<std::string_view, std::string_view>;  // A row's sort bytes and key.

  struct entry {
    std::string key;
    view_row row;
    bool is_plain;

    place order() const { return {row.sort, key}; }
  };
  using entries = boost::multi_index_container<
      entry, boost::multi_index::indexed_by<
                 boost::multi_index::ranked_unique<
                     boost::multi_index::const_mem_fun<entry, place, &entry::order>>,
                 boost::multi_index::ordered_unique<
                     boost::multi_index::member<entry, std::string, &entry::key>>>>;

  movement set(std::string key, std::optional<view_row> row);
  void note_kind(const view_row& row);
  void erase(entries::iterator row);
  std::string_view text_at(std::size_t index) const;

  std::string string_tag_;  // How a first sort key starts, if kinds can clash. So does the next.
  std::string missing_tag_;
  std::optional<bool> saw_strings_;
  bool may_hide_clash_ = false;

  bool has_offset_;
  std::size_t needed_;
  std::size_t capacity_;
  entries rows_;
  std::size_t odd_rows_ = 0;  // Those that are not plain.
  std::optional<std::pair<std::string, std::string>> horizon_;
};

}  // namespace millrace
