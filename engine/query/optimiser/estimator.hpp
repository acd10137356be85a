#pragma once

#include "engine/query/optimiser/optimiser.hpp"
#include "engine/query/scan/access.hpp"

namespace millrace::relational {

/// Guesses how many rows each operator gives, from samples of the tables. A table is sampled only
/// when a choice depends on it.
class estimator {
public:
  estimator(const plan& within, const optimiser_inputs& given);

  /// Whether the plan has a join, and so has any use for estimates.
  bool is_needed() const { return has_joins_; }

  /// Sets `at.rows`, once its inputs have theirs.
  void estimate(node& at);

  /// The rows of a join of inputs of these sizes. `left_columns` are the left's.
  double join_rows(join::form is, std::span<const expr> conditions, const column_set& left_columns,
                   double left, double right) const;

  /// The share of rows that pass all of `conditions`, where there is no sample to try them on.
  double share_passing(std::span<const expr> conditions) const;

  /// How many of a table's rows SQLite or the cache will hand to the scans under `root`.
  double rows_read(const node& root);
  /// Whether every scan under `root` can start from an index.
  bool searches(const node& root) const;

  /// The share of its table that a scan's search finds. What cannot be known is taken to be small.
  double share_searched(const scan& form, const index_tests& tests);

  double table_rows(std::size_t source) const;
  /// The most rows that any sampled table has.
  double largest_table() const;
  double distinct(column_id column) const;

  index_tests tests_for(const scan& form) const;
  const premises& relied_on() const { return relied_on_; }

  const optimiser_inputs& inputs;

private:
  struct column_facts {
    double distinct;
    double table_rows;  ///< Of the table that it comes from.
  };

  const table_sample& sample_for(const scan& form, std::span<const column_id> columns);
  std::optional<double> share_in_sample(const scan& form, std::span<const expr> tests);
  bool is_utc(const collection_model& table, const member_path& path) const;
  double share_of(const expr& condition) const;
  std::optional<column_facts> facts_of(const expr& tree) const;
  double estimate_scan(const scan& form, const node& at);
  double estimate_groups(const aggregate& form, double input_rows);
  void copy_facts(const expr& from, column_id to);

  const plan& plan_;
  mutable premises relied_on_;
  bool has_joins_ = false;
  std::map<std::size_t, std::shared_ptr<const table_sample>> samples_;  // By source.
  std::unordered_map<column_id, column_facts> facts_;
};

}  // namespace millrace::relational
