#pragma once

#include "engine/entities/work/tracker.hpp"
#include "engine/query/function_ref.hpp"

namespace millrace::work {

/// The writes that a tracker's pending changes need. It leaves the tracker alone until `finish`,
/// and nothing else may use the tracker meanwhile.
class save {
public:
  using applier = query::function_ref<write_result(const row_write&)>;

  /// Checks and encodes all that it can without the database. Throws JD0040.
  save(tracker& changes, const table_set& tables, const planner::predicate_set& predicates);

  bool empty() const { return dirty_.empty(); }
  /// Roughly the size of what it writes.
  std::size_t bytes() const { return bytes_; }

  /// Checks every row (JD2040), and then inserts, updates, links and removes. After a throw, the
  /// caller must undo all of it.
  void run(sqlite::connection& db, applier apply);

  /// Updates the tracker. Call it once the writes have committed.
  save_report finish();

private:
  struct new_row {
    const document_table* table;
    std::shared_ptr<const entity_row> row;
    json::value key;
    record* source = nullptr;  // Null for a link.
  };

  struct changed_row {
    record* source;
    json::value after;                  // The base's next version.
    std::optional<row_update> planned;  // The update from the base to `after`.
  };

  void plan_inserts(const std::vector<record*>& added);
  void plan_update(record& changed);
  void plan_links(const record& owner, const json::value& key);

  void check(sqlite::connection& db);
  void plan_again(changed_row& changed, const json::value& stored);
  std::vector<const included_row*> disagreeing(sqlite::connection& db,
                                               std::vector<const included_row*> rows) const;
  void insert(std::span<new_row> rows, applier apply);
  void insert_batch(std::span<new_row> rows, applier apply);
  void update(changed_row& changed, applier apply);
  void remove_all(sqlite::connection& db, applier apply);
  void remove(const row_write& write, applier apply);
  void note_touched(const document_table& table);

  tracker& tracker_;
  const table_set& tables_;
  const planner::predicate_set& predicates_;
  std::vector<record*> dirty_;
  std::vector<new_row> inserts_;
  std::vector<changed_row> updates_;
  std::vector<row_write> unlinks_;
  std::vector<new_row> links_;
  std::vector<record*> removals_;
  std::size_t bytes_ = 0;
  read_point saved_at_;
  save_report report_;
};

}  // namespace millrace::work
