#pragma once

#include <atomic>

#include "engine/entities/work/links.hpp"
#include "engine/entities/work/provenance.hpp"
#include "engine/storage/removals.hpp"
#include "millrace/unit_of_work.hpp"

// One row in a unit of work, and the rule that guards it: whatever a save changes must still be as
// the unit read it. A save changes the members and the link lists that differ from the base, and
// the version with them. A removal changes everything.
namespace millrace::work {

/// The file's count of removals when something was read. A rollback, from any thread, makes it
/// `undone`, since the rows that were read may never have been committed.
using read_point = std::shared_ptr<std::atomic<std::int64_t>>;
inline constexpr std::int64_t undone = -1;
read_point make_read_point(sqlite::connection& db);

struct relation_state {
  const relation_model* relation;
  frozen shown;  ///< The member as it was last read or saved, if it was.
  known_links links;
  std::optional<json::array> wanted;  ///< What a many-to-many member is to list.
};

class record {
public:
  record(const document_table& table, json::value key) : table_{&table}, key_(std::move(key)) {}

  const document_table& table() const { return *table_; }
  const json::value& key() const { return key_; }  ///< Null until it is allocated.
  const std::vector<relation_state>& relations() const { return relations_; }

  /// What changes are measured from: the latest read or save. Null if there was none.
  const frozen& base() const { return base_; }
  std::int64_t removals_at_read() const { return *read_at_; }

  // At most one of these is set.
  const std::shared_ptr<const entity_row>& added() const { return added_; }
  const frozen& next() const { return next_; }  ///< Without relation members.
  bool is_removed() const { return removed_; }
  bool is_dirty() const { return added_ || next_ || removed_; }
  bool changes_links() const;

  /// The related documents that the pending change carries, and that this row was not read with.
  const std::vector<included_row>& included() const { return included_; }

  /// Records a read of the row, which becomes the base unless a change is pending. Returns whether
  /// the caller may hold a copy from an earlier read.
  bool read(frozen document, const load::level& planned, const read_point& at, read_number number);

  /// Records that a read found no row with this key.
  void miss() { absent_ = true; }
  bool was_absent() const { return absent_; }

  /// Each schedules a change, or throws and leaves the record as it was.
  void add(json::value document);
  void put(json::value document, read_number source);
  void remove();

  /// Drops the pending change.
  void revert();

  /// Throws JD2040 unless the pending change may be made to the row as it is now. Returns that row.
  json::value check(sqlite::connection& db, const removals::history& removed) const;

  /// Returns `row`, which is the base or has passed `check`, with the pending changes applied.
  json::value merged_into(json::value row) const;

  /// Records that the pending change has been written, and that `saved` is the result.
  void settle(frozen saved, const read_point& at);

  /// Takes over from an earlier record with the same key, since the caller may still hold copies
  /// that were read through it. `now` must be higher than the numbers of those reads.
  void take_place_of(const record& other, read_number now);

  [[noreturn]] void conflict() const;

  std::uint64_t sequence = 0;  ///< When its change was scheduled, among the unit's others.

private:
  /// Another writer's change to a member, which the copies from before it lack.
  struct seen_change {
    read_number read;     // The first read that showed the change.
    json::value version;  // The row's version before the change.
  };

  relation_state& state_of(const relation_model& relation);
  void note_changes(const json::value& before, const json::value& after, read_number number);
  void apply_relation_member(relation_state& state, const json::value& member,
                             json::object& unread) const;
  void validate_lists(const json::value& document, const json::object& related) const;
  void require_pending_kept(const record& earlier) const;
  bool is_from_outdated_copy(const json::value& version) const;

  const document_table* table_;
  json::value key_;
  frozen base_;
  read_point read_at_;
  std::vector<relation_state> relations_;
  bool absent_ = false;

  read_number last_read_ = 0;
  bool has_copies_ = false;  // Whether it has been read more than once.
  std::map<pointer, seen_change> seen_changes_;
  // The last version that was read. The unit wrote any later ones itself.
  json::value read_version_;

  std::shared_ptr<const entity_row> added_;
  frozen next_;
  bool removed_ = false;
  std::vector<pointer> changes_;    // Where `next_` differs from the base.
  std::vector<std::string> nulls_;  // The columns that were put as null, which `next_` lacks.
  std::vector<included_row> included_;
  read_number source_ = 0;  // The read that `next_` was copied from.
  // Whether that read predates another writer's change to what `next_` changes.
  bool stale_ = false;
};

}  // namespace millrace::work
