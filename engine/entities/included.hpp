#pragma once

#include <vector>

#include "engine/model/model.hpp"
#include "engine/query/function_ref.hpp"
#include "engine/storage/sqlite/connection.hpp"

// A document that was loaded with related documents can be written back, but only its own row is
// stored. So what it says about the related rows must already be true, or the write would silently
// drop it.
namespace millrace {

class document_table;

/// What a relation member inside a write says of another table's rows.
struct included_row {
  using visibility = query::function_ref<bool(std::string_view table, const json::value& row)>;

  const document_table* table;
  json::value key;
  json::object members;  ///< A null stands for an absent one too.
  /// If set, the claim is that this many rows have the one entry of `members`, and `key` is unused.
  std::optional<json::value> count;

  /// The entity being written, and the relation member that makes the claim.
  const collection_model* owner;
  const relation_model* relation;

  /// A row that is not visible counts as absent, so that a write cannot probe what it holds.
  bool is_true(sqlite::connection& db, visibility is_visible) const;
  bool is_true(sqlite::connection& db) const;

  /// The JD2003 for when it is not true.
  error refusal() const;
};

/// What a write does to its own row, which decides what its relation members claim.
enum class writing {
  insert,  ///< They claim only the rows that they hold. A unit of work's put counts as this.

  put,     ///< A list of children also claims to be complete.
  update,  ///< A null and a count are claims too, since an update names only what it means.
};

/// Every claim in `related`, the relation members of `document`, at any depth. `key` is the
/// document's, or null if it has none yet. Throws JD2003 for a claim that cannot be true.
std::vector<included_row> included_rows(const document_table& owner, const json::value& key,
                                        const json::value& document, const json::object& related,
                                        writing kind);

}  // namespace millrace
