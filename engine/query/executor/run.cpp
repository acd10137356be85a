#include "engine/query/executor/run.hpp"

#include <fmt/format.h>

#include "engine/query/executor/operators.hpp"
#include "engine/query/tree.hpp"
#include "engine/query/values/json_form.hpp"

namespace millrace::relational {
namespace {

std::size_t memory_for(const std::optional<profile>& bounds) {
  return bounds ? bounds->memory_bytes : std::size_t{1} << 30;
}

bool run_operator(const node& from, lane& in, sink out) {
  return std::visit([&](const auto& form) { return execute(form, from, in, out); }, from.form);
}

}  // namespace

run::run(const plan& of, sqlite::connection& on, const query_options& given,
         const std::optional<profile>& bounds, const run_services& taken)
    : planned{of},
      db{on},
      services{taken},
      refuses_full_scan{bounds && bounds->refuse_full_scan},
      budget{memory_for(bounds)},
      spill_bytes{std::min(given.spill_bytes, memory_for(bounds) / 8)},
      shared_(of.shared.size()),
      most_steps_{bounds ? bounds->steps : SIZE_MAX} {
  parameters_.reserve(of.parameters.size());
  for (const auto& wanted : of.parameters) {
    const auto* passed = given.externals.if_contains(wanted->name);
    auto& held = parameters_.emplace_back();
    if (passed != nullptr) held = from_json(*passed, memory_).as_lasting();
  }
}

void refuse_missing(const expression& parameter) {
  query::fail(errc::query_unbound_variable,
              fmt::format("no parameter \"{0}\" was passed; pass a value for :{0}", parameter.name),
              parameter.place);
}

const value& run::parameter(const expression& which) const {
  const auto& held = parameters_[which.index];
  if (!held) refuse_missing(which);
  return *held;
}

std::shared_ptr<const row_store> run::shared(std::size_t which) {
  // The connection is idle while a scan fans out, so the lane that holds this may use it.
  const std::lock_guard alone{sharing_};
  if (shared_[which]) return shared_[which];
  const auto& root = planned.shared[which].root;
  auto rows = std::make_shared<row_store>(root.outputs.size(), &budget);
  const auto keep = [&](lane& in, selection batch) {
    rows->append(in.views_of(root.outputs), batch);
    return true;
  };
  lane own{*this};
  produce(root, own, {keep, sink::appetite::all});
  return shared_[which] = std::move(rows);
}

void run::set_working(std::size_t which, std::shared_ptr<const row_store> rows) {
  for (std::size_t i = 0; i < shared_.size(); ++i)
    if (shared_[i] && reads_shared(planned, planned.shared[i].root, which)) shared_[i] = nullptr;
  shared_[which] = std::move(rows);
}

void run::spend(std::size_t steps) {
  interrupt();
  if (steps_.fetch_add(steps) + steps > most_steps_)
    throw error{errc::query_limit,
                fmt::format("the query makes or pairs more than {} rows; join on equality, or "
                            "generate fewer",
                            most_steps_)};
}

std::span<column_view> lane::views_of(std::span<const column_id> ids) {
  const std::span views{scratch.allocate<column_view>(ids.size()), ids.size()};
  std::ranges::transform(ids, views.begin(), [&](column_id id) { return columns[id]; });
  return views;
}

void lane::bind(std::span<const column_id> ids, std::span<const column_view> views) {
  for (std::size_t i = 0; i < ids.size(); ++i) columns[ids[i]] = views[i];
}

bool produce(const node& from, lane& in, sink out) {
  auto* measured = in.owner.measured(from);
  if (measured == nullptr) return run_operator(from, in, out);
  const auto& now = in.owner.services.stopwatch;
  const auto count = [&](lane& on, selection rows) {
    measured->rows += rows.size();
    measured->time += now();
    const bool more = out.take(on, rows);
    measured->time -= now();
    return more;
  };
  measured->time -= now();
  const bool more = run_operator(from, in, {count, out.serially()});
  measured->time += now();
  return more;
}

}  // namespace millrace::relational
