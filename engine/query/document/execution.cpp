#include "engine/query/document/execution.hpp"

#include <fmt/format.h>

#include "engine/query/executor/operators.hpp"

namespace millrace::document {
namespace {

using namespace query;

// Makes a phrase start again in its next form.
struct plan_failed : std::exception {
  explicit plan_failed(std::size_t of) : phrase{of} {}
  std::size_t phrase;
};

bool send_rows(const operands& args, sink out) {
  return static_cast<execution*>(args.run.options().input)
      ->send(*std::any_cast<const std::shared_ptr<const row_plan>&>(args.applied.prepared), out);
}

// Each form yields the same items, so a later one leaves out those that have been given.
bool try_each_form(const operands& args, sink out) {
  const auto& [phrase, forms] = std::any_cast<const phrase_forms&>(args.applied.prepared);
  std::size_t given = 0;
  for (auto form = forms.begin();; ++form) {
    std::size_t seen = 0;
    try {
      return each(**form, args.run, [&](const item& next) {
        if (seen++ < given) return true;
        ++given;
        return out(next);
      });
    } catch (const plan_failed& failure) {
      if (failure.phrase != phrase) throw;
    }
  }
}

}  // namespace

constexpr operator_def rows_of_plan{
    .name = "rows", .takes = {0, any_number}, .count = cardinality::many, .stream = send_rows};

constexpr operator_def first_that_runs{.name = "phrase",
                                       .takes = {0, any_number},
                                       .count = cardinality::many,
                                       .stream = try_each_form};

execution::execution(const prepared_document& query, sqlite::connection& db,
                     const query_options& options, rel::run_services services)
    : query_{query},
      db_{db},
      without_parameters_{.spill_bytes = options.spill_bytes},
      services_{std::move(services)},
      frame_{lowered().program,
             {this, &options.externals, std::cref(services_.context.interrupt), query.groups_by_key,
              services_.context.time_left}} {
  services_.failure = &stopper_.failure;
  services_.context.variables = &frame_;
  services_.cores = 1;  // A frame serves one thread.
}

const program& execution::choose_program() {
  const auto holds_array = [&](const planner::table* from) {
    const sql::select arrays{{sql::rowid}, sql::quote_name(from->name()), {from->is_array()}};
    return stopper_.guard([&] { return db_.query(arrays.text()).step(); });
  };
  return std::ranges::any_of(lowered().unpacked, holds_array) ? lowered().original
                                                              : lowered().program;
}

bool execution::with_lane(const row_plan& rows, bool is_explained,
                          function_ref<bool(rel::lane&)> action) {
  return stopper_.guard([&] {
    auto& fitted = fitted_[&rows];
    if (!fitted)
      fitted = rows.plan->fitted(
          {query_.stored_, query_.predicates_, query_.bounds, query_.samples_, db_, services_});
    rel::arena memory;
    rel::run state{*fitted, db_, without_parameters_, query_.bounds, services_};
    for (const auto& source : rows.parameters) {
      try {
        if (!is_explained || source.is_known_ahead) source.set(frame_, state, memory);
      } catch (const error& failure) {
        if (!is_explained || !is_data_error(failure)) throw;
      }
    }
    rel::lane first{state};
    return action(first);
  });
}

item execution::read(const row_plan& rows, const column_binding& output, const rel::lane& in,
                     std::uint32_t row) {
  values_.clear();
  for (const auto& column : output.columns) values_.push_back(in.columns[column->index][row]);
  if (output.is_one_column() && values_.front().is_null()) return {};
  if (rows.goes_to_caller && &output == rows.outputs.data()) {
    output.read(values_, result_);
    return item::borrow(result_);
  }
  json::value made;
  output.read(values_, made);
  return made.is_number() ? item::copy_number(made) : frame_.own(std::move(made));
}

bool execution::send(const row_plan& rows, sink out) {
  constexpr std::size_t work_of_a_row = 64;
  const bool is_bounded = query_.bounds && rows.counts_as_rows && !lowered().only_joins;
  std::size_t count = 0;
  bool is_in_plan = true;
  const auto take = [&](rel::lane& on, rel::selection batch) {
    is_in_plan = false;
    for (const auto row : batch) {
      if (is_bounded && count++ == query_.bounds->max_rows) {
        const auto& name = on.owner.planned.sources.front().model->name;
        planner::refuse_rows(fmt::format("\"{}\" gives", name), count - 1, name);
      }
      frame_.tick(work_of_a_row);
      for (const auto& output : std::span{rows.outputs}.subspan(1))
        frame_.set(output.slot, read(rows, output, on, row));
      if (!out(read(rows, rows.outputs.front(), on, row))) return false;
    }
    return is_in_plan = true;
  };
  try {
    return with_lane(rows, false, [&](rel::lane& first) {
      return produce(
          first.owner.planned.root, first,
          {take, rows.may_stop_early ? rel::sink::appetite::some : rel::sink::appetite::all});
    });
  } catch (const error& failure) {
    if (is_in_plan && rows.phrase && is_data_error(failure)) throw plan_failed{*rows.phrase};
    throw;
  }
}

bool execution::each_document(const scan& which, frame& /*run*/, sink out) {
  return send(*lowered().plain_scans.at({which.collection, which.id}), out);
}

json::value execution::take(const item& result) {
  if (result.get() == &result_) return std::move(result_);
  return *result;
}

}  // namespace millrace::document
