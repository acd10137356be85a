#pragma once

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

/// Rewrites a bound plan into one that the executor can run. Throws JQ0011.
premises optimise(plan& bound, const optimiser_inputs& inputs);

}  // namespace millrace::relational
