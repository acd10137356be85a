#pragma once

#include <deque>
#include <map>
#include <unordered_map>

#include "engine/model/model.hpp"
#include "engine/storage/sqlite/connection.hpp"

// What the file remembers of removed rows, so that no later row can pass for one of them: the
// highest allocated key that each table has lost, the last version under each key that a caller
// chose, and the keys of the latest removed entities.
namespace millrace::removals {

/// Creates their tables.
void install(sqlite::connection& db);

/// Keeps the keys up to `highest` from being allocated in `table`.
void retire_keys(sqlite::connection& db, std::string_view table, std::int64_t highest);

/// The highest key that `table` has had, or 0. Its keys are its rowids.
std::int64_t highest_key(sqlite::connection& db, const collection_model& table);

/// The first of `count` keys in a row that `table` has never had. Throws MR2002 if there are none.
std::int64_t allocate_keys(sqlite::connection& db, const collection_model& table,
                           std::size_t count = 1);

/// The last version of the rows that `entity` has had under `key`, or null.
json::value last_version(sqlite::connection& db, const collection_model& entity,
                         const json::value& key);

/// Whether the file must be told of the rows that leave `table`.
bool concern(const collection_model& table);

/// Gathers the rows that one statement removes, since SQLite's hook cannot write.
class recorder {
public:
  void add(const collection_model& table, std::int64_t rowid, std::string_view image);
  void write(sqlite::connection& db);
  void clear();

private:
  std::map<std::string_view, std::int64_t> highest_;
  std::deque<std::int64_t> latest_;                              // Hashes of keys.
  std::vector<std::pair<std::int64_t, std::int64_t>> versions_;  // Each with its key's hash.
  std::int64_t count_ = 0;
};

/// How many entities have ever been removed.
std::int64_t count(sqlite::connection& db);

/// The entities that were removed after some point, as far as the file remembers.
class history {
public:
  /// Here and below, `since` is what `count` gave at that point.
  history(sqlite::connection& db, std::int64_t since);

  bool reaches_back_to(std::int64_t since) const { return since >= first_; }
  bool has(const collection_model& entity, const json::value& key, std::int64_t since) const;

private:
  std::int64_t first_;
  std::unordered_map<std::int64_t, std::int64_t> numbers_;  // Each hash's latest.
};

}  // namespace millrace::removals
