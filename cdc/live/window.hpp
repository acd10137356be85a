#pragma once

#include <boost/multi_index/mem_fun.hpp>
#include <boost/multi_index/ordered_index.hpp>

#include "cdc/live/rows.hpp"
#include "cdc/views/answer.hpp"

namespace millrace {

/// The first rows of a sorted answer, in memory. It keeps a few more than the query shows, so that
/// most removals need no refill. Once it overflows it has a cutoff, and ignores rows that sort at
/// or after it.
class live_window final : public row_source {
public:
  /// Where one row was, and where it is now, if it is in the window.
  struct movement {
    std::optional<std::size_t> from;
    std::optional<std::size_t> to;
  };

  explicit live_window(const view_plan& plan);

  /// Whether a window can serve the plan: it has a small limit, and no groups or joins.
  static bool supports(const view_plan& plan);

  /// Applies the delta. Returns how the row moved if only one changed, the plan has no offset, and
  /// every row is a single item that cannot fail.
  std::optional<movement> merge(view_delta delta);

  /// Makes the same move in `shown`, the answer from before the move, which saves comparing every
  /// row. Returns false, having done nothing, if the answer may not have changed.
  bool apply_move(const movement& moved, live_rows& shown) const;

  std::size_t capacity() const { return capacity_; }
  bool has_cutoff() const { return cutoff_.has_value(); }

  /// Whether it lacks rows that the plan would show.
  bool needs_refill() const { return cutoff_ && rows_.size() < needed_; }

  /// Whether the sort keys, counting those past the cutoff, may mix numbers and strings. That fails
  /// the whole query, and only keeping all the rows can tell for sure.
  bool may_hide_mixed_keys() const { return may_hide_mixed_keys_; }

  void each_row(row_visitor visit) const override;
  void each_sorted_row(row_visitor visit) const override;
  void each_failed_row(row_visitor visit) const override;
  bool has_sort_between(std::string_view from, std::string_view to) const override;

private:
  using sort_position =
      std::pair<std::string_view, std::string_view>;  // A row's sort bytes and key.

  struct entry {
    std::string key;
    view_row row;
    bool is_plain;  // Whether it is a single item that cannot fail.

    sort_position order() const { return {row.sort, key}; }
  };
  using entries = boost::multi_index_container<
      entry, boost::multi_index::indexed_by<
                 boost::multi_index::ranked_unique<
                     boost::multi_index::const_mem_fun<entry, sort_position, &entry::order>>,
                 boost::multi_index::ordered_unique<
                     boost::multi_index::member<entry, std::string, &entry::key>>>>;

  movement set(std::string key, std::optional<view_row> row);
  void track_key_type(const view_row& row);
  void erase(entries::iterator row);
  std::string_view text_at(std::size_t index) const;

  // How a first sort key starts if it is a string. Empty if keys may mix types.
  std::string string_tag_;
  std::string missing_tag_;  // The same, if the key is missing.
  std::optional<bool> saw_strings_;
  bool may_hide_mixed_keys_ = false;

  bool has_offset_;
  std::size_t needed_;
  std::size_t capacity_;
  entries rows_;
  std::size_t irregular_rows_ = 0;  // Those that are not plain.
  std::optional<std::pair<std::string, std::string>> cutoff_;
};

}  // namespace millrace
