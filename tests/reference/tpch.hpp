#pragma once

#include <filesystem>

#include "millrace/store.hpp"
#include "tests/reference/postgres.hpp"

namespace millrace::reference {

/// The tables and queries that derive from TPC-H, in the shared folder `yardsticks/tpch`.
class tpch {
public:
  struct query {
    std::string name;
    std::string sql;

    /// Says how a store's result differs from PostgreSQL's, in its rows or in their order.
    std::optional<std::string> difference(const json::array& result, const answer& expected) const;
  };

  explicit tpch(std::filesystem::path folder);

  const json::value& model() const { return model_; }
  const std::vector<query>& queries() const { return queries_; }

  /// One table's documents at scale 0.01. Each copy has keys of its own.
  json::array documents(const std::string& table, int copy = 0) const;

  /// Fills a store of `model()`, and makes the same tables in PostgreSQL. The scale is 0.01 for
  /// each copy.
  void load(const store& ours, const postgres& theirs, int copies) const;

private:
  std::filesystem::path folder_;
  json::value model_;
  std::vector<query> queries_;
};

}  // namespace millrace::reference
