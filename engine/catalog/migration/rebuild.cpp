#include "engine/catalog/migration/rebuild.hpp"

#include <fmt/format.h>

#include "engine/documents/keys.hpp"
#include "engine/json/writer.hpp"
#include "engine/spool.hpp"
#include "engine/storage/sqlite/jsonb.hpp"

namespace millrace::migrating {
namespace {

template <class Action>
void about_document(const std::string& collection, const json::value& key, const Action& action) {
  try {
    action();
  } catch (const error& failure) {
    auto details = failure.details();
    if (failure.code() == errc::database && !details.cause.starts_with("SQLITE_CONSTRAINT")) throw;
    details.collection = collection;
    details.key = key;
    details.doc_path.reset();
    throw error{
        errc::bad_migration,
        fmt::format("the document {} cannot be migrated: {}; mend it, or declare a step that "
                    "does",
                    excerpt(key), failure.reason()),
        std::move(details)};
  }
}

class copier {
public:
  copier(sqlite::connection& db, const document_table& source, const document_table& target,
         log_buffer* log)
      : db_{db},
        source_{source},
        target_{target},
        log_{log},
        move_{fmt::format("UPDATE {} SET rowid = ? WHERE rowid = ?",
                          sql::quote_name(target.name()))} {}

  rebuild_tally run(const std::vector<document_edit>& edits) {
    for (auto row = source_.scan(db_); row.step(); ++tally_.documents) {
      const auto key = source_.scanned_key(row);
      about_document(target_.name(), key, [&] { copy(row, key, edits); });
    }
    // Last, since a document may take the key or the rowid that a later one gives up.
    for (const auto& rowid : std::move(rekeyed_).finish()) {
      auto row = target_.scan(db_, rowid.as_int64());
      row.step();
      record({.rowid = row.integer(1), .new_image = row.bytes(0)}, target_.scanned_key(row));
    }
    return std::move(tally_);
  }

private:
  void copy(const sqlite::statement& before, const json::value& key,
            const std::vector<document_edit>& edits) {
    log_record change{.rowid = before.integer(1), .old_image = before.bytes(0)};
    auto document = jsonb::decode(change.old_image);
    for (const auto& edit : edits)
      if (!edit(document, tally_.lost_members)) {
        ++tally_.removed;
        ++tally_.changed;
        return record(change, key);
      }
    auto after = target_.scan(db_, insert(document, key, change.rowid));
    after.step();
    const bool is_same_row =
        after.integer(1) == change.rowid && json_equal(target_.scanned_key(after), key);
    if (is_same_row && jsonb::equal(change.old_image, after.bytes(0))) return;
    ++tally_.changed;
    if (is_same_row)
      change.new_image = after.bytes(0);
    else
      rekeyed_.add(after.integer(1));
    record(change, key);
  }

  // Returns its rowid, which is the old one unless the key decides it.
  std::int64_t insert(const json::value& document, const json::value& key, std::int64_t rowid) {
    const auto& model = target_.model();
    const auto beside = holds_key(model) ? std::nullopt : std::optional{key};
    const auto write = target_.prepare_store(document, if_exists::fail, beside);
    for (const auto& [relation, keys] : write.links)
      if (!keys.empty())
        throw error{
            errc::bad_migration,
            fmt::format("\"{}\" is a relation, and a migration writes no links, so keep the "
                        "list under another name and link it afterwards",
                        relation->name)};
    target_.apply(db_, write);
    const auto given = db_.last_rowid();
    if (model.key_is_rowid()) return given;
    if (given != rowid) db_.run(move_, rowid, given);
    return rowid;
  }

  void record(log_record change, const json::value& key) {
    if (log_ == nullptr) return;
    const record_key encoded{key};
    encoded.put_in(change);
    change.collection = target_.name();
    log_->add(change);
    log_->spill(change_log{db_});
  }

  sqlite::connection& db_;
  const document_table& source_;
  const document_table& target_;
  log_buffer* log_;
  std::string move_;
  rebuild_tally tally_;
  spool rekeyed_;
};

}  // namespace

collection_model set_aside(sqlite::connection& db, collection_model former) {
  // Another program may have left in the JSONB a member that has a column here. The column keeps
  // its position, which keys and indexes refer to, as a virtual one that no read names.
  for (auto& column : former.columns)
    if (!db.query("SELECT 1 FROM pragma_table_xinfo(?) WHERE name = ?", former.name,
                  stored_name(column.name))
             .step())
      column.source = column_source::generated;
  former.defaults.clear();  // It is only read, and their operators may have gone.
  std::string script;
  for (auto row = db.query("SELECT type, name FROM sqlite_schema WHERE tbl_name = ? COLLATE NOCASE "
                           "AND type IN ('index', 'trigger') AND sql IS NOT NULL",
                           former.name);
       row.step();)
    script += fmt::format("DROP {} {};", row.bytes(0), sql::quote_name(row.bytes(1)));
  const auto name = std::exchange(former.name, "_millrace_former_" + former.name);
  db.execute(fmt::format("{} ALTER TABLE {} RENAME TO {}", script, sql::quote_name(name),
                         sql::quote_name(former.name)));
  return former;
}

rebuild_tally copy_documents(sqlite::connection& db, const document_table& source,
                             const std::vector<document_edit>& edits, const document_table& target,
                             log_buffer* log) {
  return copier{db, source, target, log}.run(edits);
}

std::uint64_t validate_documents(sqlite::connection& db, const document_table& table) {
  std::uint64_t count = 0;
  for (auto row = table.scan(db); row.step(); ++count)
    about_document(table.name(), table.scanned_key(row),
                   [&] { table.validate(jsonb::decode(row.bytes(0))); });
  return count;
}

}  // namespace millrace::migrating
