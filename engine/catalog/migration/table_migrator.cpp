#include "engine/catalog/migration/table_migrator.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "engine/catalog/migration/differences.hpp"
#include "engine/catalog/migration/rebuild.hpp"
#include "engine/model/tables.hpp"
#include "engine/storage/expiry.hpp"
#include "engine/storage/removals.hpp"

namespace millrace::migrating {
namespace {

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

}  // namespace

bool gives_up_name(const lineage& table, const table_set& wanted) {
  return table.name != table.former.name || wanted.find(table.name) == nullptr;
}

declared_work table_migrator::plan() {
  std::vector<migration> pending;
  for (const auto& one : settings_.migrations) {
    const auto known = definitions_.find(kind::migration, one.name);
    if (known && json_equal(known->body, one.steps)) continue;
    if (known)
      throw error{errc::bad_migration,
                  "the file has had this migration with other steps; add a new one instead",
                  {.doc_path = child_pointer("/migrations", one.name)}};
    definitions_.define(kind::migration, {one.name, one.steps});
    done_.add({"run", one.name, "declared steps"});
    pending.push_back(one);
  }
  return read_steps(stored_model(db_), pending, tables_,
                    [&](const std::string& name) { return count_rows(name) == 0; });
}

table_changes table_migrator::run(const std::vector<lineage>& known) {
  log_.reset(change_log{db_}.end(), env_.now());
  drop_stray_links(known);
  change_tables(known);
  log_.end_transaction();
  log_.flush(change_log{db_});
  return std::move(changes_);
}

std::uint64_t table_migrator::count_rows(const std::string& table) {
  return db_.scalar("SELECT count(*) FROM " + sql::quote_name(table)).to_number<std::uint64_t>();
}

// Before a file's first migration, opening can record an entity without one of its relations.
void table_migrator::drop_stray_links(const std::vector<lineage>& known) {
  for (const auto& stored : definitions_.all(kind::collection)) {
    const auto is_it = [&](const lineage& one) { return one.former.name == stored.name; };
    if (std::ranges::any_of(known, is_it) || tables_.find(stored.name) != nullptr) continue;
    definitions_.define(kind::collection, {stored.name});
    definitions_.remove(kind::capture, stored.name);
    changes_.gone.insert(stored.name);
    drop(stored.name, stored.name);
  }
}

// Every old table gives up its name before any new one takes it.
void table_migrator::change_tables(const std::vector<lineage>& known) {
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
bool table_migrator::can_stay(const lineage& table) {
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
const std::string& table_migrator::keep(const lineage& from) {
  const auto& table = tables_.at(from.name);
  if (define(table, from.former.definition))
    done_.add({"validate", table.name(), differences(from.former, table.model()),
               validate_documents(db_, table)});
  else if (definitions_.migrations() == 0)
    validate_documents(db_, table);
  return table.name();
}

bool table_migrator::define(const document_table& table, const json::value& former) {
  const definition wanted{table.name(), table.model().definition};
  definitions_.reinstate(kind::collection, wanted);
  if (!definitions_.define(kind::collection, wanted)) return false;
  require_spelling(table.model());
  changes_.redefined.emplace(table.name(), former);
  return true;
}

table_migrator::moving_table table_migrator::release(const lineage& table) {
  const auto& name = table.former.name;
  note_foreign_columns(table.former);
  // A step may remove documents, or rename the table.
  if (table.former.identity == identity::integer)
    removals::retire_keys(db_, table.name.empty() ? name : table.name,
                          removals::highest_key(db_, table.former));
  if (gives_up_name(table, tables_)) {
    definitions_.define(kind::collection, {name});  // So that an old model cannot make it anew.
    changes_.gone.insert(name);
  }
  return {&table, set_aside(db_, table.former), definitions_.remove(kind::capture, name)};
}

// By way of the names that are set aside, since two tables may trade theirs.
void table_migrator::rename_retention(const std::vector<moving_table>& moving) {
  for (const auto& table : moving)
    move_retention(db_, table.from->former.name, table.set_aside.name);
  for (const auto& table : moving)
    move_retention(
        db_, table.set_aside.name,
        tables_.find(table.from->name) != nullptr ? std::optional{table.from->name} : std::nullopt);
}

void table_migrator::drop(const std::string& table, const std::string& name) {
  const auto count = count_rows(table);
  db_.execute("DROP TABLE " + sql::quote_name(table));
  done_.add({"drop", name, "not in the model", count, count});
  if (count > 0) done_.add_loss(name, "all its documents, unless a step renames it");
}

void table_migrator::create(const document_table& table, const moving_table* source) {
  if (definitions_.generation(kind::view, table.name()))
    throw error{
        errc::bad_migration,
        fmt::format(R"(the file has a view named "{}"; declare a "dropView" step)", table.name())};
  ensure_table(db_, table.model());
  if (table.model().is_mirror) changes_.made_mirror = true;
  if (source != nullptr) return rebuild(table, *source);
  define(table, nullptr);
  done_.add({"create", table.name(), "", validate_documents(db_, table)});
}

void table_migrator::rebuild(const document_table& table, const moving_table& source) {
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
    changes_.redefined.emplace(table.name(), from.former.definition);
  if (from.former.name != table.name()) changes_.redefined[table.name()] = nullptr;
  if (tally.changed > 0) changes_.edited.insert(table.name());
  done_.add({"rebuild", table.name(), differences(from.former, table.model()), tally.documents,
             tally.changed});
  if (tally.removed > 0)
    done_.add_loss(table.name(), fmt::format("{} of its documents, to a transform", tally.removed));
  if (!tally.lost_members.empty())
    done_.add_loss(table.name(),
                   fmt::format("the values of {}", fmt::join(tally.lost_members, ", ")));
}

void table_migrator::note_foreign_columns(const collection_model& former) {
  std::set<std::string, std::less<>> declared{"key", "doc"};
  for (const auto& column : former.columns) declared.insert(stored_name(column.name));
  for (auto row = db_.query("SELECT name FROM pragma_table_info(?)", former.name); row.step();)
    if (const auto column = row.bytes(0); !declared.contains(column))
      done_.add_loss(former.name, fmt::format("the column {}, which no model declared", column));
}

void table_migrator::require_references() {
  if (auto row = db_.query("PRAGMA foreign_key_check"); row.step())
    throw error{errc::bad_migration,
                fmt::format(R"(row {} of "{}" would refer to a missing "{}"; mend it, or declare )"
                            "a step that does",
                            row.integer(1), row.bytes(0), row.bytes(2)),
                {.collection = std::string{row.bytes(0)}}};
}

}  // namespace millrace::migrating
