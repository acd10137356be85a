#pragma once

#include "cdc/database_file.hpp"
#include "cdc/view/stored_view.hpp"

namespace millrace {

/// All that one open asks of the file. It is checked before the file is touched.
class registration {
public:
  /// Throws for a capture list or a view that does not fit the model.
  registration(const table_set& tables, const options& settings);

  /// Creates what is missing, verifies the rest and records the definitions, in one transaction. It
  /// takes the write lock only if there is something to write. A read-only file is only verified.
  void apply(database_file& file);

  /// The declared views, each at the generation that it has in the file.
  const std::vector<std::shared_ptr<stored_view>>& views() const { return views_; }

private:
  void define_all(sqlite::connection& db);
  void verify_only(sqlite::connection& db);

  const table_set& tables_;
  std::vector<std::string> captured_;
  std::vector<std::shared_ptr<stored_view>> views_;
  std::vector<std::function<void(sqlite::connection&)>> define_consumers_;
};

}  // namespace millrace
