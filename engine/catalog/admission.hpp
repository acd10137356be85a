#pragma once

#include "engine/catalog/catalog.hpp"

namespace millrace {

/// What becomes of a declared definition that the file has since replaced.
enum class if_replaced {
  leave_out,  ///< The store then behaves like one that was open when the file replaced it.
  reinstate,  ///< Only a migration goes back to an earlier definition.
};

/// Decides which declared definitions the file records, and remembers the ones it had replaced.
class admission {
public:
  explicit admission(if_replaced policy) : policy_{policy} {}

  /// Whether the caller should record `wanted`.
  bool admit(sqlite::connection& db, std::string_view kind, const definition& wanted);

  const std::vector<replaced_definition>& replaced() const { return replaced_; }

private:
  if_replaced policy_;
  std::vector<replaced_definition> replaced_;
};

}  // namespace millrace
