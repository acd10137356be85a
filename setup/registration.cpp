#include "setup/registration.hpp"

#include <fmt/format.h>
#include <sqlite3.h>

#include "engine/on_exit.hpp"
#include "jobs/definitions.hpp"

namespace millrace {
namespace {

void require_history_kept(const std::vector<restarted_view>& restarted) {
  for (const auto& view : restarted)
    if (view.lost_history)
      throw error{errc::data_loss,
                  fmt::format("the view \"{}\" would be rebuilt, and lose what it keeps of expired "
                              "documents; undo the change, or run `millrace migrate "
                              "--allow-data-loss`",
                              view.name),
                  {.doc_path = "/views/" + view.name}};
}

}  // namespace

opened_file registration::apply(database_file& file) {
  auto& db = file.writer();
  if (file.read_only()) return verify(db);
  // Most opens change nothing, so the first try is made with writes forbidden, and takes no lock.
  try {
    db.execute("PRAGMA query_only = ON");
    const on_exit allow_writes{[&] { db.execute("PRAGMA query_only = OFF"); }};
    const auto mark = read_mark(file);
    const sqlite::snapshot one_state{db};
    return define(file, mark);
  } catch (const sqlite::failure& refused) {
    if (refused.status() != SQLITE_READONLY) throw;
  }
  file.begin_write();
  // If this throws, the store does not open, and closing the file rolls back.
  auto opened = define(file, read_mark(file));
  file.commit_write();
  return opened;
}

opened_file registration::verify(sqlite::connection& db) {
  const sqlite::snapshot one_state{db};
  std::optional<std::int64_t> migrations;
  if (catalog{db}.installed()) migrations = require_migrated(db);
  verify_collections(db, model_);
  readers_.verify(db);
  return {with_views(), migrations};
}

opened_file registration::define(database_file& file, const mark_reading& mark) {
  auto& db = file.writer();
  admission admitted{if_replaced::leave_out};
  ensure_format(file, mark, settings_.migrations, env_);
  define_jobs(db, admitted);
  const auto migrations = require_migrated(db);
  const auto redefined = define_collections(db, model_, admitted);
  require_history_kept(readers_.define(db, redefined, admitted));
  return {with_views(), migrations, admitted.replaced()};
}

void registration::define_jobs(sqlite::connection& db, admission& admitted) const {
  jobs::record_existing(db);
  // A schedule that is left out stops, even if that goes back to an earlier definition.
  for (const auto& old : jobs::unscheduling(db, settings_.jobs))
    catalog{db}.reinstate(kind::job, old);
  jobs::declare(db, admitted, settings_.jobs, env_.now());
}

// Returns how many migrations have changed the file.
std::int64_t registration::require_migrated(sqlite::connection& db) const {
  for (const auto& one : settings_.migrations)
    if (!catalog{db}.generation(kind::migration, one.name))
      throw error{
          errc::model_drift,
          fmt::format("the file has yet to have the migration \"{}\"; run `millrace migrate`",
                      one.name)};
  return catalog{db}.migrations();
}

table_set registration::with_views() const {
  auto tables = model_;
  for (const auto& view : readers_.views().views()) tables.add(view.table, env_);
  return tables;
}

}  // namespace millrace
