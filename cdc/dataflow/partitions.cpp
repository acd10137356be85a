// Windows and cuts. Each partition's rows are kept in order. The batch executor runs on the part
// that a change can affect, before and after it, and the difference is the result.
#include "cdc/dataflow/stage.hpp"
#include "engine/query/executor/window_functions.hpp"

namespace millrace::relational::dataflow {
namespace {

constexpr std::size_t all_rows = SIZE_MAX / 4;

std::optional<std::size_t> constant_count(const expr& tree) {
  if (tree->is != expression::form::constant || tree->constant.type() != kind::integer ||
      tree->constant.bits() < 0 || tree->constant.bits() > INT32_MAX)
    return std::nullopt;
  return tree->constant.bits();
}

// How many rows away a call looks, if there is such a bound.
std::optional<std::size_t> reach_of(const window_call& each) {
  using enum window_call::form;
  if (each.is == lag || each.is == lead)
    return each.call.args.size() > 1 ? constant_count(each.call.args[1]) : 1;
  if ((each.is != aggregate && each.is < first_value) ||
      each.frame.counts != window_frame::unit::rows)
    return std::nullopt;
  std::size_t reach = 0;
  for (const auto& bound : {each.frame.start, each.frame.end}) {
    const auto rows = bound.offset ? constant_count(bound.offset) : 0;
    if (bound.is_unbounded || !rows) return std::nullopt;
    reach = std::max(reach, *rows);
  }
  return reach;
}

// The last place that `test` lets through, if it bounds one of the window's ranks.
std::optional<std::size_t> last_place(const window& over, const expr& test) {
  if (test->is != expression::form::call || test->callee->orders == 0) return std::nullopt;
  for (const std::size_t side : {0, 1})
    for (const auto& each : over.calls)
      if (as_column(test->args[side]) == each.call.id &&
          (test->callee->orders & (side == 0 ? if_greater : if_less)) == 0)
        return constant_count(test->args[1 - side]);
  return std::nullopt;
}

bool is_rank(const window_call& each) {
  return each.is >= window_call::form::row_number && each.is <= window_call::form::dense_rank;
}

class partition_stage final : public stage {
public:
  partition_stage(workspace& within, const node& at, const filter* above)
      : stage{within, at}, plan_{over(at, given_rows(columns_))} {
    if (const auto* cut = at.as<sort>()) {
      order_ = cut->keys;
      const auto limit = cut->limit ? constant_count(cut->limit) : std::nullopt;
      const auto offset = cut->offset ? constant_count(cut->offset) : 0;
      if (limit && offset) first_rows_ = *limit + *offset;
    } else {
      plan_window(*at.as<window>(), above);
    }
    // A backfill would otherwise read whole partitions at every step.
    is_open_ |= first_rows_ != all_rows;
  }

  void push(std::size_t /*input*/, std::span<const change> rows) override {
    std::map<std::string, edits> by_partition;
    each_batch(columns_, rows, [&](std::span<const change> batch, selection sound) {
      std::span<const column_view> partition;
      std::span<const column_view> order;
      without_failures(
          sound, [&](std::uint32_t row) { return batch[row].weight; },
          [&](selection tried) {
            partition = evaluate_each(partition_, lane_, tried);
            order = evaluate_each(order_, lane_, tried, &sort_key::key);
          });
      for (const auto row : sound) {
        auto key = bag_;
        for (const auto part : partition) append_order(key, part[row]);
        auto& changed = by_partition[key];
        for (std::size_t i = 0; i < order.size(); ++i) append_order(key, order[i][row], order_[i]);
        changed[key_of_row(std::move(key), batch[row].row)] = batch[row].weight;
      }
    });
    for (const auto& [partition, changed] : by_partition)
      is_open_ ? update(partition, changed) : store(changed, 1);
    emit_differences();
  }

  void open() override {
    if (std::exchange(is_open_, true)) return;
    for (auto from = bag_;;) {
      const auto next = within_.state.read({from, past(bag_)}, 1);
      if (next.empty()) return;
      const arena::scope passing{lane_.scratch};
      from = bag_;
      for (const auto part : evaluate_each(partition_, lane_, load(columns_, next)))
        append_order(from, part[0]);
      replace(from, {}, outcome_of({from, past(from)}));
      emit_differences();
      from = past(from);
    }
  }

private:
  using edits = std::map<std::string, std::int64_t>;

  struct outcome {
    std::vector<change> rows;
    std::optional<std::string> failure;
  };

  void plan_window(const window& form, const filter* above) {
    partition_ = form.partition;
    order_ = form.order;
    order_.insert(order_.end(), form.ties.begin(), form.ties.end());
    reach_ = 0;
    for (const auto& each : form.calls) {
      const auto own = reach_of(each);
      reach_ = own && reach_ ? std::max(own, reach_) : std::nullopt;
    }
    if (above == nullptr || !std::ranges::all_of(form.calls, is_rank)) return;
    for (const auto& test : above->conditions)
      if (const auto last = last_place(form, test)) {
        const auto place = as_column(test->args[0]) ? test->args[0] : test->args[1];
        const auto most = constant_expr(value::integer(static_cast<std::int64_t>(*last)));
        stack_filter(plan_, {call_expr("<=", {place, most})});
        first_rows_ = *last + 1;
        has_ties_ = true;
        return;
      }
  }

  void store(const edits& changed, std::int64_t sign) const {
    for (const auto& [key, weight] : changed) within_.state.add(key, {sign * weight});
  }

  // A row near the edge of a slice gets a wrong result, but the same one before and after.
  void update(const std::string& partition, const edits& changed) {
    if (reach_ && within_.state.find(failure_mark(partition)).weight == 0) {
      const auto slice = around(partition, changed, 2 * *reach_);
      auto before = outcome_of(slice);
      store(changed, 1);
      auto after = outcome_of(slice);
      if (!before.failure && !after.failure)
        return replace(partition, std::move(before), std::move(after));
      store(changed, -1);
    }
    const key_range whole{partition, past(partition)};
    auto before = outcome_of(whole);
    store(changed, 1);
    replace(partition, std::move(before), outcome_of(whole));
  }

  key_range around(const std::string& partition, const edits& changed, std::size_t margin) const {
    key_range slice{changed.begin()->first, changed.rbegin()->first + '\0'};
    const auto earlier = within_.state.read({partition, slice.from}, margin, true);
    const auto later = within_.state.read({slice.to, past(partition)}, margin);
    if (!earlier.empty()) slice.from = earlier.back().first;
    if (!later.empty()) slice.to = later.back().first + '\0';
    return slice;
  }

  // Ranks can tie, so the first rows are enough only once some of them are past the last place.
  outcome outcome_of(const key_range& range) {
    for (auto most = first_rows_;; most *= 2) {
      const auto stored = within_.state.read(range, most);
      outcome found;
      if (stored.empty()) return found;
      const auto given = rows_of(stored);
      found.failure = failure_of([&] {
        execute_on(plan_, given, [&](selection batch) {
          for (const auto row : batch) found.rows.push_back({encode(at_.outputs, row), 1});
        });
      });
      if (found.failure) found.rows.clear();
      if (!has_ties_ || stored.size() < most || found.rows.size() < given->size()) return found;
    }
  }

  std::shared_ptr<const row_store> rows_of(const circuit_state::entries& stored) {
    const auto rows = std::make_shared<row_store>(columns_.size(), nullptr);
    for (std::span rest = stored; !rest.empty();) {
      const arena::scope passing{lane_.scratch};
      const auto batch = rest.first(std::min<std::size_t>(batch_rows, rest.size()));
      rest = rest.subspan(batch.size());
      std::vector<std::uint32_t> copies;
      for (const auto row :
           load(columns_, batch.size(), [&](std::size_t i) { return row_in(batch[i].first); }))
        copies.insert(copies.end(), static_cast<std::size_t>(batch[row].second.weight), row);
      rows->append(lane_.views_of(columns_), copies);
    }
    return rows;
  }

  void replace(const std::string& partition, outcome before, outcome after) {
    for (const auto& [one, weight] : {std::pair{&before, -1}, std::pair{&after, 1}})
      if (one->failure) {
        fail(*one->failure, weight);
        within_.state.add(failure_mark(partition), {weight});
      }
    for (auto& one : before.rows) after.rows.push_back({std::move(one.row), -1});
    net(after.rows);
    std::ranges::move(after.rows, std::back_inserter(differences_));
  }

  // All together, so that a row which moves to another partition leaves before it arrives.
  void emit_differences() {
    net(differences_);
    for (auto& [row, weight] : std::exchange(differences_, {})) emit(std::move(row), weight);
  }

  std::string failure_mark(const std::string& partition) const {
    return prefix_ + '\x01' + partition;
  }

  std::span<const column_id> columns_ = at_.inputs[0].outputs;
  std::string bag_ = prefix_ + '\0';
  node plan_;
  std::vector<expr> partition_;
  std::vector<sort_key> order_;
  std::size_t first_rows_ = all_rows;  // Of a partition, those that can be in the result.
  bool has_ties_ = false;
  std::optional<std::size_t> reach_;
  std::vector<change> differences_;
};

}  // namespace

std::unique_ptr<stage> make_partitions(workspace& within, const node& at, const filter* above) {
  return std::make_unique<partition_stage>(within, at, above);
}

}  // namespace millrace::relational::dataflow
