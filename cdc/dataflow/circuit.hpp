#pragma once

#include "cdc/dataflow/plan.hpp"
#include "cdc/dataflow/state.hpp"
#include "millrace/change.hpp"

namespace millrace::relational::dataflow {

struct change {
  std::string row;
  std::int64_t weight;
};

/// One row of a circuit's result. Both are JSON.
struct named_row {
  std::string name;
  std::string text;
};

/// The circumstances of a step, and where its results go.
struct circuit_step {
  timestamp now;
  /// Until a backfill ends, an operator may hold its rows back.
  bool is_backfilling = false;
  bool ends_backfill = false;

  /// Adds or replaces the row that has these order bytes, or without one removes it.
  function_ref<void(std::string_view order, std::optional<named_row>)> set_row;
  /// `failure` is an error as JSON.
  function_ref<void(const std::string& failure, bool is_present)> set_failure;
  /// Called often, at points where the results and the state's changes may be stored and cleared.
  function_ref<void()> make_room;
};

/// What a circuit that reads the clock has stored of it.
struct clock_reading {
  timestamp time;                ///< Its rows are the query's at this time,
  std::optional<timestamp> due;  ///< and stay so until this one, unless there are writes.
};

clock_reading read_clock(const state_table& stored);

/// Gathers changes to a plan's inputs, and then works out their effect in one step. For one thread.
/// The plan outlives it.
class circuit {
public:
  explicit circuit(const circuit_plan& planned);

  void add(std::size_t input, std::int64_t rowid, const json::value& key, std::string_view image,
           std::int64_t weight);

  /// Roughly the memory that the gathered changes take.
  std::size_t bytes() const { return bytes_; }

  /// It only reads `stored`. `changed_bytes` grows with `changed`.
  void run(const state_table& stored, state_changes& changed, std::size_t& changed_bytes,
           const circuit_step& step);

private:
  const circuit_plan& planned_;
  std::vector<std::vector<change>> gathered_;  // By input.
  std::size_t bytes_ = 0;
};

}  // namespace millrace::relational::dataflow
