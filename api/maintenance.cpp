// The public calls that migrate, copy, expire and drop.
#include <fmt/format.h>

#include "actors/store_parts.hpp"
#include "api/restrictions.hpp"
#include "cdc/delivery/consumer_table.hpp"
#include "cdc/views/define.hpp"
#include "engine/json/writer.hpp"
#include "engine/query/planner/predicates.hpp"
#include "engine/storage/backup.hpp"
#include "millrace/store.hpp"
#include "setup/migrate.hpp"

namespace millrace {
namespace {

template <class Change>
void redefine(store_parts& store, std::string_view name, const Change& change) {
  const auto call = store.calls.enter_between_transactions(name);
  store.calls.require_may_block();
  store.writes.redefine(change);
  store.views.reload();
}

void require_unread(sqlite::connection& db, std::string_view view) {
  const auto require = [&](const std::vector<std::string>& sources, std::string_view reader,
                           const std::string& name) {
    if (std::ranges::count(sources, view) > 0)
      throw error{errc::bad_operation,
                  fmt::format(R"(the {} "{}" reads "{}"; drop that first)", reader, name, view)};
  };
  for (const auto& other : catalog{db}.all(kind::view))
    require(sources_of(other), "view", other.name);
  for (const auto& name : consumer_table::names(db))
    require(consumer_table{db, name}.defined().from, "consumer", name);
}

}  // namespace

std::vector<migration_step> migrate(const json::value& model, const options& settings,
                                    const migration_options& how) {
  return migrate_file(model, settings, how, *host_for_caller());
}

void backup(const std::filesystem::path& database, const std::filesystem::path& file) {
  const auto env = host_for_caller();
  database_file source{{.path = database, .read_only = true}, *env};
  copy_database(source.writer(), file, *env);
}

void restore(const std::filesystem::path& file, const std::filesystem::path& database) {
  restore_database(file, database, *host_for_caller());
}

void store::backup(const std::filesystem::path& file) const {
  const auto call = parts_->calls.enter_between_transactions("backup");
  require_unrestricted(parts_->catalog, "a backup");
  parts_->reads.read([&](sqlite::connection& db) { copy_database(db, file, *parts_->host); });
}

std::string store::identity() const {
  const auto call = parts_->calls.enter();
  return parts_->reads.read([](sqlite::connection& db) {
    const auto known = catalog{db}.installed() ? catalog{db}.fact("identity") : json::value();
    return known.is_string() ? std::string{known.get_string()} : std::string{};
  });
}

void store::start_expiry() const {
  const auto call = parts_->calls.enter();
  parts_->expiry.start();
}

std::uint64_t store::expire() const {
  parts_->calls.enter_between_transactions("expire");  // Each commit enters for itself.
  parts_->calls.require_may_block();
  std::uint64_t total = 0;
  for (expirer::progress done{.more = true}; done.more; total += done.removed) {
    const auto call = parts_->calls.enter();
    done = parts_->expiry.expire_some();
  }
  return total;
}

void store::drop_view(std::string_view name, data_loss history) const {
  redefine(*parts_, "drop_view", [&](sqlite::connection& db) {
    if (catalog{db}.generation(kind::view, name)) require_unread(db, name);
    if (history == data_loss::refuse && holds_history(db, name))
      throw error{errc::data_loss,
                  fmt::format("the view \"{}\" is all that is left of expired documents; to drop "
                              "it, allow the loss (--allow-data-loss)",
                              name)};
    remove_view(db, name);
  });
}

void store::drop_retention(std::string_view collection) const {
  redefine(*parts_, "drop_retention", [&](sqlite::connection& db) {
    for (const auto& view : views_over(db, collection))
      if (holds_history(db, view.name))
        throw error{errc::data_loss,
                    fmt::format("without the rule, \"{}\" could count an expired document twice; "
                                "lengthen the period instead, or drop that view",
                                view.name)};
    if (!remove_retention(db, collection))
      throw error{errc::unknown_collection,
                  "the file has no retention rule for " + excerpt(json::value(collection))};
  });
}

}  // namespace millrace
