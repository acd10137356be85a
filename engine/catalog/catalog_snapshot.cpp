#include "engine/catalog/catalog_snapshot.hpp"

#include "engine/query/select/select_engine.hpp"

namespace millrace {

catalog_snapshot::catalog_snapshot(std::int64_t of_version, const table_set& named,
                                   const std::optional<profile>& bounds, bool validated)
    : version{of_version},
      tables{named},
      queries{tables, bounds, validated},
      sql{std::make_unique<relational::select_engine>(tables, queries)} {}

catalog_snapshot::~catalog_snapshot() = default;

bool catalog_snapshot::has_same_shape(const collection_model& table) const {
  const auto* own = tables.find(table.name);
  return own != nullptr && own->model().definition == table.definition &&
         own->model().made_from == table.made_from;
}

// Version -1 is before every version in the file, so the first that is published replaces it.
catalog_versions::catalog_versions(const table_set& opened, const options& settings)
    : bounds_{settings.profile},
      validated_{static_cast<bool>(settings.compile_schema)},
      first_{std::make_shared<catalog_snapshot>(-1, opened, bounds_, validated_)},
      latest_{first_} {}

pinned_catalog catalog_versions::pin() const {
  const std::lock_guard lock{mutex_};
  return latest_;
}

void catalog_versions::publish(std::int64_t version, const table_set& tables) {
  pinned_catalog next = std::make_shared<catalog_snapshot>(version, tables, bounds_, validated_);
  const std::lock_guard lock{mutex_};
  if (version > latest_->version) latest_.swap(next);
}

}  // namespace millrace
