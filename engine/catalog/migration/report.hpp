#pragma once

#include "millrace/migration.hpp"

namespace millrace::migrating {

/// What a migration has done so far, in order.
struct report {
  std::vector<migration_step> steps;

  void add(migration_step step) { steps.push_back(std::move(step)); }
  /// Notes that the table, view or consumer `name` loses `what`.
  void add_loss(const std::string& name, std::string what) { add({"lose", name, std::move(what)}); }

  /// Throws MR0006, naming every loss.
  void require_no_loss() const;
};

}  // namespace millrace::migrating
