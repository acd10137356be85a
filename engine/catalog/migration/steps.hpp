#pragma once

#include <functional>
#include <set>

#include "engine/documents/table_set.hpp"
#include "millrace/options.hpp"

// What the declared steps of migrations ask for. docs/migrations.md describes them.
namespace millrace::migrating {

/// Changes a document in place, and returns whether it stays. It adds the names of the members that
/// it destroys to `lost`.
using document_edit = std::function<bool(json::value& document, std::set<std::string>& lost)>;

/// A table in the file, and what becomes of it.
struct lineage {
  collection_model former;
  std::string name;  ///< In the new model, which may have no such table.
  std::vector<document_edit> edits;
  /// The former defaults of members that may be null, under their new names. Where such a member is
  /// absent, it was given as null.
  std::vector<default_model> declined;
};

struct declared_work {
  std::vector<lineage> tables;
  std::vector<std::string> dropped_views;
  std::vector<std::string> dropped_consumers;
};

/// Follows each table of `former` through the steps. Throws MR0005, or a query's compile errors.
declared_work read_steps(model former, const std::vector<migration>& pending,
                         const table_set& wanted,
                         const std::function<bool(const std::string&)>& is_empty);

}  // namespace millrace::migrating
