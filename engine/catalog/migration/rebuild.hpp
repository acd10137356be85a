#pragma once

#include "engine/catalog/migration/steps.hpp"
#include "engine/storage/log_buffer.hpp"

// Moving one table's documents to a new definition. The caller holds the transaction, with foreign
// keys off and `legacy_alter_table` on, so that nothing here cascades or touches another table.
namespace millrace::migrating {

struct rebuild_tally {
  std::uint64_t documents = 0;
  std::uint64_t changed = 0;
  std::uint64_t removed = 0;
  std::set<std::string> lost_members;
};

/// Frees the names of the table and of its indexes, and returns the model of what is left.
collection_model set_aside(sqlite::connection& db, collection_model former);

/// Copies the documents through `edits` into the empty table of `target`, each under its rowid, and
/// tells `log`, unless it is null, of those that change. Throws MR0005 for one that does not fit.
rebuild_tally copy_documents(sqlite::connection& db, const document_table& source,
                             const std::vector<document_edit>& edits, const document_table& target,
                             log_buffer* log);

/// Returns how many there are. Throws MR0005 for one that is not valid.
std::uint64_t validate_documents(sqlite::connection& db, const document_table& table);

}  // namespace millrace::migrating
