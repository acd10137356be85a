#pragma once

#include "engine/query/executor/key_table.hpp"
#include "engine/query/executor/operators.hpp"

namespace millrace::relational {

/// One input of a join.
struct join_side {
  join_side(const join& form, const node& at, std::size_t which);

  /// The side's keys in a batch.
  std::span<column_view> keys(lane& in, selection rows) const;
  /// The rows that lack no key, and so can have a match.
  selection matchable(key_views views, selection rows, arena& memory) const;

  const join& how;
  const node& input;
  std::size_t number;  ///< 0 for the left.
  /// Whether a row with no match has an effect.
  bool is_preserved;
  /// Those of its columns that are read once rows are paired.
  std::vector<column_id> paired;
};

/// The rows of one side of a join, chained by key. Several lanes may probe it at once.
class join_table {
public:
  join_table(const join_side& built, const join_side& probing, run& in);

  void add(lane& in, selection rows);

  const row_store& rows() const { return rows_; }
  const key_table& keys() const { return keys_; }
  std::size_t bytes() const { return rows_.bytes() + keys_.bytes(); }

  /// Sends what a batch of the other side gives. Left rows keep their order.
  bool probe(lane& in, selection rows, sink out);

  /// Whether `finish` has anything to send.
  bool has_last_word() const {
    return built_.is_preserved || (built_.number == 0 && !how_.gives_pairs());
  }
  /// Sends the rows whose fate only the end of the probing decides.
  bool finish(lane& in, sink out);

private:
  class pairing;

  bool is_matched(std::uint32_t row) {
    return std::atomic_ref{matched_[row]}.load(std::memory_order_relaxed) != 0;
  }
  void set_matched(std::uint32_t row) {
    std::atomic_ref{matched_[row]}.store(1, std::memory_order_relaxed);
  }
  bool send_left_rows(lane& in, selection rows, const std::uint8_t* matched, sink out) const;

  const join& how_;
  const join_side& built_;
  const join_side& probing_;
  row_store rows_;
  key_table keys_;
  std::vector<std::uint32_t> first_;  // By key.
  std::vector<std::uint32_t> last_;
  std::vector<std::uint32_t> next_;  // By row.
  std::vector<std::uint8_t> matched_;
};

}  // namespace millrace::relational
