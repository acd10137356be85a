#include "cdc/views/stored_view.hpp"

#include <algorithm>
#include <set>

#include <fmt/format.h>

#include "cdc/views/compile.hpp"
#include "engine/catalog/catalog_snapshot.hpp"
#include "engine/query/select/select_engine.hpp"

namespace millrace {
namespace {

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
