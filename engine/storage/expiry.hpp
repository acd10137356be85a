#pragma once

#include "engine/catalog/catalog.hpp"
#include "engine/documents/table_set.hpp"
#include "engine/query/time/moment.hpp"
#include "millrace/options.hpp"

// Which documents are too old to keep. Callers hold a transaction or a snapshot.
namespace millrace {

/// One collection's rule. An index on each document's time, in milliseconds, finds what is due.
class expiry_rule {
public:
  /// `keepers` are the views that keep its history. Throws MR0001 if the rule does not fit.
  expiry_rule(const definition& rule, const collection_model& table,
              std::vector<std::string> keepers = {});

  const std::string& collection() const { return collection_; }
  bool is_kept() const { return !keepers_.empty(); }

  /// Documents from before this are due.
  timestamp cutoff(timestamp now) const;

  /// Writes only if the file lacks this index.
  void ensure_index(sqlite::connection& db) const;

  /// Throws MR2015 if the row is so old that an earlier copy of it may have expired.
  void require_recent(sqlite::connection& db, std::int64_t rowid, timestamp now) const;

  /// The oldest rows that are due, which the caller must `remove`. There are none while a keeper's
  /// backfill has yet to read them.
  std::vector<std::int64_t> take_due(sqlite::connection& db, timestamp now,
                                     std::size_t limit) const;
  bool remove(sqlite::connection& db, std::int64_t rowid) const;

  struct backlog {
    std::int64_t due = 0;
    std::int64_t undated = 0;  ///< These never expire.
  };
  backlog backlog_at(sqlite::connection& db, timestamp now) const;

private:
  std::string collection_;
  std::vector<std::string> keepers_;
  query::period period_;
  std::string newest_expired_;  // The name of a fact.
  struct {
    std::string index;
    std::string by_time;
    std::string due;
    std::string too_old;
    std::string remove;
    std::string time;
  } sql_;
};

/// Throws MR0001 for a rule that does not fit the tables.
definition definition_of(const std::string& collection, const retention_rule& rule,
                         const table_set& tables);

/// Creates the indexes that the file's rules need on `tables`, writing only what differs.
void ensure_expiry_indexes(sqlite::connection& db, const table_set& tables);

/// Returns whether the collection had a rule.
bool remove_retention(sqlite::connection& db, std::string_view collection);

/// Gives the collection `to` the rule and the horizon of `from`, or with no `to` forgets both.
void move_retention(sqlite::connection& db, const std::string& from,
                    const std::optional<std::string>& to);

/// The file's rules, for those of its collections that `tables` has the same definition of.
std::vector<expiry_rule> load_expiry_rules(sqlite::connection& db, const table_set& tables);

}  // namespace millrace
