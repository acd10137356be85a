#pragma once

#include "cdc/plain/operators.hpp"
#include "cdc/plain/storage.hpp"

namespace millrace {

/// The stages between a joined view's inputs and its output. Each join keeps both of its inputs in
/// `storage`, by key, so a change on either side meets just its partners, as they were at that
/// very change. Probing the tables instead would see later commits, and would need an index.
class join_stages {
public:
  join_stages(const view_plan& plan, query::frame& run, const view_storage& storage,
              weighted_operator& output);

  /// The stage that takes the tuples of one of the plan's inputs.
  weighted_operator& entry(std::size_t input) const { return *entries_[input]; }

private:
  std::vector<std::unique_ptr<weighted_operator>> stages_;
  std::vector<weighted_operator*> entries_;
};

}  // namespace millrace
