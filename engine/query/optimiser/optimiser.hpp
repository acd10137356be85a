#pragma once

#include <atomic>

#include "engine/query/executor/run.hpp"
#include "engine/query/planner/predicates.hpp"
#include "engine/query/planner/query_engine.hpp"
#include "engine/query/scan/statistics.hpp"

namespace millrace::relational {

/// What a plan is fitted to.
struct optimiser_inputs {
  const planner::query_engine& tables;
  const planner::predicate_set& predicates;
  const std::optional<profile>& bounds;
  statistics& samples;
  sqlite::connection& db;
  const run_services& services;

  bool refuses_full_scan() const { return bounds && bounds->refuse_full_scan; }
};

/// The facts about the data on which a plan rests.
struct premises {
  std::map<const collection_model*, rowid_range> sizes;
  std::map<std::string, bool> probes;  ///< Statements, and whether each gave a row.

  bool still_hold(sqlite::connection& db) const;
};

/// A plan as it was written, and its latest form that the executor can run. Any thread may use it.
class adaptive_plan {
public:
  explicit adaptive_plan(plan bound) : bound_{std::move(bound)} {}

  const plan& written() const { return bound_; }

  /// Optimises it, unless the data is still much as it was last time. Throws JQ0011.
  std::shared_ptr<const plan> fitted(const optimiser_inputs& inputs) const;

private:
  struct fitting {
    plan optimised;
    premises rests_on;
  };

  plan bound_;
  mutable std::atomic<std::shared_ptr<const fitting>> latest_;
};

}  // namespace millrace::relational
