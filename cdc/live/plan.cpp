#include "cdc/live/plan.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "cdc/plain/plan_joins.hpp"
#include "engine/json/sort_key.hpp"
#include "engine/json/writer.hpp"
#include "engine/query/planner/compile.hpp"
#include "engine/query/planner/conditions.hpp"
#include "engine/query/select/select_engine.hpp"
#include "engine/query/sql/key.hpp"

namespace millrace {
namespace {

using namespace query;
using planner::condition;
using planner::relation;

// Gives a name to the collection that a query reaches as `$`.
expr over(const std::string& collection, const expr& what) {
  if (const auto* documents = what->as<scan>();
      documents != nullptr && documents->collection.empty())
    return make_node(scan{collection, documents->id}, what->doc_path);
  if (const auto* whole = what->as<input>(); whole != nullptr && whole->collection.empty())
    return make_node(input{collection}, what->doc_path);
  return map_children(what, [&](const expr& child) { return over(collection, child); });
}

std::vector<range_test> tests_of(std::span<const condition> all, frame& run);

std::optional<range_test> compared(const condition& test, frame& run) {
  const auto holds = test.test.holds;
  const bool above = is_upward(holds);
  const bool below = is_downward(holds);
  if (holds != relation::equal && !above && !below) return std::nullopt;
  // Ranges are looked up in a change's images, which lack an allocated key.
  if (test.path == member_path{std::string{select::attached_key}}) return std::nullopt;
  range_test ranges;
  try {
    for (const auto& value : planner::operand_values(test.test, run)) {
      const auto key = index_key(*value);
      ranges.push_back({test.path, below ? "" : key, above ? std::string{past_every_key} : key});
    }
  } catch (const error& failure) {
    if (test.decides || !is_data_error(failure)) throw;
    return std::nullopt;  // The query itself will raise it.
  }
  return ranges;
}

std::optional<range_test> any_of(const condition& test, frame& run) {
  range_test ranges;
  for (const auto& part : test.parts) {
    const auto ways = tests_of({&part, 1}, run);
    if (ways.empty()) return std::nullopt;
    ranges.insert(ranges.end(), ways.front().begin(), ways.front().end());
  }
  return ranges;
}

// Two bounds on one member become one range.
void add_test(std::vector<range_test>& tests, range_test added) {
  const auto same_member = std::ranges::find_if(tests, [&](const range_test& other) {
    return added.size() == 1 && other.size() == 1 && added[0].path == other[0].path;
  });
  if (same_member == tests.end()) return tests.push_back(std::move(added));
  auto& range = same_member->front();
  range.least = std::max(range.least, added[0].least);
  range.greatest = std::min(range.greatest, added[0].greatest);
}

std::vector<range_test> tests_of(std::span<const condition> all, frame& run) {
  std::vector<range_test> tests;
  for (const auto& test : all) {
    if (test.shape == condition::form::all) {
      for (auto& part : tests_of(test.parts, run)) add_test(tests, std::move(part));
    } else if (test.shape != condition::form::negation) {
      if (auto ranges =
              test.shape == condition::form::any ? any_of(test, run) : compared(test, run))
        add_test(tests, *std::move(ranges));
    }
  }
  return tests;
}

class shape_builder {
public:
  shape_builder(live_shape& plan, const planner::query_engine& queries, const table_set& tables)
      : plan_{plan}, queries_{queries}, tables_{tables} {}

  void add_incremental() {
    for (const auto& input : plan_.stages.inputs) add_source(input.collection, &input);
    auto& first = plan_.sources.front().candidates;
    const auto& input = plan_.stages.inputs.front();
    const auto& order = plan_.stages.order;
    if (order.empty() || !input.loops_over_documents() ||
        (input.loop->unpacks && !first.from->is_array().empty()))
      return;
    first.order = planner::near_order(order.front(), input.loop->slot, *first.from);
    plan_.follows_time_index = !first.order.empty();
    if (first.order.empty())
      first.order = planner::sort_terms(order, input.loop->slot, *first.from);
  }

  // A document matters only if it passes the filter of some loop over its collection.
  void add_rerun() {
    const auto& root = *plan_.stages.original.root;
    std::map<const scan*, view_input> loops;
    each_node(root, [&](const node& each) {
      const auto* clauses = each.as<phrase>();
      const auto* documents = clauses != nullptr && !clauses->fors.empty()
                                  ? clauses->fors[0].source->as<scan>()
                                  : nullptr;
      if (documents != nullptr) guard(loops[documents], *clauses, plan_.stages);
    });
    each_node(root, [&](const node& each) {
      if (const auto* whole = each.as<input>()) add_source(whole->collection, nullptr);
      if (const auto* documents = each.as<scan>())
        add_source(documents->collection,
                   loops.contains(documents) ? &loops.at(documents) : nullptr);
    });
  }

private:
  void add_source(const std::string& name, const view_input* input) {
    const auto& from = queries_.table_of(name);
    planner::scan_plan candidates{.from = &from, .conditions = plan_.predicates.conditions(name)};
    const bool guarded =
        input != nullptr && input->loop && (!input->loop->unpacks || from.is_array().empty());
    if (guarded) {
      planner::loop_scope scope{from, input->loop->slot};
      for (const auto& test : input->guards)
        if (auto found = planner::translate(*test, scope))
          candidates.conditions.push_back(*std::move(found));
    }
    plan_.sources.push_back({&tables_.at(name), std::move(candidates)});
  }

  live_shape& plan_;
  const planner::query_engine& queries_;
  const table_set& tables_;
};

// Throws now for a missing parameter, since no later change could fix that.
json::object used_externals(const program& compiled, const json::object& given) {
  const frame run{compiled, {.externals = &given}};
  json::object used;
  for (const auto& one : compiled.externals) {
    if (const auto* missing = std::get_if<error>(&run.get(one.slot))) throw error{*missing};
    used[one.name] = given.at(one.name);
  }
  return used;
}

decltype(live_plan::run) run_afresh(const relational::select_engine& engine,
                                    const live_query& wanted, const std::optional<profile>& tighter,
                                    const query_options& options) {
  const bool is_sql = planner::is_sql(wanted.query);
  const auto select = is_sql ? engine.prepare(wanted.query.get_string(), tighter) : nullptr;
  const auto tree = is_sql ? nullptr : engine.prepare_tree(wanted.query, wanted.from, tighter);
  return [&engine, select, tree, options](sqlite::connection& db, const live_plan::interrupt& stop,
                                          live_plan::text_sink add) {
    const relational::run_services services{{.interrupt = std::cref(stop)}};
    for (const auto& item :
         select ? engine.query(*select, db, options, services) : tree->run(db, options, services))
      add(to_document_json(item));
  };
}

void require_timeless(const relational::plan& written) {
  const auto check = [](const relational::expression& part) {
    if (is_clock(part))
      fail(errc::bad_sql,
           "a live query cannot read the clock; watch a view that does, or pass the time as a "
           "parameter",
           part.place);
  };
  const auto check_all = [&](const relational::node& root) {
    each_node(root, [&](const relational::node& one) {
      each_expression(one, [&](const relational::expr& tree) { each_part(tree, check); });
    });
  };
  check_all(written.root);
  for (const auto& shared : written.shared) check_all(shared.root);
}

// For a SELECT that has no form as a query document. `refusal` says what it lacks one for.
live_plan plan_any_select(const catalog_snapshot& catalog, const live_query& wanted,
                          const std::optional<profile>& tighter, const error& refusal) {
  const auto select = catalog.sql->prepare(wanted.query.get_string(), tighter);
  const auto& written = select->written();
  require_timeless(written);
  query_options options;
  for (const auto& one : written.parameters) {
    if (!wanted.externals.contains(one->name)) refuse_missing(*one);
    options.externals[one->name] = wanted.externals.at(one->name);
  }
  live_plan plan{.identity = to_json(json::array{wanted.query, "", options.externals}),
                 .bounds = select->bounds,
                 .run = run_afresh(*catalog.sql, wanted, tighter, options)};
  std::vector<const document_table*> tables;
  tables.reserve(select->collections.size());
  for (const auto& name : select->collections) tables.push_back(&catalog.tables.at(name));
  plan.rerun_on(
      tables,
      fmt::format("a live query is run again for what is at {}; watch a view of it instead",
                  refusal.details().doc_path.value_or("its start")),
      catalog.queries.predicates(tighter));
  return plan;
}

}  // namespace

std::set<std::string> live_plan::source_names() const {
  std::set<std::string> names;
  for (const auto& source : sources()) names.insert(source.table->name());
  return names;
}

std::set<std::string> live_plan::view_names() const {
  std::set<std::string> names;
  for (const auto& source : sources())
    if (source.table->model().is_view()) names.insert(source.table->name());
  return names;
}

void live_plan::rerun_on(const std::vector<const document_table*>& tables, std::string_view reason,
                         planner::predicate_set visible) {
  live_shape made{.stages = {.rerun_reason = error{errc::not_incremental, std::string{reason}}},
                  .predicates = std::move(visible)};
  for (const auto* table : tables) made.sources.push_back({table});
  shape = std::make_shared<const live_shape>(std::move(made));
  tests.resize(tables.size());
}

live_plan plan_live(const catalog_snapshot& catalog, live_shapes& known, const live_query& wanted,
                    const std::optional<profile>& tighter) {
  const auto& queries = catalog.queries;
  std::shared_ptr<const planner::checked_query> checked;
  try {
    checked = queries.compile(wanted.query, wanted.from, tighter);
  } catch (const error& refusal) {
    if (!planner::is_sql(wanted.query)) throw;
    return plan_any_select(catalog, wanted, tighter, refusal);
  }
  auto compiled = checked->program;
  if (!wanted.from.empty()) compiled.root = over(wanted.from, compiled.root);
  // A bound on steps could fail a change but not its retraction, so time is bounded instead.
  if (compiled.limits.steps) compiled.limits.steps = SIZE_MAX;
  compiled.limits.sequence_items.reset();
  const query_options options{.externals = used_externals(compiled, wanted.externals)};

  // The query is planned even if its shape is cached, since the cache's key includes the window,
  // which depends on the parameters.
  auto stages = plan_view(std::move(compiled), options.externals);
  auto key = to_json(json::array{wanted.query, wanted.from, stages.first, stages.end,
                                 tighter ? planner::signature(*tighter) : ""});
  const auto make_shape = [&] {
    live_shape made{.stages = std::move(stages), .predicates = queries.predicates(tighter)};
    shape_builder planner{made, queries, catalog.tables};
    if (made.stages.rerun_reason)
      planner.add_rerun();
    else
      planner.add_incremental();
    return made;
  };

  live_plan plan{.identity = to_json(json::array{wanted.query, wanted.from, options.externals}),
                 .bounds = checked->bounds,
                 .shape = known.find_or(std::move(key), make_shape),
                 .externals = options.externals,
                 .run = run_afresh(*catalog.sql, wanted, tighter, options)};
  frame run{plan.reruns() ? plan.shape->stages.original : plan.shape->stages.program,
            {.externals = &plan.externals}};
  for (const auto& source : plan.sources())
    plan.tests.push_back(tests_of(source.candidates.conditions, run));
  return plan;
}

json::object explain(const live_plan& plan) {
  json::object facts{{"mode", plan.reruns() ? "rerun" : "incremental"}};
  json::array sources;
  for (const auto& source : plan.sources()) {
    json::array members;
    for (const auto& test : plan.tests[sources.size()])
      if (!test.empty()) members.emplace_back(planner::spell(test.front().path));
    sources.push_back({{"name", source.table->name()}, {"indexedBy", std::move(members)}});
  }
  facts["sources"] = std::move(sources);
  if (const auto& why = plan.shape->stages.rerun_reason) {
    facts["reason"] = why->reason();
    facts["docPath"] = why->details().doc_path.value_or("");
  }
  return facts;
}

}  // namespace millrace
