#include "engine/query/select/results.hpp"

#include <fmt/format.h>

#include "engine/query/plan/column_name.hpp"
#include "engine/query/planner/query_engine.hpp"
#include "engine/query/values/json_form.hpp"

namespace millrace::relational {
namespace {

void require_allowed(std::size_t rows, const plan& planned, const profile& bounds) {
  if (rows > bounds.max_rows && !planned.sources.empty())
    planner::refuse_rows("the result has", bounds.max_rows);
  if (rows > bounds.result_items)
    throw error{errc::query_limit,
                fmt::format("the result has more than {} items; add a LIMIT", bounds.result_items)};
}

void add_members(json::object& row, value members, const std::set<std::string>& except,
                 arena& memory) {
  if (members.type() != kind::object) return;
  each_member(members, memory, [&](value name, value next) {
    if (!except.contains(std::string{name.bytes()}))
      row.emplace(unused_name(name.bytes(), row), as_json(next));
  });
}

}  // namespace

json::object result_row(lane& in, std::uint32_t row) {
  const auto& columns = in.owner.planned.result;
  json::object made(columns.size());
  std::size_t bytes = 0;
  for (const auto& column : columns) {
    const auto next = in.columns[column.id][row];
    bytes += next.bytes().size();
    if (column.spreads_except)
      add_members(made, next, *column.spreads_except, in.scratch);
    else
      made.emplace(column.name, as_json(next));
  }
  if (constexpr std::size_t large = 4096; bytes > large) in.owner.interrupt();
  return made;
}

void each_result(lane& in, const std::optional<profile>& bounds,
                 function_ref<void(json::object)> take) {
  const auto& planned = in.owner.planned;
  std::size_t count = 0;
  const auto convert = [&](lane& on, selection rows) {
    if (bounds) require_allowed(count += rows.size(), planned, *bounds);
    for (const auto row : rows) take(result_row(on, row));
    return true;
  };
  produce(planned.root, in, {convert, sink::appetite::all});
}

}  // namespace millrace::relational
