#include "engine/query/executor/window_functions.hpp"

#include "engine/query/executor/evaluator.hpp"
#include "engine/query/executor/ordered_rows.hpp"

namespace millrace::relational {
namespace {

using frame_parts = std::array<row_range, 3>;

// An aggregate over each row's frame. A frame that only grows adds its new rows. Any other is put
// together from a segment tree, or else read again if the aggregate lists its rows.
class frame_aggregator {
public:
  frame_aggregator(const aggregate_call& call, std::span<const column_view> inputs,
                   std::size_t rows, run& in)
      : call_{call}, inputs_{inputs}, rows_{rows}, run_{in} {
    restart();
  }

  value over(const frame_parts& frame, arena& memory) {
    const auto whole = frame[0];
    const bool grows = frame[1].size() + frame[2].size() == 0 && held_ &&
                       whole.first == held_->first && whole.end >= held_->end;
    if (grows && whole.end == held_->end && last_) return *last_;
    if (grows) {
      add({std::max(held_->first, held_->end), whole.end}, false);
    } else if (call_.callee->has(lists_rows) || call_.callee->has(ordered_set)) {
      restart();
      for (const auto part : frame) add(part, false);
    } else {
      if (!has_tree_) build_tree();
      totals_->reset(0);
      for (const auto part : frame) add_from_tree(part);
    }
    held_ = frame[1].size() + frame[2].size() == 0 ? std::optional{whole} : std::nullopt;
    return *(last_ = totals_->result(0, memory).kept_in(memory));
  }

private:
  void restart() {
    totals_.reset();
    totals_ = start_call(call_, run_, memory_.emplace(&run_.budget));
    totals_->resize(1);
  }

  // To group 0, or else each row to its own leaf.
  void add(row_range rows, bool as_leaves) {
    if (rows.size() > batch_rows) run_.interrupt();
    const auto count = inputs_.size() - (call_.only_if ? 1 : 0);
    for (auto row = static_cast<std::uint32_t>(rows.first); row < rows.end; ++row) {
      if (call_.only_if && !is_true(inputs_.back()[row])) continue;
      for (std::size_t i = 0; i < count; ++i) args_[i] = {inputs_[i].values + row};
      const auto group = as_leaves ? static_cast<std::uint32_t>(rows_) + row : 0;
      totals_->add(first_rows(1), &group, std::span{args_}.first(count));
    }
  }

  void build_tree() {
    totals_->resize(2 * rows_);
    add({0, rows_}, true);
    for (auto parent = rows_ - 1; parent > 0; --parent) {
      totals_->merge(parent, *totals_, 2 * parent);
      totals_->merge(parent, *totals_, 2 * parent + 1);
    }
    has_tree_ = true;
  }

  void add_from_tree(row_range rows) {
    for (auto low = rows.first + rows_, high = rows.end + rows_; low < high; low /= 2, high /= 2) {
      if (low % 2 == 1) totals_->merge(0, *totals_, low++);
      if (high % 2 == 1) totals_->merge(0, *totals_, --high);
    }
  }

  const aggregate_call& call_;
  std::span<const column_view> inputs_;
  std::size_t rows_;
  run& run_;
  std::vector<column_view> args_{inputs_.size()};
  std::optional<arena> memory_;
  std::unique_ptr<accumulators> totals_;
  bool has_tree_ = false;
  std::optional<row_range> held_ = row_range{};  // What group 0 has, if that is one range.
  std::optional<value> last_;
};

value whole_number(std::size_t count) {
  return value::integer(static_cast<std::int64_t>(count));
}

value fraction(std::size_t part, std::size_t whole, arena& memory) {
  return value::number(decimal{part} / decimal{std::max<std::size_t>(whole, 1)}, memory);
}

std::size_t positive_count(value given, std::string_view user, arena& memory) {
  const auto count = truncated(to_number(given, user, memory));
  if (count < 1) refuse_value(user, "a count of one or more", given);
  return static_cast<std::size_t>(count);
}

// The first buckets are the larger.
value bucket_of(std::size_t row, std::size_t rows, std::size_t buckets) {
  const auto small = rows / buckets;
  const auto in_large = rows % buckets * (small + 1);
  return whole_number(
      1 + (row < in_large ? row / (small + 1) : rows % buckets + (row - in_large) / small));
}

value value_beside(std::span<const column_view> args, std::uint32_t row, std::size_t rows, int sign,
                   arena& memory) {
  const auto steps =
      args.size() > 1 ? to_number(args[1][row], "lag or lead", memory) : value::integer(1);
  if (steps.is_null()) return {};
  const auto other = row + int128{truncated(steps)} * sign;
  if (other >= 0 && other < rows) return args[0][static_cast<std::uint32_t>(other)];
  return args.size() > 2 ? args[2][row] : value{};
}

// `place` counts from 0.
value value_in_frame(column_view values, const frame_parts& frame, std::size_t place) {
  for (const auto part : frame) {
    if (place < part.size()) return values[static_cast<std::uint32_t>(part.first + place)];
    place -= part.size();
  }
  return {};
}

value ranked_or_picked(const window_call& call, const window_partition& rows,
                       std::span<const column_view> args, std::uint32_t row, lane& in,
                       arena& memory) {
  using enum window_call::form;
  switch (call.is) {
    case row_number: return whole_number(row + 1);
    case rank: return whole_number(rows.peers_of(row).first + 1);
    case dense_rank: return whole_number(rows.group_of(row) + 1);
    case percent_rank: return fraction(rows.peers_of(row).first, rows.size() - 1, memory);
    case cume_dist: return fraction(rows.peers_of(row).end, rows.size(), memory);
    case ntile:
      return args[0][0].is_null()
                 ? value{}
                 : bucket_of(row, rows.size(), positive_count(args[0][0], "ntile", memory));
    case lag:
    case lead: return value_beside(args, row, rows.size(), call.is == lag ? -1 : 1, memory);
    default: break;
  }
  const auto frame = rows.frame_of(call.frame, row, in);
  if (call.is == first_value) return value_in_frame(args[0], frame, 0);
  if (call.is == last_value)
    return value_in_frame(args[0], frame, frame[0].size() + frame[1].size() + frame[2].size() - 1);
  if (args[1][row].is_null()) return {};
  return value_in_frame(args[0], frame, positive_count(args[1][row], "nth_value", memory) - 1);
}

}  // namespace

std::vector<expr> inputs_of(const window_call& call) {
  auto trees = inputs_of(call.call);
  if (call.call.only_if) trees.push_back(call.call.only_if);
  return trees;
}

void apply_window(const window_call& call, const window_partition& rows,
                  std::span<const column_view> inputs, lane& in, arena& memory, value* results) {
  constexpr std::size_t rows_between_interrupts = 64;
  std::optional<frame_aggregator> totals;
  if (call.is == window_call::form::aggregate)
    totals.emplace(call.call, inputs, rows.size(), in.owner);
  placed(call.call.place, [&] {
    for (std::uint32_t row = 0; row < rows.size(); ++row) {
      if ((row + 1) % rows_between_interrupts == 0) in.owner.interrupt();
      results[row] = totals ? totals->over(rows.frame_of(call.frame, row, in), memory)
                            : ranked_or_picked(call, rows, inputs, row, in, memory);
    }
  });
}

}  // namespace millrace::relational
