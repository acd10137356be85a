#include "engine/query/executor/window_frames.hpp"

#include <ranges>

#include "engine/query/executor/evaluator.hpp"
#include "engine/query/executor/sorter.hpp"

namespace millrace::relational {
namespace {

value offset_of(const window_frame& frame, const expression& tree, lane& in) {
  constexpr std::string_view user = "a window's frame";
  auto offset = constant_of(tree, in);
  const bool is_length =
      offset.type() == kind::interval && frame.counts == window_frame::unit::range;
  if (!is_length) offset = to_number(offset, user, in.scratch);
  if (offset.is_null() ||
      compare(offset, is_length ? value::of_interval({}) : value::integer(0)) < 0)
    refuse_value(user, "an offset of zero or more", offset);
  return offset;
}

}  // namespace

window_partition::window_partition(std::span<const sort_key> keys,
                                   std::span<const column_view> order, std::size_t rows)
    : keys_{keys}, order_{order}, group_of_(rows) {
  for (std::uint32_t row = 0; row < rows; ++row) {
    if (row == 0 ||
        std::ranges::any_of(order, [&](column_view key) { return !equal(key[row], key[row - 1]); }))
      starts_.push_back(row);
    group_of_[row] = starts_.size() - 1;
  }
  starts_.push_back(rows);
}

std::array<row_range, 3> window_partition::frame_of(const window_frame& frame, std::size_t row,
                                                    lane& in) const {
  using exclusion = window_frame::exclusion;
  const row_range whole{edge(frame, false, row, in), edge(frame, true, row, in)};
  if (frame.excludes == exclusion::none) return {whole};
  const row_range itself{row, row + 1};
  const auto left_out = frame.excludes == exclusion::current_row ? itself : peers_of(row);
  const auto within = [&](row_range part) {
    return row_range{std::max(part.first, whole.first), std::min(part.end, whole.end)};
  };
  return {within({0, left_out.first}),
          frame.excludes == exclusion::ties ? within(itself) : row_range{},
          within({left_out.end, size()})};
}

std::size_t window_partition::edge(const window_frame& frame, bool is_end, std::size_t row,
                                   lane& in) const {
  using unit = window_frame::unit;
  const auto& bound = is_end ? frame.end : frame.start;
  if (bound.is_unbounded) return is_end ? size() : 0;
  const arena::scope passing{in.scratch};
  const auto offset = bound.offset ? offset_of(frame, *bound.offset, in) : value::integer(0);
  if (frame.counts == unit::range && bound.offset &&
      !order_[0][static_cast<std::uint32_t>(row)].is_null())
    return edge_by_value(offset, bound.precedes, is_end, row, in.scratch);
  const auto steps =
      frame.counts == unit::range ? 0 : std::min<std::int64_t>(truncated(offset), INT32_MAX);
  const auto moved = [&](std::size_t from, std::size_t most) {
    const auto place =
        static_cast<std::int64_t>(from) + (bound.precedes ? -steps : steps) + (is_end ? 1 : 0);
    return std::min(static_cast<std::size_t>(std::max<std::int64_t>(place, 0)), most);
  };
  return frame.counts == unit::rows ? moved(row, size())
                                    : starts_[moved(group_of_[row], starts_.size() - 1)];
}

std::size_t window_partition::edge_by_value(value offset, bool precedes, bool is_end,
                                            std::size_t row, arena& memory) const {
  const auto own = order_[0][static_cast<std::uint32_t>(row)];
  const auto limit =
      (precedes == keys_[0].descending ? add_values : subtract_values)(own, offset, memory);
  const auto rows = std::views::iota(std::uint32_t{0}, static_cast<std::uint32_t>(size()));
  const auto found = std::ranges::partition_point(rows, [&](std::uint32_t other) {
    return compare_as(keys_[0], order_[0][other], limit) < (is_end ? 1 : 0);
  });
  return static_cast<std::size_t>(found - rows.begin());
}

}  // namespace millrace::relational
