#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/environment.hpp"
#include "engine/model/model.hpp"
#include "millrace/error.hpp"
#include "millrace/operators.hpp"

// Converts between an entity's document and its row.
namespace millrace {

namespace query {
struct program;
}

/// A document that is complete and valid, and the row that holds it.
struct entity_row {
  json::value document;  ///< As a read will return it, less any key that is yet to be allocated.
  json::array columns;   ///< One value for each of the model's columns.
  std::string rest;      ///< The other members, as JSON text.
  std::vector<std::string> filled;  ///< The members that a time, a UUID or a query completed.
  std::vector<std::string> nulls;   ///< The members that were null, and that a column makes absent.
  json::value version;              ///< The one that the caller gave, or null.
};

/// One UPDATE.
struct row_update {
  std::string sql;
  json::array parameters;
  bool whole = false;  ///< Whether it rewrites the whole row.
};

/// The members that the store writes by itself: defaults, stamps and the version.
class managed_members {
public:
  /// `model` and `env` must outlive it. Throws JD0005 for a default's query that does not compile.
  managed_members(const collection_model& model, environment& env,
                  const operator_registry& operators);

  /// Completes a new document, and returns what `entity_row::filled` lists.
  std::vector<std::string> fill(json::value& document) const;

  /// The document with which `row` replaces `before`. It keeps the creation times and UUIDs of
  /// `before`, and has the null members that `row` dropped.
  json::value refill(const json::value& before, const entity_row& row) const;

  /// Gives `after` the version that follows `before`'s, and fresh "updated" stamps.
  void touch(const json::value& before, json::value& after) const;

  /// Whether `touch` changed anything. A timestamp may come out the same.
  bool has_touched(const json::value& before, const json::value& after) const;

  /// Gives each member that `after` has lost its literal or query default. A member that was
  /// already absent stays absent, since it may stand for a null.
  void restore(const json::value& before, json::value& after) const;

private:
  std::optional<json::value> default_for(std::size_t position, const json::value& document) const;

  const collection_model& model_;
  environment& env_;
  // One for each default. Null unless it is a query.
  std::vector<std::shared_ptr<const query::program>> queries_;
};

/// A null if the document has no such member.
const json::value& member_of(const json::value& document, std::string_view name);

/// The document's version, or a null if it or its entity has none.
const json::value& version_of(const collection_model& model, const json::value& document);

/// Throws JD2040 unless `given` is the version of `stored`, or is null.
void require_version(const collection_model& model, const json::value& stored,
                     const json::value& given);

/// Whether `managed_members::touch` writes this member.
bool is_touched(const collection_model& model, std::string_view member);

/// Removes each null that a column would store as absence, and returns their names.
std::vector<std::string> drop_nulls(const collection_model& model, json::value& document);

/// Throws JD2003 for a member that its column cannot hold.
entity_row split_row(const collection_model& model, json::value document);

/// A new row's document, with the key that its insert gave if it had none.
json::value with_allocated_key(const collection_model& model, json::value document,
                               const json::value& key);

/// Where two documents would be stored differently, apart from what `touch` writes. Objects are
/// compared member by member, and an array is one value.
std::vector<pointer> changed_paths(const collection_model& model, const json::value& before,
                                   const json::value& after);

inline bool differs(const collection_model& model, const json::value& before,
                    const json::value& after) {
  return !changed_paths(model, before, after).empty();
}

/// The smallest update from the row of `before` to that of `after`, which must differ. Throws as
/// `split_row` does.
row_update plan_update(const collection_model& model, const json::value& before,
                       const json::value& after);

/// Throws JD2003 with one finding, which is about `member`.
[[noreturn]] void refuse_member(const collection_model& model, const json::value& document,
                                std::string_view member, const std::string& why);

/// The JD2003 for a write to a relation's member, which says what to write instead.
error unstored_relation(const collection_model& model, const relation_model& relation);

/// Whether a relation's member holds no document.
inline bool relates_nothing(const json::value& member) {
  return member.is_null() || (member.is_array() && member.get_array().empty());
}

inline bool lists_links(const relation_model& relation, const json::value& member) {
  return relation.kind == relation_kind::many_to_many && member.is_array();
}

/// The keys that a many-to-many member lists, each by itself or in its document. Throws JD2003.
json::array linked_keys(const relation_model& relation, const json::value& member);

/// The join table's document for one link.
json::value link_document(const relation_model& relation, const json::value& own_key,
                          const json::value& target_key);

}  // namespace millrace
