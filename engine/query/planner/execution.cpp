#include "engine/query/planner/execution.hpp"

#include <boost/container/small_vector.hpp>
#include <fmt/format.h>
#include <sqlite3.h>

#include "engine/query/planner/deciding.hpp"
#include "engine/query/planner/joins.hpp"
#include "engine/query/planner/query_engine.hpp"
#include "engine/query/planner/statement.hpp"
#include "engine/spool.hpp"
#include "engine/storage/sqlite/interruption.hpp"

namespace millrace::planner {
namespace {

using namespace query;

std::optional<json::value> read_columns(const reader& value, const sqlite::statement& row,
                                        int first = 0) {
  boost::container::small_vector<sqlite3_value*, 16> columns;
  for (int i = 0; i < std::ssize(value.columns); ++i)
    columns.push_back(sqlite3_column_value(row.handle(), first + i));
  return value.read({columns.data(), columns.size()});
}

// The source behind one run of a plan. While it lives, SQLite polls for the interrupt too.
class execution final : public source {
public:
  execution(const plan& planned, sqlite::connection& db, const std::function<void()>& interrupt)
      : plan_{planned}, db_{db}, stopper_{db, interrupt} {}

  bool each_document(const scan& which, frame& run, sink out) override {
    return fetch(*plan_.plain_scans.at({which.collection, which.id}), nullptr, run, out);
  }

  /// `site` is the node that asks, under which the frame keeps a hash.
  bool fetch(const scan_plan& planned, const node* site, frame& run, sink out) {
    return stopper_.guard([&] {
      const statement_context context{run, max_fetched_, stopper_.failure};
      select_statement select{planned, context};
      const auto rowids = look_up(planned, site, select, run);
      const std::function<void()> each_row = [&] { out(item::null()); };
      select.write(rowids ? &*rowids : nullptr, each_row);
      if (plan_.bounds && plan_.bounds->refuse_full_scan && accepted_.insert(select.text()).second)
        require_search(select, planned.from->name(), db_);
      auto row = select.prepare(db_);
      if (planned.yields == scan_plan::output::count)
        return row.step() && out(item::integer(row.integer(0)));
      if (planned.yields == scan_plan::output::aggregates) return row.step();
      return each_row_of(planned, row, run, out);
    });
  }

  /// The program to run: the planned one, unless one of its premises fails.
  const program& choose(const json::object& externals) {
    const auto is_missing = [&](const external& one) { return !externals.contains(one.name); };
    const auto holds_array = [&](const table* from) {
      const sql::select arrays{{sql::rowid}, sql::quote_name(from->name()), {from->is_array()}};
      return stopper_.guard([&] { return db_.query(arrays.text()).step(); });
    };
    return std::ranges::any_of(plan_.program.externals, is_missing) ||
                   std::ranges::any_of(plan_.unpacked, holds_array)
               ? plan_.unplanned
               : plan_.program;
  }

  /// A result, free of the run. The row in hand is moved, and not copied.
  json::value take(const item& result) {
    if (result.get() == &result_) return std::move(result_);
    return *result;
  }

  std::optional<std::size_t> max_rows() const {
    return plan_.bounds ? std::optional{plan_.bounds->max_rows} : std::nullopt;
  }

private:
  bool each_row_of(const scan_plan& planned, sqlite::statement& row, frame& run, sink out) {
    for (std::size_t count = 0; row.step(); ++count) {
      if (count == max_fetched_)
        refuse_rows(fmt::format("\"{}\" gives", planned.from->name()), count, planned.from->name());
      run.tick(64);
      auto document = *read_columns(planned.documents, row);
      const auto next = planned.yields == scan_plan::output::results
                            ? item::borrow(result_ = std::move(document))
                            : run.own(std::move(document));
      if (!out(next)) return false;
    }
    return true;
  }

  // The candidates for a join that has no stored index. The first probe scans, since it may be the
  // only one, and the second builds the hash.
  std::optional<std::vector<std::int64_t>> look_up(const scan_plan& planned, const node* site,
                                                   select_statement& select, frame& run) {
    if (planned.hashed.empty()) return std::nullopt;
    auto& kept = run.memo(*site);
    if (!kept.has_value()) return kept = std::shared_ptr<hash_index>{}, std::nullopt;
    auto& index = std::any_cast<std::shared_ptr<hash_index>&>(kept);
    if (!index) index = hash_rows(planned, run);
    std::vector<std::size_t> hashes{0};
    for (const auto i : planned.hashed) {
      const auto* values = select.bound().values_of(planned.conditions[i]);
      if (values == nullptr) return std::nullopt;
      for (const auto seed : std::exchange(hashes, {}))
        for (const auto& value : *values) hashes.push_back(hash_index::hash(*value, seed));
    }
    return index->find(std::move(hashes));
  }

  std::shared_ptr<hash_index> hash_rows(const scan_plan& planned, frame& run) {
    sql::select all{{sql::rowid}, sql::quote_name(planned.from->name())};
    for (const auto i : planned.hashed)
      std::ranges::copy(planned.conditions[i].value.columns, std::back_inserter(all.columns));
    auto index = std::make_shared<hash_index>(run);
    for (auto row = db_.query(all.text()); row.step();) {
      std::size_t hash = 0;
      int first = 1;
      const bool has_key = std::ranges::all_of(planned.hashed, [&](std::size_t i) {
        const auto& part = planned.conditions[i].value;
        const auto value = read_columns(part, row, first);
        first += static_cast<int>(part.columns.size());
        if (value) hash = hash_index::hash(*value, hash);
        return value.has_value();
      });
      if (has_key) index->add(hash, row.integer(0));
    }
    index->finish();
    return index;
  }

  const plan& plan_;
  std::optional<std::size_t> max_fetched_ = plan_.max_fetched();
  sqlite::connection& db_;
  sqlite::interruption stopper_;
  std::set<std::string> accepted_;  // Statements that scan nothing.
  json::value result_;
};

bool run_fetch(const operands& args, sink out) {
  const auto& planned =
      std::any_cast<const std::shared_ptr<const scan_plan>&>(args.applied.prepared);
  return static_cast<execution*>(args.run.options().input)
      ->fetch(*planned, &args.site, args.run, out);
}

bool run_first_that_sorts(const operands& args, sink out) {
  const auto& [in_sql, in_evaluator] =
      std::any_cast<const std::pair<expr, expr>&>(args.applied.prepared);
  // If an index orders the first key, SQLite gives some rows before it has seen every key.
  std::size_t given = 0;
  try {
    return each(*in_sql, args.run, [&](const item& next) { return ++given, out(next); });
  } catch (const unsortable&) {
    std::size_t seen = 0;
    return each(*in_evaluator, args.run,
                [&](const item& next) { return seen++ < given || out(next); });
  }
}

}  // namespace

const operator_def fetch{
    .name = "fetch", .takes = {0, any_number}, .count = cardinality::many, .stream = run_fetch};

const operator_def first_that_sorts{.name = "sort",
                                    .takes = {0, any_number},
                                    .count = cardinality::many,
                                    .stream = run_first_that_sorts};

void refuse_residual(const evaluator_step& step) {
  fail(errc::residual_refused,
       fmt::format("{} would run outside SQL, because {}; rewrite it, or run without strict",
                   step.construct, step.reason),
       step.doc_path);
}

void each_rowid(const scan_plan& planned, sqlite::connection& db, frame& run,
                function_ref<bool(std::int64_t)> visit) {
  std::exception_ptr failure;
  const statement_context context{run, std::nullopt, failure};
  select_statement select{planned, context};
  select.write(nullptr, {});
  try {
    for (auto row = select.prepare(db); row.step();)
      if (!visit(row.integer(0))) return;
  } catch (const sqlite::failure&) {
    if (failure) std::rethrow_exception(failure);
    throw;
  }
}

cursor run(const plan& planned, sqlite::connection& db, const query_options& options,
           const std::function<void()>& interrupt, const countdown& time_left) {
  if (options.strict && planned.first_residual() != nullptr)
    refuse_residual(*planned.first_residual());
  const sqlite::snapshot one_state{db};
  execution input{planned, db, interrupt};
  const auto& chosen = input.choose(options.externals);
  frame state{chosen, {&input, &options.externals, interrupt, planned.groups_by_key, time_left}};
  // The results of a plan with no residual are rows too, though a join or a group makes them.
  const bool are_rows = !planned.scans.empty() && planned.first_residual() == nullptr;
  spool results;
  std::size_t count = 0;
  run_program(chosen, state, [&](const item& next) {
    if (are_rows && count++ == input.max_rows()) refuse_rows("the result has", count - 1);
    state.tick_over(*next);
    results.add(input.take(next));
    return true;
  });
  return std::move(results).finish();
}

}  // namespace millrace::planner
