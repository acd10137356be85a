#pragma once

#include "engine/entities/load/plan.hpp"
#include "engine/storage/sqlite/parameters.hpp"

namespace millrace::load {

/// A total order of a selection's rows: its `orderBy` and then the key, or else the rowid. A cursor
/// is a place in it, written as one row's value for each term.
class order {
public:
  struct term {
    std::string sql;
    planner::reader value;
    const column_model* column = nullptr;  ///< Null if `sql` is a sort key that C++ computes.
    const column_model* epoch = nullptr;   ///< The milliseconds of such a key, if it has them.
    bool descending = false;
    bool nulls_first = true;
    bool nullable = true;
  };

  /// Both arguments must outlive it.
  order(const selection& rows, sqlite::parameters& bound);

  const std::vector<term>& terms() const { return terms_; }

  /// Disjoint SQL tests that between them admit the rows past `after`. Each is one range of an
  /// index, if the first term has one. Throws JD0032 unless `after` is a cursor of this order, or
  /// a value of its one unique member.
  std::vector<std::string> ranges_after(const json::value& after) const;

private:
  json::array place_of(const json::value& after) const;
  bool is_by_unique_member() const;
  std::string compare(const term& by, planner::relation holds, const json::value& place) const;

  const selection& rows_;
  sqlite::parameters& bound_;
  std::vector<term> terms_;
};

}  // namespace millrace::load
