#pragma once

#include <memory>

#include "engine/query/functions/function.hpp"

namespace millrace::relational {

/// The most rows in a batch.
inline constexpr std::uint32_t batch_rows = 1024;

/// One column of a batch of rows. A constant has one value for them all.
struct column_view {
  const value* values = nullptr;
  std::uint32_t row_mask = UINT32_MAX;

  static column_view constant(const value* only) { return {only, 0}; }
  value operator[](std::uint32_t row) const { return values[row & row_mask]; }
};

/// The rows of a batch that count, in rising order.
using selection = std::span<const std::uint32_t>;

/// The running state of one aggregate, for each of many groups.
class accumulators {
public:
  virtual ~accumulators() = default;

  virtual void resize(std::size_t groups) = 0;
  virtual void reset(std::size_t group) = 0;

  /// `group_of` has an entry for each row of the batch.
  virtual void add(selection rows, const std::uint32_t* group_of,
                   std::span<const column_view> args) = 0;

  /// Adds the rows that `from` has in its group `other`, as if they came after this group's own.
  /// `from` is for the same aggregate, and its memory outlives this.
  virtual void merge(std::size_t group, const accumulators& from, std::size_t other) = 0;

  virtual value result(std::size_t group, arena& memory) const = 0;
};

/// The state of an aggregate that only adds things up, and so can take a row out again.
class running_totals : public accumulators {
public:
  /// As `merge`, so many times over. A negative number takes the rows out.
  virtual void add_times(std::size_t group, const running_totals& from, std::size_t other,
                         std::int64_t times) = 0;

  /// As bytes. `load` consumes them from `rest`.
  virtual void save(std::size_t group, std::string& out) const = 0;
  virtual void load(std::size_t group, std::string_view& rest) = 0;
};

enum aggregate_flags : std::uint8_t {
  counts_nulls = 1,  ///< Any other leaves out a row whose first argument is NULL.
  lists_rows = 2,    ///< Its result depends on the order of its rows.
  /// It needs its rows in the order of its first argument, which WITHIN GROUP gives.
  ordered_set = 4,
  retracts = 8,  ///< Its state is `running_totals`.
};

struct aggregate_function {
  std::string_view name;
  arity takes;
  type_rule result;
  /// What it keeps of its rows goes in `memory`.
  std::unique_ptr<accumulators> (*start)(arena& memory);
  std::uint8_t flags = 0;

  bool has(aggregate_flags flag) const { return (flags & flag) != 0; }
};

/// For an aggregate that `retracts`.
std::unique_ptr<running_totals> start_totals(const aggregate_function& callee, arena& memory);

/// Null if there is none of this lower-case name.
const aggregate_function* find_aggregate(std::string_view name);
std::vector<std::string> aggregate_names();

}  // namespace millrace::relational
