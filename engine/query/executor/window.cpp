// Window functions. The rows are sorted by partition and order, and only whole partitions are held.
#include "engine/query/executor/operators.hpp"
#include "engine/query/executor/sorter.hpp"
#include "engine/query/executor/window_functions.hpp"

namespace millrace::relational {
namespace {

// A sorted row has its keys, then each call's inputs, and then the columns that pass through.
class window_runner {
public:
  window_runner(const window& form, const node& at, lane& in, sink out)
      : form_{form}, at_{at}, in_{in}, out_{out} {
    for (const auto& key : form.partition) keys_.push_back({key});
    keys_.insert(keys_.end(), form.order.begin(), form.order.end());
    for (const auto& key : keys_) trees_.push_back(key.key);
    for (const auto& call : form.calls) {
      first_inputs_.push_back(trees_.size());
      std::ranges::copy(inputs_of(call), std::back_inserter(trees_));
    }
    first_inputs_.push_back(trees_.size());
    std::ranges::set_intersection(at.outputs, at.inputs[0].outputs, std::back_inserter(passed_));
    for (const auto id : passed_) trees_.push_back(column_expr(id));
  }

  bool run() {
    sorter rows{in_.owner, at_, keys_, trees_.size()};
    const auto add = [&](lane& on, selection batch) {
      rows.add(evaluate_each(trees_, on, batch), batch, on.scratch);
      return true;
    };
    produce(at_.inputs[0], in_, {add, sink::appetite::all});
    held_.emplace(trees_.size(), &in_.owner.budget);
    return rows.drain([&](auto views, selection batch) { return hold(views, batch); }) &&
           send_held();
  }

private:
  bool differ(std::span<const column_view> a, std::uint32_t in_a, std::span<const column_view> b,
              std::uint32_t in_b) const {
    for (std::size_t i = 0; i < form_.partition.size(); ++i)
      if (!equal(a[i][in_a], b[i][in_b])) return true;
    return false;
  }

  // Sends every partition that ends within the batch, and holds the last.
  bool hold(std::span<const column_view> views, selection batch) {
    auto start = batch.back();
    while (start > 0 && !differ(views, start - 1, views, start)) --start;
    held_->append(views, batch.first(start));
    const auto count = static_cast<std::uint32_t>(held_->size());
    if (count > 0 && differ(held_->views(), count - 1, views, start) && !send_held()) return false;
    held_->append(views, batch.subspan(start));
    return true;
  }

  bool send_held() {
    const auto count = static_cast<std::uint32_t>(held_->size());
    const auto all = held_->views();
    arena memory{&in_.owner.budget};
    auto* results = memory.allocate<value>(count * form_.calls.size());
    for (std::uint32_t first = 0, end = 0; first < count; first = end) {
      while (end < count && !differ(all, first, all, end)) ++end;
      const auto own = held_->views(first);
      const std::span views = own;
      const window_partition rows{
          form_.order, views.subspan(form_.partition.size(), form_.order.size()), end - first};
      for (std::size_t i = 0; i < form_.calls.size(); ++i)
        apply_window(form_.calls[i], rows,
                     views.subspan(first_inputs_[i], first_inputs_[i + 1] - first_inputs_[i]), in_,
                     memory, results + i * count + first);
    }
    for (std::size_t first = 0; first < count; first += batch_rows) {
      const arena::scope batch{in_.scratch};
      const auto views = held_->views(first);
      in_.bind(passed_, std::span{views}.subspan(first_inputs_.back()));
      for (std::size_t i = 0; i < form_.calls.size(); ++i)
        in_.columns[form_.calls[i].call.id] = {results + i * count + first};
      if (!out_.take(in_, first_rows(std::min<std::size_t>(batch_rows, count - first))))
        return false;
    }
    held_.emplace(trees_.size(), &in_.owner.budget);
    return true;
  }

  const window& form_;
  const node& at_;
  lane& in_;
  sink out_;
  std::vector<sort_key> keys_;
  std::vector<expr> trees_;
  std::vector<std::size_t> first_inputs_;  // Of each call, and then of the passed columns.
  std::vector<column_id> passed_;
  std::optional<row_store> held_;
};

}  // namespace

bool execute(const window& form, const node& at, lane& in, sink out) {
  return window_runner{form, at, in, out}.run();
}

}  // namespace millrace::relational
