#pragma once

#include "engine/query/planner/scan_plan.hpp"
#include "millrace/change.hpp"

namespace millrace::planner {

/// Mandatory predicates: by collection, a test that every visible document passes.
class predicate_set {
public:
  predicate_set() = default;

  /// Adds the profile's. Throws MR0001 for one that is not a safe test of the document.
  /// `validated` says whether writes are checked against the schemas.
  void add(const profile& bounds, const table_set& tables, const table_map& mapped, bool validated);

  bool empty() const { return by_collection_.empty(); }
  bool binds(std::string_view collection) const { return by_collection_.contains(collection); }

  /// Whether there is one for the write's table, or for a join table that it adds links to.
  bool binds(const row_write& write) const;

  /// Throws JD0011 if any of a view's sources has a predicate, since it is made from all their
  /// rows.
  void require_unbound(std::string_view view, const std::vector<std::string>& sources) const;

  /// What every statement on the collection must include.
  std::vector<condition> conditions(std::string_view collection) const;

  bool admits(std::string_view collection, const json::value& document) const;

  /// Drops the images that are not admitted, so that a document that crosses a predicate is
  /// inserted or removed. Returns whether any image is left.
  bool restrict(change& seen) const;

  /// `handler`, given only what `restrict` leaves. It must not outlive this.
  change_handler restrict(change_handler handler) const;

  /// Calls `apply` for the write, unless its document is hidden. A throw may come after that call,
  /// and the caller must then undo it.
  write_result guard(sqlite::connection& db, const row_write& write,
                     query::function_ref<write_result()> apply) const;

private:
  struct predicate {
    std::shared_ptr<const query::program> program;  // Its one external is the document.
    std::vector<condition> in_sql;
  };

  std::map<std::string, std::vector<predicate>, std::less<>> by_collection_;
};

}  // namespace millrace::planner
