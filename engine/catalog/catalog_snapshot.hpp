#pragma once

#include <mutex>

#include "engine/query/planner/query_engine.hpp"
#include "millrace/options.hpp"

namespace millrace {

namespace relational {
class select_engine;
}

/// The tables that a store can name, at one version of the file's definitions. It never changes, so
/// any thread may use it. Plans refer to it, so whoever keeps a plan keeps its snapshot.
struct catalog_snapshot {
  /// Throws MR0001 or JD2004 for a profile that does not fit the tables.
  catalog_snapshot(std::int64_t of_version, const table_set& named,
                   const std::optional<profile>& bounds, bool validated);
  ~catalog_snapshot();

  /// Whether a plan that reads `table`, from any snapshot, would read this one's table rightly.
  bool has_same_shape(const collection_model& table) const;

  const std::int64_t version;
  const table_set tables;
  const planner::query_engine queries;
  const std::unique_ptr<const relational::select_engine> sql;
};

using pinned_catalog = std::shared_ptr<const catalog_snapshot>;

/// A store's latest snapshot. A call pins it, and so sees one version from start to end.
class catalog_versions {
public:
  /// `opened` has the views that the store was opened with. Throws as `catalog_snapshot` does.
  catalog_versions(const table_set& opened, const options& settings);

  pinned_catalog pin() const;

  /// The snapshot that the store opened with. The model is the same in all of them.
  const catalog_snapshot& first() const { return *first_; }

  /// Makes `tables` the latest, unless a later version is. Throws, and changes nothing, if the
  /// store's profile does not fit them.
  void publish(std::int64_t version, const table_set& tables);

private:
  std::optional<profile> bounds_;
  bool validated_;
  pinned_catalog first_;

  mutable std::mutex mutex_;
  pinned_catalog latest_;
};

}  // namespace millrace
