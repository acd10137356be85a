#pragma once

#include <mutex>

#include "engine/query/scan/row_reader.hpp"
#include "engine/storage/sqlite/connection.hpp"

namespace millrace::relational {

/// A state of one table. States can be compared only within one `history`.
struct table_version {
  std::array<std::int64_t, 2> history{};
  std::uint64_t position = 0;
  bool is_logged = false;  ///< Whether `position` is the log's.

  bool operator==(const table_version&) const = default;
};

/// Says how tables change. Its callers hold a snapshot.
struct table_history {
  /// Nothing inside a write, which may yet be undone.
  std::optional<table_version> (*version_of)(sqlite::connection&, const collection_model&);

  /// The rowids that have changed since an earlier version of the same logged history, or nothing
  /// if finding them would mean reading more than `most_bytes`.
  std::optional<std::vector<std::int64_t>> (*changed_since)(sqlite::connection&,
                                                            const collection_model&,
                                                            const table_version&,
                                                            std::size_t most_bytes);
};

/// Some columns of all the rows of a table, in the order of their rowids.
struct cached_table {
  /// The rows after the segment before, up to `last_rowid`. They fit in one batch.
  struct segment {
    std::int64_t last_rowid = INT64_MAX;
    std::size_t rows = 0;
    std::vector<shared_column> columns;  ///< As in `names`. It has none until it has been read.

    bool has(std::size_t column) const { return column < columns.size() && columns[column]; }
  };

  table_version version;
  std::vector<stored_column> names;
  std::vector<std::shared_ptr<const segment>> segments{std::make_shared<segment>()};
  std::size_t bytes = 0;

  /// Where `wanted` is in `names`, or past their end.
  std::size_t place_of(const stored_column& wanted) const;
};

/// Keeps the columns that queries scan, since decoding JSONB is most of a scan's cost. A write
/// spoils only the segments that it touches, if the log has it. Any thread may use this.
class column_cache {
public:
  column_cache(table_history history, std::size_t capacity)
      : history_{history}, capacity_{capacity} {}

  /// The table as `db` sees it, with all of `wanted`. Returns null if the caller should read the
  /// rows itself, which costs `cost_otherwise` of a whole scan. Columns are decoded only once such
  /// reads have cost as much as that will, so a query that runs once leaves nothing here.
  std::shared_ptr<const cached_table> read(sqlite::connection& db, const collection_model& table,
                                           std::span<const stored_column> wanted,
                                           double cost_otherwise,
                                           const std::function<void()>& interrupt);

private:
  struct entry {
    std::shared_ptr<const cached_table> held = std::make_shared<cached_table>();
    double spent = 0;  // On reads that it could have served, in whole scans.
    std::uint64_t last_use = 0;
  };

  std::shared_ptr<const cached_table> brought_to(const table_version& version,
                                                 std::shared_ptr<const cached_table> held,
                                                 sqlite::connection& db,
                                                 const collection_model& table) const;
  void keep(entry& into, std::shared_ptr<const cached_table> latest);

  table_history history_;
  std::size_t capacity_;
  std::mutex mutex_;  // Never held while SQLite runs.
  std::map<std::string, entry, std::less<>> tables_;
  std::uint64_t uses_ = 0;
};

}  // namespace millrace::relational
