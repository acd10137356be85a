#pragma once

#include <mutex>

#include "engine/query/scan/row_reader.hpp"
#include "engine/storage/sqlite/connection.hpp"

namespace millrace::relational {

/// From a table's least rowid to its greatest. It takes two seeks, and so is the cheap sign of
/// growth.
struct rowid_range {
  std::int64_t first = 0;
  double width = 0;

  rowid_range() = default;
  rowid_range(sqlite::connection& db, const collection_model& table);

  /// Whether what was measured at one size still serves at the other.
  bool is_near(const rowid_range& other) const;
};

/// Some rows of a table, picked at random.
struct table_sample {
  struct column {
    stored_column name;
    shared_column values;
    double distinct;  ///< An estimate for the whole table.
  };

  rowid_range range;
  double table_rows = 0;  ///< An estimate.
  std::vector<column> columns;

  const column* find(const stored_column& name) const;
};

/// Samples of tables, which are taken when the optimiser first needs them. Any thread may use it.
class statistics {
public:
  std::shared_ptr<const table_sample> sample(sqlite::connection& db, const collection_model& table,
                                             std::span<const stored_column> wanted);

private:
  std::mutex mutex_;  // Never held while SQLite runs.
  std::map<std::string, std::shared_ptr<const table_sample>, std::less<>> samples_;
};

}  // namespace millrace::relational
