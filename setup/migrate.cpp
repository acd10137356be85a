#include "setup/migrate.hpp"

#include "jobs/definitions.hpp"
#include "jobs/leases.hpp"
#include "jobs/triggers.hpp"
#include "jobs/upkeep.hpp"
#include "setup/declared_readers.hpp"
#include "setup/file_format.hpp"
#include "setup/reader_migrator.hpp"

namespace millrace {
namespace {

// Changes the tables, and then all that reads them. The caller holds the transaction.
migrating::report migrate_definitions(sqlite::connection& db, const table_set& tables,
                                      declared_readers& declared, const options& settings,
                                      environment& env) {
  migrating::report done;
  migrating::table_migrator table_work{db, tables, settings, env, done};
  migrating::reader_migrator reader_work{db, tables, done};
  jobs::record_existing(db);

  const auto work = table_work.plan();
  reader_work.prepare(work, settings.retention, env.now());
  const auto changes = table_work.run(work.tables);
  // Counting it fences the stores that are open. They can follow a view's change by themselves.
  if (!done.steps.empty()) catalog{db}.count_migration();

  admission admitted{if_replaced::reinstate};
  const auto restarted = declared.define(db, changes.redefined, admitted);
  reader_work.finish(changes, declared.views(), restarted);
  jobs::declare(db, admitted, settings.jobs, env.now());
  for (const auto& old : admitted.replaced())
    done.add({"reinstate", old.wanted.name, "an earlier definition of the " + old.kind});
  return done;
}

}  // namespace

std::vector<migration_step> migrate_file(const json::value& model, const options& settings,
                                         const migration_options& how, environment& env) try {
  jobs::validate(settings.jobs);
  const table_set tables{parse_model(model), settings.compile_schema, env, settings.operators};
  declared_readers declared{tables, settings, env};
  if (env.files().is_missing(settings.path)) return {};

  database_file file{settings, env};
  const auto began = env.now();
  auto& db = file.writer();
  db.execute("PRAGMA foreign_keys = OFF; PRAGMA legacy_alter_table = ON; PRAGMA temp_store = FILE");
  file.begin_write();  // If anything throws, closing the file rolls back.
  if (db.scalar("SELECT 1 FROM sqlite_schema").is_null()) return {};
  if (!catalog{db}.installed())
    throw error{errc::bad_migration,
                "the file does not record its model; first open it with the model that made it"};
  ensure_format(file, read_mark(file), settings.migrations, env);
  auto done = migrate_definitions(db, tables, declared, settings, env);
  // A remote worker has nobody to renew its lease with until the server restarts.
  if (jobs::installed(db)) jobs::extend_leases(db, {began, env.now()});

  if (!how.dry_run && how.data_loss == data_loss::refuse) done.require_no_loss();
  if (how.dry_run)
    db.run("ROLLBACK");
  else
    file.commit_write(change_log{db}.head());
  return std::move(done.steps);
} catch (const error& failure) {
  jobs::blame_trigger(failure);
  throw;
}

}  // namespace millrace
