#include "engine/catalog/migration/migrate.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "cdc/delivery/consumer_table.hpp"
#include "cdc/replication/unpacker.hpp"
#include "cdc/views/define.hpp"
#include "engine/catalog/migration/rebuild.hpp"
#include "engine/model/tables.hpp"
#include "engine/schema/shape.hpp"
#include "engine/storage/expiry.hpp"
#include "engine/storage/removals.hpp"

namespace millrace {
namespace {

using namespace migrating;

// Join tables follow from the entities, and only a collection says where its keys come from.
model stored_model(catalog& definitions) {
  json::object collections;
  json::object entities;
  for (const auto& [name, body, settings, generation] : definitions.all(kind::collection)) {
    const auto& members = body.as_object();
    if (members.contains("joins")) continue;
    const bool is_collection =
        members.contains("key") || members.contains("identity") || members.contains("mirror");
    (is_collection ? collections : entities)[name] = body;
  }
  return parse_model({{"$model", "0.1"}, {"collections", collections}, {"entities", entities}});
}

bool has_same_key(const collection_model& former, const collection_model& wanted) {
  return former.key_path == wanted.key_path && former.identity == wanted.identity;
}

std::vector<std::string> parts_of(const collection_model& table) {
  std::vector<std::string> parts;
  for (const auto& member : shape{table.schema()}.member_names())
    parts.push_back("member " + member);
  for (const auto& index : table.indexes)
    parts.push_back(
        fmt::format("{}index {}", index.unique ? "unique " : "",
                    index.name.substr(std::min(index.name.size(), table.name.size() + 1))));
  return parts;
}

std::string differences(const collection_model& former, const collection_model& wanted) {
  std::vector<std::string> found;
  if (former.name != wanted.name) found.push_back("renamed from " + former.name);
  if (!has_same_key(former, wanted)) found.emplace_back("new key");
  const auto list = [&](std::string_view verb, const auto& these, const auto& others) {
    for (const auto& part : these)
      if (std::ranges::count(others, part) == 0) found.push_back(fmt::format("{} {}", verb, part));
  };
  list("adds", parts_of(wanted), parts_of(former));
  list("omits", parts_of(former), parts_of(wanted));
  if (found.empty() && !json_equal(former.definition, wanted.definition)) return "changed rules";
  return fmt::to_string(fmt::join(found, ", "));
}

// Copying a document is no update, so it keeps its stamps, and its nulls while it may have them.
// A changed query may give a value where the former gave none.
collection_model for_copying(collection_model table, const lineage& from) {
  std::erase_if(table.defaults, [&](const default_model& one) {
    const auto* column = table.find_column(one.member);
    return column != nullptr && column->nullable &&
           std::ranges::any_of(from.declined, [&](const default_model& former) {
             return former.member == one.member &&
                    (former.kind != default_kind::query || json_equal(former.operand, one.operand));
           });
  });
  for (auto& one : table.defaults)
    if (one.kind == default_kind::updated) one.kind = default_kind::now;
  return table;
}

class migrator {
public:
  migrator(sqlite::connection& db, const table_set& tables, const options& settings,
           environment& env)
      : db_{db}, tables_{tables}, settings_{settings}, env_{env} {}

  std::vector<migration_step> run(registration& wanted) {
    log_.reset(change_log{db_}.end(), env_.now());
    const auto work = read_steps(stored_model(definitions_), take_pending(), tables_,
                                 [&](const std::string& name) { return count_rows(name) == 0; });
    drop_stray_links(work.tables);
    for (const auto& name : work.dropped_consumers) drop_consumer(name);
    for (const auto& name : work.dropped_views) drop_view(name);
    change_tables(work.tables);
    log_.end_transaction();
    log_.flush(change_log{db_});
    if (!steps_.empty()) definitions_.count_migration();

    for (const auto& view : wanted.define_readers(db_, redefined_)) {
      steps_.push_back({"backfill", view.name, "it starts afresh"});
      if (view.lost_history) lose_history(view.name);
      note_consumers(view.name);
    }
    note_history();
    require_readers_fit(wanted);
    return std::move(steps_);
  }

private:
  struct moving_table {
    const lineage* from;
    collection_model set_aside;
    bool captured;
  };

  std::vector<migration> take_pending() {
    std::vector<migration> pending;
    for (const auto& one : settings_.migrations) {
      const auto known = definitions_.find(kind::migration, one.name);
      if (known && json_equal(known->body, one.steps)) continue;
      if (known)
        throw error{errc::bad_migration,
                    "the file has had this migration with other steps; add a new one instead",
                    {.doc_path = child_pointer("/migrations", one.name)}};
      definitions_.define(kind::migration, {one.name, one.steps});
      steps_.push_back({"run", one.name, "declared steps"});
      pending.push_back(one);
    }
    return pending;
  }

  void drop_consumer(const std::string& name) {
    if (std::ranges::count(consumer_table::names(db_), name) == 0) return;
    consumer_table{db_, name}.drop(db_);
    steps_.push_back({"drop", name, "a consumer"});
  }

  void drop_view(const std::string& name) {
    if (!definitions_.generation(kind::view, name)) return;
    steps_.push_back({"drop", name, "a view"});
    if (holds_history(db_, name)) lose_history(name);
    remove_view(db_, name);
    gone_.insert(name);
  }

  std::uint64_t count_rows(const std::string& table) {
    return db_.scalar("SELECT count(*) FROM " + sql::quote_name(table)).to_number<std::uint64_t>();
  }

  // Before a file's first migration, opening can record an entity without one of its relations.
  void drop_stray_links(const std::vector<lineage>& known) {
    for (const auto& stored : definitions_.all(kind::collection)) {
      const auto is_it = [&](const lineage& one) { return one.former.name == stored.name; };
      if (std::ranges::any_of(known, is_it) || tables_.find(stored.name) != nullptr) continue;
      definitions_.define(kind::collection, {stored.name});
      definitions_.remove(kind::capture, stored.name);
      gone_.insert(stored.name);
      drop(stored.name, stored.name);
    }
  }

  // Every old table gives up its name before any new one takes it.
  void change_tables(const std::vector<lineage>& known) {
    std::vector<moving_table> moving;
    std::set<std::string> staying;
    for (const auto& table : known) {
      if (can_stay(table))
        staying.insert(keep(table));
      else
        moving.push_back(release(table));
    }
    for (const auto& table : moving)
      if (tables_.find(table.from->name) == nullptr)
        drop(table.set_aside.name, table.from->former.name);
    rename_retention(moving);
    for (const auto& table : tables_) {
      if (staying.contains(table.name())) continue;
      const auto source = std::ranges::find_if(
          moving, [&](const moving_table& one) { return one.from->name == table.name(); });
      create(table, source == moving.end() ? nullptr : &*source);
    }
    if (!moving.empty()) require_references();
  }

  // An entity's new defaults are filled in by writing it again.
  bool can_stay(const lineage& table) {
    const auto* wanted = tables_.find(table.name);
    if (wanted == nullptr || table.name != table.former.name || !table.edits.empty()) return false;
    const auto& model = wanted->model();
    if (!has_same_key(table.former, model) ||
        (!model.is_collection() && !json_equal(table.former.definition, model.definition)))
      return false;
    try {
      ensure_table(db_, model);
      return true;
    } catch (const error& failure) {
      if (failure.code() != errc::model_drift) throw;
      return false;
    }
  }

  // Until a file's first migration, opening may have changed a schema without reading a document.
  const std::string& keep(const lineage& from) {
    const auto& table = tables_.at(from.name);
    if (define(table, from.former.definition))
      steps_.push_back({"validate", table.name(), differences(from.former, table.model()),
                        validate_documents(db_, table)});
    else if (definitions_.migrations() == 0)
      validate_documents(db_, table);
    return table.name();
  }

  bool define(const document_table& table, const json::value& former) {
    const definition wanted{table.name(), table.model().definition};
    definitions_.reinstate(kind::collection, wanted);
    const bool is_new = definitions_.define(kind::collection, wanted);
    if (is_new) require_spelling(table.model());
    if (is_new) redefined_.emplace(table.name(), former);
    return is_new;
  }

  moving_table release(const lineage& table) {
    const auto& name = table.former.name;
    note_foreign_columns(table.former);
    // A step may remove documents, or rename the table.
    if (table.former.identity == identity::integer)
      removals::retire_keys(db_, table.name.empty() ? name : table.name,
                            removals::highest_key(db_, table.former));
    if (table.name != name || tables_.find(name) == nullptr) {
      note_unread_changes(name);
      definitions_.define(kind::collection, {name});  // So that an old model cannot make it anew.
      gone_.insert(name);
    }
    return {&table, set_aside(db_, table.former), definitions_.remove(kind::capture, name)};
  }

  // By way of the names that are set aside, since two tables may trade theirs.
  void rename_retention(const std::vector<moving_table>& moving) {
    for (const auto& table : moving)
      move_retention(db_, table.from->former.name, table.set_aside.name);
    for (const auto& table : moving)
      move_retention(db_, table.set_aside.name,
                     tables_.find(table.from->name) != nullptr ? std::optional{table.from->name}
                                                               : std::nullopt);
  }

  void drop(const std::string& table, const std::string& name) {
    const auto count = count_rows(table);
    db_.execute("DROP TABLE " + sql::quote_name(table));
    steps_.push_back({"drop", name, "not in the model", count, count});
    if (count > 0) lose(name, "all its documents, unless a step renames it");
  }

  void create(const document_table& table, const moving_table* source) {
    if (definitions_.generation(kind::view, table.name()))
      throw error{errc::bad_migration,
                  fmt::format(R"(the file has a view named "{}"; declare a "dropView" step)",
                              table.name())};
    ensure_table(db_, table.model());
    // Its sources may have had the same steps already, or have documents that it has missed.
    if (table.model().is_mirror) replica::distrust_sources(db_);
    if (source != nullptr) return rebuild(table, *source);
    define(table, nullptr);
    steps_.push_back({"create", table.name(), "", validate_documents(db_, table)});
  }

  void rebuild(const document_table& table, const moving_table& source) {
    const auto& from = *source.from;
    const document_table before{source.set_aside, nullptr, env_, tables_};
    const document_table after{for_copying(table.model(), from), settings_.compile_schema, env_,
                               tables_};
    const auto tally =
        copy_documents(db_, before, from.edits, after, source.captured ? &log_ : nullptr);
    db_.execute("DROP TABLE " + sql::quote_name(before.name()));
    if (source.captured) {
      definitions_.define(kind::capture, {table.name(), true});
      db_.execute(sql::create_guards(table.name()));
    }
    // An entity also gains members through the relations of others.
    if (!define(table, from.former.definition) &&
        !json_equal(from.former.schema(), table.model().schema()))
      redefined_.emplace(table.name(), from.former.definition);
    if (from.former.name != table.name()) redefined_[table.name()] = nullptr;
    if (tally.changed > 0) edited_.insert(table.name());
    steps_.push_back({"rebuild", table.name(), differences(from.former, table.model()),
                      tally.documents, tally.changed});
    if (tally.removed > 0)
      lose(table.name(), fmt::format("{} of its documents, to a transform", tally.removed));
    if (!tally.lost_members.empty())
      lose(table.name(), fmt::format("the values of {}", fmt::join(tally.lost_members, ", ")));
  }

  void note_foreign_columns(const collection_model& former) {
    std::set<std::string, std::less<>> declared{"key", "doc"};
    for (const auto& column : former.columns) declared.insert(stored_name(column.name));
    for (auto row = db_.query("SELECT name FROM pragma_table_info(?)", former.name); row.step();)
      if (const auto column = row.bytes(0); !declared.contains(column))
        lose(former.name, fmt::format("the column {}, which no model declared", column));
  }

  // The log has them under a name that the consumer will no longer ask for.
  void note_unread_changes(const std::string& collection) {
    for (const auto& name : consumer_table::names(db_)) {
      const consumer_table consumer{db_, name};
      const auto status = consumer.status(db_, settings_.retention, env_.now());
      const auto& from = consumer.defined().from;
      const bool names_it = std::ranges::count(from, collection) > 0;
      if (status.state == "snapshot" && (names_it || from.empty()))
        throw error{
            errc::bad_migration,
            fmt::format(R"(the consumer "{}" has yet to finish its snapshot of "{}"; run it )"
                        R"(first, or declare a "dropConsumer" step)",
                        name, collection)};
      if (!names_it || status.checkpoints.empty()) continue;
      bool unread = false;
      change_log{db_}.scan(status.position, [&](const log_record& record) {
        unread = record.collection == collection;
        return !unread;
      });
      if (unread) lose(name, fmt::format("the changes to {} that it has yet to read", collection));
    }
  }

  void note_consumers(const std::string& view) {
    for (const auto& name : consumer_table::names(db_))
      if (std::ranges::count(consumer_table{db_, name}.defined().from, view) > 0)
        steps_.push_back(
            {"note", name, fmt::format("it is sent no changes for the backfill of {}", view)});
  }

  void note_history() {
    for (const auto& view : definitions_.all(kind::view))
      if (holds_history(db_, view.name) &&
          std::ranges::any_of(sources_of(view), [&](auto& name) { return edited_.contains(name); }))
        steps_.push_back({"note", view.name, "it goes on counting expired documents as they were"});
  }

  void require_references() {
    if (auto row = db_.query("PRAGMA foreign_key_check"); row.step())
      throw error{
          errc::bad_migration,
          fmt::format(R"(row {} of "{}" would refer to a missing "{}"; mend it, or declare )"
                      "a step that does",
                      row.integer(1), row.bytes(0), row.bytes(2)),
          {.collection = std::string{row.bytes(0)}}};
  }

  void require_readers_fit(const registration& wanted) {
    const auto is_gone = [&](const std::string& name) {
      return gone_.contains(name) && tables_.find(name) == nullptr &&
             !definitions_.generation(kind::view, name);
    };
    const auto is_touched = [&](const auto& name) {
      return gone_.contains(name) || redefined_.contains(name);
    };
    for (const auto& [name, why] : wanted.unfit_views())
      if (std::ranges::any_of(sources_of(*definitions_.find(kind::view, name)), is_touched))
        throw error{errc::bad_migration,
                    fmt::format(R"(the view "{}" would not fit: {}; declare it anew, or declare a )"
                                R"("dropView" step)",
                                name, why.reason())};
    for (const auto& name : consumer_table::names(db_))
      if (std::ranges::any_of(consumer_table{db_, name}.defined().from, is_gone))
        throw error{
            errc::bad_migration,
            fmt::format(R"(the consumer "{}" reads what would be gone; declare it anew, or )"
                        R"(declare a "dropConsumer" step)",
                        name)};
  }

  void lose(const std::string& name, std::string what) {
    steps_.push_back({"lose", name, std::move(what)});
  }
  void lose_history(const std::string& view) { lose(view, "what it keeps of expired documents"); }

  sqlite::connection& db_;
  const table_set& tables_;
  const options& settings_;
  environment& env_;
  catalog definitions_{db_};
  log_buffer log_;
  former_definitions redefined_;
  std::set<std::string> gone_;
  std::set<std::string> edited_;
  std::vector<migration_step> steps_;
};

void require_no_loss(const std::vector<migration_step>& steps) {
  std::vector<std::string> losses;
  for (const auto& step : steps)
    if (step.loses_data())
      losses.push_back(fmt::format("\"{}\" would lose {}", step.name, step.detail));
  if (losses.empty()) return;
  throw error{
      errc::data_loss,
      fmt::format("{}. Nothing was changed; to go ahead, allow the loss (--allow-data-loss)",
                  fmt::join(losses, "; "))};
}

}  // namespace

std::vector<migration_step> migrate_file(database_file& file, const table_set& tables,
                                         registration& wanted, const options& settings,
                                         const migration_options& how, environment& env,
                                         const registration::definer& begin,
                                         const registration::definer& define_more) {
  auto& db = file.writer();
  db.execute("PRAGMA foreign_keys = OFF; PRAGMA legacy_alter_table = ON; PRAGMA temp_store = FILE");
  file.begin_write();  // If anything throws, closing the file rolls back.
  if (db.scalar("SELECT 1 FROM sqlite_schema").is_null()) return {};
  if (!catalog{db}.installed())
    throw error{errc::bad_migration,
                "the file does not record its model; first open it with the model that made it"};
  wanted.begin_migration(file);
  begin(db);
  auto steps = migrator{db, tables, settings, env}.run(wanted);
  define_more(db);
  for (const auto& old : wanted.replaced())
    steps.push_back({"reinstate", old.wanted.name, "an earlier definition of the " + old.kind});
  if (!how.dry_run && how.data_loss == data_loss::refuse) require_no_loss(steps);
  if (how.dry_run)
    db.run("ROLLBACK");
  else
    file.commit_write(change_log{db}.head());
  return steps;
}

}  // namespace millrace
