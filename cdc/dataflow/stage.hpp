#pragma once

#include "cdc/dataflow/circuit.hpp"
#include "cdc/dataflow/row_bytes.hpp"
#include "engine/query/executor/evaluator.hpp"

namespace millrace::relational::dataflow {

/// Adds up the weights of equal rows, and puts the retractions first. So two versions of one row
/// are never there together.
void net(std::vector<change>& rows);

/// What the stages of one step share.
struct workspace {
  const circuit_plan& planned;
  run& running;
  circuit_state& state;
  const circuit_step& step;
  timestamp clock;  ///< As the last step left it.
  std::size_t stages = 0;
};

/// One operator of a circuit, during one step. A row is the values of its node's `outputs`.
class stage {
public:
  stage(workspace& within, const node& at);
  stage(const stage&) = delete;
  virtual ~stage() = default;

  /// Sends its rows to one input of `reader`.
  void feed(stage& reader, std::size_t input) { readers_.emplace_back(&reader, input); }

  /// Takes changes to one input, which are netted.
  virtual void push(std::size_t input, std::span<const change> rows) = 0;
  /// Gives the rows that it has held back during a backfill.
  virtual void open() {}
  /// Moves its clock on.
  virtual void tick(timestamp /*now*/) {}
  /// When its rows will next change by themselves.
  virtual std::optional<timestamp> due() { return std::nullopt; }

  /// Passes on all that it has emitted.
  void flush();

protected:
  using weight_lookup = function_ref<std::int64_t(std::uint32_t row)>;

  void emit(std::string row, std::int64_t weight);
  /// Takes the place of a row that could not be worked out. It is retracted like one, so a view
  /// heals when the document is fixed.
  void fail(const std::string& failure, std::int64_t weight) const;

  /// Makes the lane's columns `ids` hold a batch, which borrows the rows' bytes.
  selection load(std::span<const column_id> ids, std::size_t count,
                 function_ref<std::string_view(std::size_t)> row_at);
  selection load(std::span<const column_id> ids, const circuit_state::entries& bag);
  /// Loads the rows a batch at a time, for `visit`.
  void each_batch(std::span<const column_id> ids, std::span<const change> rows,
                  function_ref<void(std::span<const change>, selection)> visit);
  /// The values of the lane's columns `ids` in one row.
  std::string encode(std::span<const column_id> ids, std::uint32_t row) const;

  /// Calls `work`, unless no rows are left. If it fails, this drops the rows at fault, and calls it
  /// again.
  void without_failures(selection& rows, weight_lookup weight_of,
                        function_ref<void(selection)> work);
  /// The same, but `failed` takes each row at fault.
  void set_failures_aside(selection& rows, function_ref<void(selection)> work,
                          function_ref<void(std::uint32_t, const std::string&)> failed);

  /// A leaf for a plan that `execute_on` runs.
  node given_rows(std::span<const column_id> ids) const;
  /// Runs a plan on the batch executor, with `rows` at its leaf.
  void execute_on(const node& root, std::shared_ptr<const row_store> rows,
                  function_ref<void(selection)> take);

  workspace& within_;
  const node& at_;
  lane lane_{within_.running};
  std::string prefix_;  ///< Of the keys of its state.
  bool is_open_ = !within_.step.is_backfilling;

private:
  std::vector<change> emitted_;
  std::vector<std::pair<stage*, std::size_t>> readers_;
};

/// The query's own error, as JSON text, if `work` throws one.
std::optional<std::string> failure_of(function_ref<void()> work);

/// `at` over another input.
node over(const node& at, node input);

/// `at` is the top of a chain of operators that each take a row at a time. Sets `input` to the node
/// under that chain.
std::unique_ptr<stage> make_row_stage(workspace& within, const node& at, const node*& input);
bool takes_a_row_at_a_time(const node& at);

/// For a union, or a reading of shared rows.
std::unique_ptr<stage> make_renaming(workspace& within, const node& at);
std::unique_ptr<stage> make_join(workspace& within, const node& at);
std::unique_ptr<stage> make_aggregate(workspace& within, const node& at);
/// For a window or a cut. `above` is the filter that lies directly on a window, or null.
std::unique_ptr<stage> make_partitions(workspace& within, const node& at, const filter* above);
std::unique_ptr<stage> make_timer(workspace& within, const node& at);

}  // namespace millrace::relational::dataflow
