// The operators that need no state, since the change to their rows follows from the change to their
// input alone.
#include "cdc/dataflow/stage.hpp"

namespace millrace::relational::dataflow {
namespace {

// The batch executor runs the chain, and each row's weight passes through it as a column.
class row_stage final : public stage {
public:
  row_stage(workspace& within, const node& at, const node*& input)
      : stage{within, at}, chain_{weighted(at, input)} {}

  void push(std::size_t /*input*/, std::span<const change> rows) override {
    each_batch(std::span{columns_}.first(columns_.size() - 1), rows,
               [&](std::span<const change> batch, selection all) {
                 auto* weights = lane_.new_vector(all);
                 for (const auto row : all) weights[row] = value::integer(batch[row].weight);
                 lane_.columns[weight_] = {weights};
                 run_on(lane_.views_of(columns_), all);
               });
  }

private:
  node weighted(const node& at, const node*& input) {
    if (!takes_a_row_at_a_time(at)) {
      input = &at;
      columns_ = at.outputs;
      columns_.push_back(weight_);
      return given_rows(columns_);
    }
    auto made = over(at, weighted(at.inputs[0], input));
    made.outputs.push_back(weight_);
    return made;
  }

  // Rows that fail together are tried again in halves.
  void run_on(std::span<const column_view> views, selection rows) {
    const auto given = std::make_shared<row_store>(views.size(), nullptr);
    given->append(views, rows);
    std::vector<change> results;
    const auto failure = failure_of([&] {
      arena held{&within_.running.budget};
      execute_on(chain_, given, [&](selection batch) {
        for (const auto row : batch) {
          results.push_back({encode(at_.outputs, row), lane_.columns[weight_][row].bits()});
          held.charge(2 * sizeof(change) + results.back().row.size());
        }
      });
    });
    if (!failure) {
      for (auto& [row, weight] : results) emit(std::move(row), weight);
      return;
    }
    results = {};
    if (rows.size() == 1) return fail(*failure, views.back()[rows.front()].bits());
    run_on(views, rows.first(rows.size() / 2));
    run_on(views, rows.subspan(rows.size() / 2));
  }

  column_id weight_ = within_.planned.spare;
  std::vector<column_id> columns_;  // The input's, and then the weight.
  node chain_;
};

class renaming_stage final : public stage {
public:
  renaming_stage(workspace& within, const node& at) : stage{within, at} {
    if (const auto* read = at.as<reference>()) {
      auto& [columns, picked] = inputs_.emplace_back();
      columns = within.planned.tree.shared[read->shared].root.outputs;
      for (const auto id : at.outputs)
        picked.push_back(std::ranges::find(read->columns, id, &renaming::to)->from);
      return;
    }
    const auto& all = *at.as<union_all>();
    for (std::size_t i = 0; i < at.inputs.size(); ++i) {
      auto& [columns, picked] = inputs_.emplace_back();
      columns = at.inputs[i].outputs;
      for (const auto id : at.outputs)
        picked.push_back(all.of_inputs[i][static_cast<std::size_t>(
            std::ranges::find(all.columns, id) - all.columns.begin())]);
    }
  }

  void push(std::size_t input, std::span<const change> rows) override {
    each_batch(inputs_[input].columns, rows, [&](std::span<const change> batch, selection all) {
      for (const auto row : all) emit(encode(inputs_[input].picked, row), batch[row].weight);
    });
  }

private:
  struct mapping {
    std::vector<column_id> columns;
    std::vector<column_id> picked;  // For each output.
  };

  std::vector<mapping> inputs_;
};

}  // namespace

bool takes_a_row_at_a_time(const node& at) {
  if (const auto* order = at.as<sort>()) return order->keys.empty() && !order->cuts();
  return at.as<project>() != nullptr ? !reads_clock(at)
                                     : at.as<filter>() != nullptr || at.as<expand>() != nullptr ||
                                           at.as<unnest>() != nullptr;
}

std::unique_ptr<stage> make_row_stage(workspace& within, const node& at, const node*& input) {
  return std::make_unique<row_stage>(within, at, input);
}

std::unique_ptr<stage> make_renaming(workspace& within, const node& at) {
  return std::make_unique<renaming_stage>(within, at);
}

}  // namespace millrace::relational::dataflow
