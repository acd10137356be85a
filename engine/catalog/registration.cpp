#include "engine/catalog/registration.hpp"

#include <fmt/format.h>
#include <sqlite3.h>

#include "cdc/delivery/selection.hpp"
#include "engine/model/tables.hpp"
#include "engine/on_exit.hpp"
#include "engine/storage/change_log.hpp"
#include "engine/storage/expiry.hpp"
#include "engine/storage/lost_history.hpp"
#include "engine/storage/removals.hpp"

namespace millrace {
namespace {

// The tables do not show which member is the key, yet rows stored under another would be lost.
void require_same_key(const collection_model& collection, const json::value& stored) {
  for (const auto* member : {"key", "identity", "mirror"}) {
    const auto value_in = [&](const json::object& definition) {
      return definition.contains(member) ? definition.at(member) : json::value{};
    };
    const auto before = value_in(stored.as_object());
    if (before != value_in(collection.definition))
      throw error{
          errc::model_drift,
          fmt::format(
              R"(the file holds "{}" with the {} {}, which opening cannot change; run `millrace migrate`)",
              collection.name, member, to_json(before)),
          {.doc_path = collection.doc_path() + "/" + member, .collection = collection.name}};
  }
}

void ensure_collection(sqlite::connection& db, const collection_model& collection,
                       bool has_catalog) {
  const auto stored =
      has_catalog ? catalog{db}.find(kind::collection, collection.name) : std::nullopt;
  // Otherwise a restart of the old release would undo the migration's word on the documents.
  if (stored && !json_equal(stored->body, collection.definition) && catalog{db}.migrations() > 0)
    throw error{errc::model_drift,
                fmt::format("the file has been migrated, and {} \"{}\"; open it with the model "
                            "that it was migrated to, or run `millrace migrate`",
                            stored->body.is_null() ? "no longer has" : "has another definition of",
                            collection.name),
                {.doc_path = collection.doc_path(), .collection = collection.name}};
  // A file that has the definition already must still open.
  if (!db.read_only() && (!stored || !json_equal(stored->body, collection.definition)))
    require_spelling(collection);
  ensure_table(db, collection);
  if (stored) require_same_key(collection, stored->body);
}

// In a file of format 1, only the log knows of the keys that were removed. The rowid of a table
// that allocates integers is its key, and no other table's entry is ever read.
void retire_logged_keys(sqlite::connection& db) {
  std::map<std::string, std::int64_t> highest;
  change_log log{db};
  log.scan(log.trimmed(), [&](const log_record& record) {
    if (record.from_view) return true;
    auto& key = highest[std::string{record.collection}];
    key = std::max(key, record.rowid);
    return true;
  });
  for (const auto& [table, key] : highest) removals::retire_keys(db, table, key);
}

// A trigger is the consumer "job.KIND", and is set aside with its kind.
bool is_part_of(const std::string& consumer, const replaced_definition& owner) {
  return owner.kind == kind::job && consumer == owner.kind + "." + owner.wanted.name;
}

std::optional<high_water_mark::reading> read_mark(database_file& file) {
  return file.high_water() != nullptr ? file.high_water()->read() : std::nullopt;
}

}  // namespace

registration::registration(table_set& tables, const options& settings, environment& env)
    : tables_{tables}, env_{env}, declared_{settings.views}, migrations_{settings.migrations} {
  for (const auto& [name, rule] : settings.retain)
    retained_.push_back(definition_of(name, rule, tables));
  if (const auto* named = std::get_if<std::vector<std::string>>(&settings.capture))
    for (const auto& name : *named) captured_.push_back(tables.at(name).name());
  else if (std::get<bool>(settings.capture))
    captured_ = tables.names();
  for (const auto& entry : settings.consumers) {
    const auto wanted = std::make_shared<selection>(entry.first, entry.second, tables);
    for (const auto& source : wanted->sources())
      if (tables.find(source) != nullptr) captured_.push_back(source);
    define_consumers_.emplace_back([=, this](sqlite::connection& db) {
      const auto owns = [&](const auto& old) { return is_part_of(entry.first, old); };
      if (std::ranges::any_of(replaced_, owns)) return;
      wanted->require_sources(db, entry.second.start);
      consumer_table::define(db, entry.first, entry.second, wanted->sources());
    });
  }
  // In a file that exists, they may read views that are only declared there.
  if (env.files().is_missing(settings.path)) compile_views({}, declared_);
}

// Returns the declared views, and throws for one that does not compile.
std::vector<const stored_view*> registration::compile_views(
    std::vector<definition> stored, const std::map<std::string, view_definition>& declared) {
  std::set<std::string> changed;
  std::erase_if(stored, [&](const definition& view) {
    const auto found = declared.find(view.name);
    if (found == declared.end()) return false;
    if (definition_of(view.name, found->second).body != view.body) changed.insert(view.name);
    return true;
  });
  for (const auto& [name, view] : declared) stored.push_back(definition_of(name, view));
  views_.emplace(tables_, stored, env_);
  for (const auto& [name, refusal] : views_->refused())
    if (declared.contains(name)) throw error{refusal};
  const auto is_changed = [&](const std::string& name) { return changed.contains(name); };
  for (const auto& view : stored)
    if (const auto broken = views_->refused().find(view.name);
        broken != views_->refused().end() && std::ranges::any_of(sources_of(view), is_changed))
      throw error{
          broken->second.code(),
          fmt::format(
              "the change would break the view \"{}\" in the file; declare that too, with a query "
              "that fits: {}",
              view.name, broken->second.reason()),
          broken->second.details()};
  std::vector<const stored_view*> own;
  for (const auto& view : views_->views()) {
    if (!declared.contains(view.name())) continue;
    if (const auto& why = view.plan.rerun_reason; why && declared.at(view.name()).incremental)
      throw within(view.defined, "/query", *why);
    own.push_back(&view);
  }
  return own;
}

void registration::apply(database_file& file, const definer& define_more) {
  prepare(file, define_more);
  for (const auto& view : views_->views()) tables_.add(view.table, env_);
  views_.reset();
}

void registration::prepare(database_file& file, const definer& define_more) {
  auto& db = file.writer();
  const auto define = [&](const auto& mark) {
    replaced_.clear();
    set_up(file, mark);
    if (define_more) define_more(db);
    define_all(db);
  };
  if (file.read_only()) return verify_only(db);
  try {
    db.execute("PRAGMA query_only = ON");
    const on_exit allow_writes{[&] { db.execute("PRAGMA query_only = OFF"); }};
    const auto mark = read_mark(file);  // First, or another's commit would put it ahead.
    const sqlite::snapshot one_state{db};
    return define(mark);
  } catch (const sqlite::failure& refused) {
    if (refused.status() != SQLITE_READONLY) throw;
  }
  file.begin_write();
  // If this throws, the store does not open, and closing the file rolls back.
  define(read_mark(file));
  file.commit_write();
}

void registration::set_up(database_file& file, std::optional<high_water_mark::reading> mark) {
  catalog definitions{file.writer()};
  const bool is_new = !definitions.installed();
  if (is_new) {
    install(file.writer());
    mark.reset();  // It is left from another store.
  }
  const bool had_mark = !is_new && !definitions.upgrade();
  if (!is_new && !had_mark) retire_logged_keys(file.writer());
  skip_lost_history(file, mark, had_mark, env_.now());
}

void registration::begin_migration(database_file& file) {
  is_migrating_ = true;
  set_up(file, read_mark(file));
}

bool registration::admit(sqlite::connection& db, std::string_view kind, const definition& wanted) {
  if (!catalog{db}.is_replaced(kind, wanted)) return true;
  replaced_.emplace_back(kind, wanted);
  if (is_migrating_) catalog{db}.reinstate(kind, wanted);
  return is_migrating_;
}

void registration::install(sqlite::connection& db) {
  catalog definitions{db};
  const bool is_new = db.scalar("SELECT 1 FROM sqlite_schema").is_null();
  definitions.install();
  definitions.set_fact("identity", json::value(random_uuid(env_)));
  for (const auto& table : view_storage::install(db)) db.execute(sql::create_guards(table));
  if (is_new)
    for (const auto& one : migrations_) definitions.define(kind::migration, {one.name, one.steps});
}

void registration::require_migrated(sqlite::connection& db) {
  migrations_seen_ = catalog{db}.migrations();
  for (const auto& one : migrations_)
    if (!catalog{db}.generation(kind::migration, one.name))
      throw error{
          errc::model_drift,
          fmt::format("the file has yet to have the migration \"{}\"; run `millrace migrate`",
                      one.name)};
}

void registration::define_all(sqlite::connection& db) {
  catalog definitions{db};
  require_migrated(db);
  former_definitions redefined;
  for (const auto& one : tables_) {
    if (definitions.generation(kind::view, one.name()))
      throw error{errc::model_drift,
                  fmt::format("the file has a view named \"{}\"", one.name()),
                  {.doc_path = one.model().doc_path()}};
    ensure_collection(db, one.model(), true);
    const auto former = definitions.find(kind::collection, one.name());
    const definition wanted{one.name(), one.model().definition};
    if (admit(db, kind::collection, wanted) && definitions.define(kind::collection, wanted))
      redefined.emplace(one.name(), former ? former->body : json::value());
  }
  for (const auto& view : define_readers(db, redefined))
    if (view.lost_history)
      throw error{errc::data_loss,
                  fmt::format("the view \"{}\" would be rebuilt, and lose what it keeps of expired "
                              "documents; undo the change, or run `millrace migrate "
                              "--allow-data-loss`",
                              view.name),
                  {.doc_path = "/views/" + view.name}};
}

std::vector<restarted_view> registration::define_readers(sqlite::connection& db,
                                                         const former_definitions& redefined) {
  catalog definitions{db};
  auto declared = declared_;
  std::erase_if(declared, [&](const auto& view) {
    return !admit(db, kind::view, definition_of(view.first, view.second));
  });
  auto retained = retained_;
  std::erase_if(retained, [&](const auto& rule) { return !admit(db, kind::retention, rule); });
  const auto views = compile_views(definitions.all(kind::view), declared);
  auto captured = captured_;
  for (const auto* view : views) std::ranges::copy(*view->table.made_from, back_inserter(captured));
  for (const auto& name : captured) {
    definitions.define(kind::capture, {name, true});
    db.execute(sql::create_guards(name));
  }
  auto restarted = define_views(db, *views_, views, redefined);
  define_retention(db, retained, tables_, *views_);
  define_consumers(db);
  return restarted;
}

void registration::define_consumers(sqlite::connection& db) {
  for (const auto& define : define_consumers_) {
    try {
      define(db);
    } catch (const replaced_definition& refused) {
      if (admit(db, refused.kind, refused.wanted)) define(db);
    }
  }
}

void registration::verify_only(sqlite::connection& db) {
  const sqlite::snapshot one_state{db};
  const bool has_catalog = catalog{db}.installed();
  if (has_catalog) require_migrated(db);
  for (const auto& one : tables_) ensure_collection(db, one.model(), has_catalog);
  compile_views(has_catalog ? catalog{db}.all(kind::view) : std::vector<definition>{}, declared_);
}

}  // namespace millrace
