#pragma once

#include "engine/query/executor/evaluator.hpp"

// How each operator runs. `at` is the node that has `form`.
namespace millrace::relational {

bool execute(const one_row& form, const node& at, lane& in, sink out);
bool execute(const scan& form, const node& at, lane& in, sink out);
bool execute(const reference& form, const node& at, lane& in, sink out);
bool execute(const working_rows& form, const node& at, lane& in, sink out);
bool execute(const filter& form, const node& at, lane& in, sink out);
bool execute(const project& form, const node& at, lane& in, sink out);
bool execute(const expand& form, const node& at, lane& in, sink out);
bool execute(const unnest& form, const node& at, lane& in, sink out);
bool execute(const join& form, const node& at, lane& in, sink out);
bool execute(const aggregate& form, const node& at, lane& in, sink out);
bool execute(const window& form, const node& at, lane& in, sink out);
bool execute(const sort& form, const node& at, lane& in, sink out);
bool execute(const union_all& form, const node& at, lane& in, sink out);

/// Anything that can send rows to a sink.
using producer = function_ref<bool(sink)>;

/// Sends all of `rows`, whose columns are `ids`.
bool send(const row_store& rows, std::span<const column_id> ids, lane& in, sink out);

/// The values of `from` in the rows `picked`. The row `no_row` is NULL.
column_view gather(column_view from, std::span<const std::uint32_t> picked, arena& memory);
inline constexpr std::uint32_t no_row = UINT32_MAX;

/// Makes `ids` hold the rows `picked` of what they hold now, until it is destroyed.
class gathered {
public:
  gathered(lane& in, std::span<const column_id> ids, std::span<const std::uint32_t> picked)
      : in_{in}, ids_{ids}, before_{in.views_of(ids)} {
    for (std::size_t i = 0; i < ids.size(); ++i)
      in.columns[ids[i]] = gather(before_[i], picked, in.scratch);
  }
  gathered(const gathered&) = delete;
  ~gathered() { in_.bind(ids_, before_); }

private:
  lane& in_;
  std::span<const column_id> ids_;
  std::span<const column_view> before_;
};

}  // namespace millrace::relational
