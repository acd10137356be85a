#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include <boost/multi_index/member.hpp>
#include <boost/multi_index/ranked_index.hpp>
#include <boost/multi_index_container.hpp>

#include "millrace/json.hpp"

namespace millrace {

/// A live query's rows as JSON text, and an RFC 6902 patch of the changes to them. Change them
/// either by index, or by sort key with `put` and `remove`, but not both ways.
class live_rows {
public:
  void assign(std::span<const std::string_view> rows);
  std::string_view at(std::size_t index) const { return rows_.nth(index)->text; }
  void insert_at(std::size_t index, std::string_view text);
  void replace_at(std::size_t index, std::string_view text) { replace(rows_.nth(index), text); }
  void erase_at(std::size_t index) { erase(rows_.nth(index)); }

  void put(std::string order, std::string_view text);
  void remove(const std::string& order);

  std::size_t size() const { return rows_.size(); }
  std::size_t bytes() const { return bytes_; }
  json::array snapshot() const;

  bool changed() const { return !edits_.empty() || overflowed_; }

  /// The patch since the last call, and its rough size. Nothing if a snapshot would be shorter.
  std::optional<std::pair<json::array, std::size_t>> take_patch();
  /// Stops recording edits. The next `take_patch` returns nothing, and starts recording again.
  void drop_patch();

private:
  struct row {
    std::string order;
    mutable std::string text;
  };
  struct edit {
    const char* op;
    std::size_t index;
    std::string text;
  };
  using row_set = boost::multi_index_container<
      row, boost::multi_index::indexed_by<boost::multi_index::ranked_non_unique<
               boost::multi_index::member<row, std::string, &row::order>>>>;

  void assign_from(row_set::iterator held, std::span<const std::string_view> rows);
  void insert(row_set::iterator before, row added);
  void replace(row_set::iterator at, std::string_view text);
  row_set::iterator erase(row_set::iterator at);
  void record_edit(const char* op, row_set::iterator at, std::string_view text);

  row_set rows_;
  std::size_t bytes_ = 0;
  std::vector<edit> edits_;
  bool overflowed_ = false;
};

/// Applies one operation of such a patch. Throws if it does not fit the rows.
void apply_row_step(const json::object& step, json::array& rows);

}  // namespace millrace
