#pragma once

#include <mutex>
#include <unordered_map>

#include "engine/query/executor/row_store.hpp"
#include "engine/query/plan/plan.hpp"
#include "engine/query/scan/column_cache.hpp"
#include "millrace/query.hpp"

// The executor pushes batches of rows from each operator into its parent. A batch is a vector of
// values for each column, and a selection of the rows that count.
namespace millrace::relational {

/// What a run takes from the store that it runs in.
struct run_services {
  run_context context;
  std::exception_ptr* failure =
      nullptr;  ///< Where a function that SQLite calls leaves what it threw.
  column_cache* cache = nullptr;

  /// Calls `work` once with each number below `parts`, on as many threads as are free.
  std::function<void(std::size_t parts, function_ref<void(std::size_t)> work)> in_parallel;
  std::size_t cores = 1;

  /// Set to measure each operator.
  std::function<std::chrono::nanoseconds()> stopwatch;
};

/// What one operator did in a run.
struct measurement {
  std::uint64_t rows = 0;
  std::chrono::nanoseconds time{};  ///< With its inputs'.
  std::uint64_t spilled_bytes = 0;
  std::uint64_t cached_rows = 0;
};

/// Throws JQ2006.
[[noreturn]] void refuse_missing(const expression& parameter);

/// All that the threads of one run share.
class run {
public:
  /// `bounds` is the profile in force. The arguments outlive this.
  run(const plan& of, sqlite::connection& on, const query_options& given,
      const std::optional<profile>& bounds, const run_services& taken);
  run(const run&) = delete;

  /// Throws JQ2006 if the caller did not pass it.
  const value& parameter(const expression& which) const;
  bool has_parameter(const expression& which) const { return parameters_[which.index].has_value(); }

  /// Its bytes outlive the run.
  void set_parameter(std::size_t index, value given) { parameters_[index] = given.as_lasting(); }

  /// The plan's shared rows, which are worked out when they are first read.
  std::shared_ptr<const row_store> shared(std::size_t which);
  /// Starts a round of a recursion, and forgets all that was made from the last one.
  void set_working(std::size_t which, std::shared_ptr<const row_store> rows);

  /// Counts rows that no table holds against the profile's steps. Throws JQ2009.
  void spend(std::size_t steps);

  void interrupt() const { services.context.interrupt(); }

  /// Null unless the run is measured.
  measurement* measured(const node& one) { return services.stopwatch ? &measures_[&one] : nullptr; }

  /// Whether this is the first time that the run has written this SQL.
  bool is_new_statement(const std::string& sql) { return statements_.insert(sql).second; }

  /// Keeps memory that lasting values point into.
  void pin(std::shared_ptr<const void> bytes) { pinned_.push_back(std::move(bytes)); }

  const plan& planned;
  sqlite::connection& db;
  const run_services& services;
  const bool refuses_full_scan;
  memory_budget budget;
  /// What one operator may hold before it moves rows to a temporary file.
  const std::size_t spill_bytes;
  bool is_parallel = false;  ///< While a scan has fanned out.

private:
  arena memory_{&budget};
  std::vector<std::optional<value>> parameters_;
  std::recursive_mutex sharing_;
  std::vector<std::shared_ptr<const row_store>> shared_;
  std::vector<std::shared_ptr<const void>> pinned_;
  std::set<std::string> statements_;
  std::size_t most_steps_;
  std::atomic<std::size_t> steps_ = 0;
  std::unordered_map<const node*, measurement> measures_;
};

class key_filter;

/// One thread's part of a run.
struct lane {
  explicit lane(run& of, std::size_t place = 0)
      : owner{of}, number{place}, columns(of.planned.columns) {}

  /// What an expression keeps between batches.
  struct memo {
    std::optional<value> constant;
    std::any state;
  };

  run& owner;
  std::size_t number;                ///< Lanes take the rows of a scan in this order.
  std::vector<column_view> columns;  ///< The current batch, by `column_id`.
  arena scratch{&owner.budget};      ///< Whoever makes a batch frees this after it.
  arena kept{&owner.budget};
  std::unordered_map<const expression*, memo> memos;
  std::vector<const key_filter*> key_filters;  ///< Of the joins whose tables are being probed.

  /// Room for a value in each of `rows`, which is not empty.
  value* new_vector(selection rows) { return scratch.allocate<value>(rows.back() + 1); }

  std::span<column_view> views_of(std::span<const column_id> ids);
  void bind(std::span<const column_id> ids, std::span<const column_view> views);
};

/// Where an operator sends its batches, none of which is empty.
struct sink {
  enum class appetite : std::uint8_t {
    some,  ///< It may stop early.
    all,
    concurrently,  ///< All, and from several lanes at once.
  };

  /// Returns whether it wants more.
  function_ref<bool(lane&, selection)> take;
  appetite takes = appetite::some;

  /// The same, for one who cannot serve several lanes.
  appetite serially() const { return std::min(takes, appetite::all); }
};

/// Sends the operator's rows to `out`. Returns false if `out` stopped it.
bool produce(const node& from, lane& in, sink out);

}  // namespace millrace::relational
