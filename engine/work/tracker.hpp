#pragma once

#include <map>
#include <unordered_map>

#include "engine/work/related.hpp"

// The unit of work: what was read, what is to change, and the writes that follow from both.
namespace millrace::work {

/// Nothing if the entity has no version, or the document has no whole number there.
std::optional<std::int64_t> version_of(const collection_model& entity, const json::value& document);

/// Tells a copy that is from before another writer's change by its version.
class version_history {
public:
  /// `stored` is the version that the unit last read or wrote.
  void note_read(std::int64_t version, const std::optional<std::int64_t>& stored);
  bool is_superseded(std::int64_t version, std::int64_t stored) const;

private:
  std::int64_t oldest_ = 0;   // From this one on, the unit has made every change.
  std::int64_t highest_ = 0;  // Above the stored one, if the row was made anew.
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

  version_history versions;
  bool is_stale = false;   ///< Whether its change was made to a copy from before another writer's.
  bool is_missed = false;  ///< Whether the latest read of its key found nothing.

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

  /// Takes note that a read of this key found nothing.
  void miss(const document_table& table, const json::value& key);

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

  /// How many loads it has tracked.
  std::uint64_t loads() const { return loads_; }

  /// Takes note that the loads after the first `count` may have seen writes that were undone.
  void distrust(std::uint64_t count);
  bool distrusts(const record& tracked) const;

private:
  using record_map = std::unordered_map<std::string, record>;

  void refresh(const load::level& planned, const std::vector<frozen>& documents);
  static std::string identity_of(const record& tracked);

  std::map<const document_table*, record_map> records_;
  std::uint64_t turns_ = 0;
  std::uint64_t loads_ = 0;
  std::map<std::uint64_t, std::uint64_t> undone_loads_;  // Each run's last, and the one before it.
};

}  // namespace millrace::work
