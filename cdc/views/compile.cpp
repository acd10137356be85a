#include "cdc/views/compile.hpp"

#include "engine/query/binder/bind.hpp"
#include "engine/query/operators/operator.hpp"
#include "engine/query/planner/compile.hpp"

namespace millrace {
namespace {

// What SQL may know of the rows: the names of their members, where the query spells them out.
json::object schema_of(const query::node* result) {
  while (result != nullptr && result->as<query::object_of>() == nullptr) {
    const auto* applied = result->as<query::call>();
    if (const auto* clauses = result->as<query::phrase>(); clauses != nullptr && !clauses->fold)
      result = clauses->result.get();
    else if (applied != nullptr && applied->op->name == "$subsequence")
      result = applied->args[0].get();
    else if (applied != nullptr && applied->op->name == "$if" && applied->args.size() == 2)
      result = applied->args[1].get();
    else
      return {};
  }
  if (result == nullptr) return {};
  json::object members;
  for (const auto& member : result->as<query::object_of>()->members)
    members[member.first] = json::object{};
  return {{"type", "object"}, {"properties", std::move(members)}, {"additionalProperties", false}};
}

json::object schema_of(const relational::plan& bound) {
  json::object members;
  bool is_open = false;
  for (const auto& column : bound.result) {
    is_open |= column.spreads_except.has_value();
    if (column.spreads_except) continue;
    auto& member = members[column.name].emplace_object();
    if (column.known == relational::type::date) member["format"] = "date";
    if (column.known == relational::type::timestamptz) member["format"] = "date-time";
  }
  return {
      {"type", "object"}, {"properties", std::move(members)}, {"additionalProperties", is_open}};
}

query::program compile_view(const definition& view, const table_set& tables) {
  return planner::compile(view.body.at("query"), tables,
                          {.externals = std::vector<std::string>{},
                           .times_as_text = view.settings.as_object().contains(times_as_text)});
}

relational::plan bind_view(const definition& view, const table_set& tables,
                           const relational::model_lookup& model_of) {
  return relational::bind_select(view.body.at("query").get_string(),
                                 planner::options_for(tables, {}), model_of);
}

std::optional<view_plan> try_plan(query::function_ref<view_plan()> plan) {
  try {
    return plan();
  } catch (const error&) {
    return std::nullopt;
  }
}

}  // namespace

std::set<std::string> sources_so_far(const definition& view, const table_set& known,
                                     const table_set& shapeless) {
  std::set<std::string> names;
  try {
    if (!planner::is_sql(view.body.at("query"))) return compile_view(view, shapeless).collections;
    bind_view(view, shapeless, [&](const std::string& name) {
      names.insert(name);
      return &(known.find(name) != nullptr ? known : shapeless).at(name).model();
    });
  } catch (const error& failure) {
    const auto is_known = [&](const auto& name) { return known.find(name) != nullptr; };
    if (std::ranges::all_of(names, is_known)) throw within(view, "/query", failure);
  }
  return names;
}

// A SELECT is a circuit unless the operators that query documents use can follow it. Those can also
// skip documents, and keep expired ones.
compiled_view compile_and_plan(const definition& view, const table_set& tables) try {
  const auto as_tree = [&] { return plan_view(compile_view(view, tables)); };
  if (!planner::is_sql(view.body.at("query"))) {
    auto plan = as_tree();
    auto schema = schema_of(plan.original.root.get());
    return {std::move(plan), std::move(schema)};
  }
  const auto bound =
      bind_view(view, tables, [&](const std::string& name) { return &tables.at(name).model(); });
  const auto as_circuit = [&] { return plan_view(bound); };
  auto plan = try_plan(as_tree);
  if (plan && plan->rerun_reason) plan = try_plan(as_circuit).value_or(*plan);
  return {plan ? *std::move(plan) : as_circuit(), schema_of(bound)};
} catch (const error& failure) {
  throw within(view, "/query", failure);
}

}  // namespace millrace
