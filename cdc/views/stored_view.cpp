#include "cdc/views/stored_view.hpp"

#include <algorithm>
#include <set>

#include <fmt/format.h>

#include "engine/catalog/catalog_snapshot.hpp"
#include "engine/query/binder/bind.hpp"
#include "engine/query/operators/operator.hpp"
#include "engine/query/planner/compile.hpp"
#include "engine/query/select/select_engine.hpp"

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

std::vector<std::string> collections_under(const query::program& compiled,
                                           const table_set& tables) {
  std::set<std::string> names;
  for (const auto& name : compiled.collections)
    for (auto& base : tables.at(name).model().made_from.value_or(std::vector{name}))
      names.insert(std::move(base));
  return {names.begin(), names.end()};
}

collection_model table_of(const definition& view, const json::object& schema) {
  json::object collection{{"schema", schema}, {"key", nullptr}, {"identity", "uuid"}};
  if (const auto* indexes = view.body.as_object().if_contains("indexes"))
    collection["indexes"] = *indexes;
  try {
    json::object collections;
    collections[view.name] = std::move(collection);
    auto table =
        parse_model({{"$model", "0.1"}, {"collections", std::move(collections)}}).collections.at(0);
    // A view advances after the commit, too late to refuse a write that made a duplicate.
    if (std::ranges::any_of(table.indexes, &index_model::unique))
      throw error{errc::bad_option,
                  "a view's index cannot be unique",
                  {.doc_path = table.doc_path() + "/indexes"}};
    table.made_from.emplace();
    return table;
  } catch (const error& failure) {
    auto details = failure.details();
    details.doc_path = "/views" + details.doc_path->substr(std::string_view{"/collections"}.size());
    throw error{failure.code(), failure.reason(), std::move(details)};
  }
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

// What a query reads can only be learnt by compiling it, which needs the shapes of what it reads.
// So for a view that `known` lacks, it takes the one in `shapeless`. A SELECT may then fail, but
// only after it has named that view.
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

struct compiled_view {
  view_plan plan;
  json::object schema;
};

std::optional<view_plan> try_plan(query::function_ref<view_plan()> plan) {
  try {
    return plan();
  } catch (const error&) {
    return std::nullopt;
  }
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

void require_skippable(const definition& view, const view_plan& plan) {
  if (!plan.rerun_reason && !plan.circuit) return;
  throw within(view, "/onError",
               {errc::not_incremental,
                plan.circuit ? "only a plain view can skip documents; select the members in one "
                               "that does, and do the rest in a view over it"
                             : "only an incremental view can skip documents, and " +
                                   plan.rerun_reason->reason()});
}

}  // namespace

error within(const definition& view, std::string_view member, const error& failure) {
  auto details = failure.details();
  const auto inside = details.doc_path.value_or("");
  const bool is_pointer = inside.empty() || inside.starts_with('/');  // Or else a place in SQL.
  details.doc_path = fmt::format("/views/{}{}{}", view.name, is_pointer ? member : ", ", inside);
  return {failure.code(), failure.reason(), std::move(details)};
}

definition definition_of(const std::string& name, const view_definition& view) {
  json::object body;
  body["query"] = view.query;
  if (view.on_error == on_error::skip) body["onError"] = "skip";
  if (!view.indexes.empty()) body["indexes"] = view.indexes;
  if (view.on_expiry) body["onExpiry"] = *view.on_expiry == on_expiry::keep ? "keep" : "retract";
  return {name, std::move(body), json::object{{"throttleMs", view.throttle.count()}}};
}

std::int64_t number_of(const definition& view) {
  return view.settings.at("number").as_int64();
}

std::chrono::milliseconds stored_view::throttle() const {
  return std::chrono::milliseconds{defined.settings.at("throttleMs").to_number<std::int64_t>()};
}

view_storage stored_view::storage(sqlite::connection& db) const {
  return {db, number_of(defined)};
}

relational::dataflow::clock_reading stored_view::clock(sqlite::connection& db) const {
  return plan.reads_clock() ? read_clock(storage(db).circuit_state())
                            : relational::dataflow::clock_reading{};
}

cursor stored_view::run(sqlite::connection& db) const {
  return query->run(db, {}, {{.interrupt = [] {}}});
}

view_schema::view_schema(const table_set& model, const std::vector<definition>& definitions,
                         environment& env)
    : tables_{std::make_unique<table_set>(model.without_views())} {
  const auto attempt = [&](const definition& view, const auto& action) {
    try {
      if (!refused_.contains(view.name)) action();
    } catch (const error& refusal) {
      refused_.emplace(view.name, refusal);
    }
  };
  auto shapeless = model.without_views();
  for (const auto& view : definitions)
    attempt(view, [&] {
      if (shapeless.find(view.name) != nullptr)
        throw within(view, "", {errc::bad_option, "a view cannot have the name of a collection"});
      shapeless.add(table_of(view, {}), env);
    });

  std::set<std::string> waiting;
  for (const auto& view : definitions) waiting.insert(view.name);
  std::set<std::string> sources;
  const auto is_ready = [&](const definition& view) {
    if (!waiting.contains(view.name)) return false;
    sources.clear();
    attempt(view, [&] { sources = sources_so_far(view, *tables_, shapeless); });
    return std::ranges::none_of(sources, [&](const auto& name) { return waiting.contains(name); });
  };
  for (auto next = definitions.end();
       (next = std::ranges::find_if(definitions, is_ready)) != definitions.end();) {
    waiting.erase(next->name);
    for (const auto& source : sources)
      if (refused_.contains(source)) refused_.emplace(next->name, refused_.at(source));
    attempt(*next, [&] {
      auto [plan, schema] = compile_and_plan(*next, *tables_);
      plan.skips_failures = next->body.as_object().contains("onError");
      if (plan.skips_failures) require_skippable(*next, plan);
      plan.keeps_expired = on_expiry_of(*next) == on_expiry::keep;
      auto table = table_of(*next, schema);
      table.made_from = collections_under(plan.original, *tables_);
      tables_->add(table, env);
      views_.push_back({*next, std::move(plan), std::move(table)});
    });
  }
  for (const auto& view : definitions)
    if (waiting.contains(view.name))
      refused_.emplace(
          view.name,
          within(view, "/query", {errc::bad_option, "views cannot read each other in a cycle"}));

  catalog_ = std::make_shared<catalog_snapshot>(0, *tables_, std::nullopt, false);
  for (auto& view : views_)
    if (view.plan.rerun_reason)
      view.query = catalog_->sql->prepare_tree(view.defined.body.at("query"), "", std::nullopt);
}

}  // namespace millrace
