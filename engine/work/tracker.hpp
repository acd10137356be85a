#pragma once

#include <map>
#include <unordered_map>

#include "engine/load/plan.hpp"
#include "millrace/unit_of_work.hpp"

// The unit of work: what was read, what is to change, and the writes that follow from both.
namespace millrace::work {

/// Nothing if the entity has no version, or the document has no whole number there.
std::optional<std::int64_t> version_of(const collection_model& entity, const json::value& document);

/// Those of `keys` that are not among `others`, each once.
json::array keys_outside(const json::array& keys, const json::array& others);

struct related {
  const relation_model* relation;
  frozen read;                        ///< The member as it was last loaded or saved, if it was.
  std::optional<json::array> wanted;  ///< The keys that a many-to-many member is to list.
  bool partial = false;               ///< Whether `read` may lack some, by a filter or a window.
  bool ambiguous = false;             ///< Whether two reads have differed in that way.
  std::uint64_t load = 0;             ///< The one that gave `read`.

  /// The links in `read`.
  json::array keys() const;
};

struct version_range {
  std::int64_t first = 0;
  std::int64_t end = 0;

  bool contains(std::int64_t version) const { return first <= version && version < end; }
};

struct record {
  const document_table* table = nullptr;
  std::uint64_t turn = 0;  ///< Rises with each change that is scheduled.
  json::value key;         ///< Null until SQLite allocates it.
  frozen stored;           ///< Null unless it was read or saved.
  std::vector<related> relations;

  // At most one of these is set.
  std::shared_ptr<const entity_row> added;
  frozen next;  ///< Without relation members.
  bool removed = false;

  /// From the first version that this unit read, up to the latest that another writer made.
  version_range superseded;
  bool is_stale = false;  ///< Whether its change was made to a copy of one of those.

  std::uint64_t load = 0;  ///< The one that gave `stored`.

  /// Whether the relation was read together with `stored`, and not before it.
  bool is_current(const related& state) const { return state.load == load; }
  bool is_dirty() const;
  [[noreturn]] void conflict() const;
};

/// Each call is `unit_of_work`'s of the same name.
class tracker {
public:
  /// Takes a load's rows, and tracks them and all that they include.
  std::vector<frozen> track(const load::level& planned, json::array rows);

  frozen add(const document_table& table, json::value document);
  void put(const document_table& table, json::value document);
  void remove(const document_table& table, const json::value& key);
  void discard(const document_table& table, const json::value& key);
  std::size_t size() const;

  /// Gives null if the key is not tracked.
  record* find(const document_table& table, const json::value& key);

  /// The records that have a change pending, in the order in which those were scheduled.
  std::vector<record*> dirty();

  /// Takes note that the record's change is committed, and that `stored` is now its row.
  void settle(record& saved, frozen stored);

  /// Takes back the latest save, and the changes scheduled since. `saved` is a copy of what was
  /// dirty before it, and `allocated` the keys that it reported.
  void undo(std::vector<record> saved, const json::array& allocated);

private:
  using record_map = std::unordered_map<std::string, record>;

  void refresh(const load::level& planned, const std::vector<frozen>& documents);
  static std::string identity_of(const record& tracked);

  std::map<const document_table*, record_map> records_;
  std::uint64_t turns_ = 0;
  std::uint64_t loads_ = 0;
};

}  // namespace millrace::work
