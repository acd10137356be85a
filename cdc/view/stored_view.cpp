#include "cdc/view/stored_view.hpp"

#include <algorithm>
#include <set>

#include <boost/json/value_from.hpp>
#include <boost/json/value_to.hpp>
#include <fmt/format.h>

#include "cdc/change_log.hpp"
#include "engine/json/writer.hpp"
#include "engine/model/tables.hpp"
#include "engine/planner/compile.hpp"
#include "engine/query/operators/operator.hpp"
#include "engine/schema/shape.hpp"
#include "engine/text.hpp"

namespace millrace {
namespace {

std::int64_t number_of(const definition& view) {
  return view.settings.at("number").as_int64();
}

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

std::vector<std::string> collections_under(const query::program& compiled,
                                           const table_set& tables) {
  std::set<std::string> names;
  for (const auto& name : compiled.collections)
    for (auto& base : tables.at(name).model().made_from.value_or(std::vector{name}))
      names.insert(std::move(base));
  return {names.begin(), names.end()};
}

collection_model table_of(const definition& view, const query::node* query) {
  json::object collection{{"schema", schema_of(query)}, {"key", nullptr}, {"identity", "uuid"}};
  if (const auto* indexes = view.body.as_object().if_contains("indexes"))
    collection["indexes"] = *indexes;
  try {
    json::object collections;
    collections[view.name] = std::move(collection);
    auto table =
        parse_model({{"$model", "0.1"}, {"collections", std::move(collections)}}).collections.at(0);
    // The view could not refuse the write that broke the rule.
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
  try {
    return planner::compile(view.body.at("query"), tables,
                            {.externals = std::vector<std::string>{}});
  } catch (const error& failure) {
    throw within(view, "/query", failure);
  }
}

std::unique_ptr<table_set> copy_of(const table_set& tables, environment& world) {
  model copied;
  for (const auto& one : tables)
    if (!one.model().is_view()) copied.collections.push_back(one.model());
  return std::make_unique<table_set>(std::move(copied), nullptr, world, tables.operators());
}

void start_afresh(sqlite::connection& db, const definition& view) {
  view_storage{db, number_of(view)}.clear();
  db.execute("DELETE FROM " + sql::quote_name(view.name));
  write_progress(db, view.name, {change_log{db}.head(), backfill_cursor{0, first_rowid}});
}

// Returns whether the view is new or changed.
bool define_view(sqlite::connection& db, const stored_view& view) {
  catalog definitions{db};
  auto wanted = view.defined;
  std::int64_t highest = 0;
  for (const auto& other : definitions.all(kind::view)) {
    highest = std::max(highest, number_of(other));
    if (other.name == view.name()) wanted.settings.as_object()["number"] = number_of(other);
  }
  const bool is_first = wanted.settings.as_object().emplace("number", highest + 1).second;
  wanted.settings.as_object()["sources"] = json::value_from(view.plan.collections());
  if (is_first &&
      !db.scalar("SELECT 1 FROM sqlite_schema WHERE name = ? COLLATE NOCASE", view.name())
           .is_null())
    throw error{errc::bad_option,
                fmt::format("the file already has a table or view named {} (case does not count)",
                            view.name()),
                {.doc_path = "/views/" + view.name()}};
  if (!definitions.define(kind::view, wanted)) return false;
  db.execute("DROP TABLE IF EXISTS " + sql::quote_name(view.name()));
  ensure_table(db, view.table);
  db.execute(sql::create_guards(view.name()));
  return true;
}

// SQL looks at a schema only for types. The depth ends the walk through a recursive one.
bool has_same_types(const shape& before, const shape& after, int depth) {
  if (before.types() != after.types() || before.is_typed() != after.is_typed()) return false;
  return depth == 0 || (has_same_types(before.element(), after.element(), depth - 1) &&
                        std::ranges::all_of(before.member_names(), [&](const auto& name) {
                          return has_same_types(before.member(name), after.member(name), depth - 1);
                        }));
}

// Whether a view reads `source` as it did, and so can be spared a rebuild.
bool reads_as_before(const view_schema& schema, const std::string& name, const std::string& source,
                     const json::value& former) {
  constexpr int deepest = 6;
  const auto view = std::ranges::find(schema.views(), name, &stored_view::name);
  const auto* former_schema = resolve(former, pointer{"schema"});
  if (view == schema.views().end() || view->plan.rerun_reason || former_schema == nullptr)
    return false;
  const shape before{*former_schema};
  const shape after{schema.tables().at(source).model().schema()};
  return std::ranges::all_of(view->plan.inputs, [&](const view_input& input) {
    return input.collection != source ||
           (input.members && std::ranges::all_of(*input.members, [&](const auto& member) {
              return before.declares(member) == after.declares(member) &&
                     has_same_types(before.member(member), after.member(member), deepest);
            }));
  });
}

}  // namespace

std::optional<on_expiry> on_expiry_of(const definition& view) {
  const auto* chosen = view.body.as_object().if_contains("onExpiry");
  if (chosen == nullptr) return std::nullopt;
  return *chosen == "keep" ? on_expiry::keep : on_expiry::retract;
}

bool holds_history(sqlite::connection& db, std::string_view view) {
  return !catalog{db}.fact(fmt::format("history:{}", view)).is_null();
}

void set_holds_history(sqlite::connection& db, std::string_view view, bool holds) {
  if (holds != holds_history(db, view))
    catalog{db}.set_fact(fmt::format("history:{}", view), holds ? json::value(1) : json::value());
}

void remove_view(sqlite::connection& db, std::string_view name) {
  catalog definitions{db};
  const auto view = definitions.find(kind::view, name);
  if (!view) {
    std::vector<std::string> names;
    for (const auto& other : definitions.all(kind::view)) names.push_back(other.name);
    throw error{errc::unknown_collection,
                "there is no view " + excerpt(json::value(name)) + did_you_mean(name, names)};
  }
  view_storage{db, number_of(*view)}.clear();
  db.execute("DROP TABLE " + sql::quote_name(name));
  db.run("DELETE FROM _millrace_checkpoints WHERE kind = ? AND name = ?", kind::view, name);
  set_holds_history(db, name, false);
  definitions.remove(kind::view, name);
}

error within(const definition& view, std::string_view member, const error& failure) {
  auto details = failure.details();
  const auto inside = details.doc_path.value_or("");
  const bool is_pointer = inside.empty() || inside.starts_with('/');  // Or else a place in SQL.
  details.doc_path = fmt::format("/views/{}{}{}", view.name, is_pointer ? member : ", ", inside);
  return {failure.code(), failure.reason(), std::move(details)};
}

view_progress read_progress(sqlite::connection& db, std::string_view view) {
  auto row = db.query(
      "SELECT position, backfill_input, backfill_rowid FROM _millrace_checkpoints "
      "WHERE kind = ? AND name = ? AND shard = 0",
      kind::view, view);
  if (!row.step())
    throw error{errc::database, fmt::format("the view \"{}\" has no checkpoint", view)};
  view_progress stored{static_cast<log_position>(row.integer(0))};
  if (!row.is_null(1)) stored.backfill = {static_cast<std::size_t>(row.integer(1)), row.integer(2)};
  return stored;
}

void write_progress(sqlite::connection& db, std::string_view view, const view_progress& progress) {
  const auto& cursor = progress.backfill;
  db.run(
      "INSERT OR REPLACE INTO _millrace_checkpoints "
      "(kind, name, shard, position, backfill_input, backfill_rowid) VALUES (?, ?, 0, ?, ?, ?)",
      kind::view, view, progress.position, cursor ? std::optional{cursor->input} : std::nullopt,
      cursor ? std::optional{cursor->rowid} : std::nullopt);
}

definition definition_of(const std::string& name, const view_definition& view) {
  json::object body;
  body["query"] = view.query;
  if (view.on_error == on_error::skip) body["onError"] = "skip";
  if (!view.indexes.empty()) body["indexes"] = view.indexes;
  if (view.on_expiry) body["onExpiry"] = *view.on_expiry == on_expiry::keep ? "keep" : "retract";
  return {name, std::move(body), json::object{{"throttleMs", view.throttle.count()}}};
}

std::vector<std::string> sources_of(const definition& view) {
  return json::value_to<std::vector<std::string>>(view.settings.at("sources"));
}

std::chrono::milliseconds stored_view::throttle() const {
  return std::chrono::milliseconds{defined.settings.at("throttleMs").to_number<std::int64_t>()};
}

view_storage stored_view::storage(sqlite::connection& db) const {
  return {db, number_of(defined)};
}

// A query has to be compiled to learn which views it reads, and those decide what it compiles to.
// So each is first compiled against views of no known shape.
view_schema::view_schema(const table_set& model, const std::vector<definition>& definitions,
                         environment& world)
    : tables_{copy_of(model, world)} {
  const auto attempt = [&](const definition& view, const auto& action) {
    try {
      if (!refused_.contains(view.name)) action();
    } catch (const error& refusal) {
      refused_.emplace(view.name, refusal);
    }
  };
  const auto sketch = copy_of(model, world);
  for (const auto& view : definitions)
    attempt(view, [&] {
      if (sketch->find(view.name) != nullptr)
        throw within(view, "", {errc::bad_option, "a view cannot have the name of a collection"});
      sketch->add(table_of(view, nullptr), world);
    });

  std::map<std::string, std::set<std::string>> waiting;
  for (const auto& view : definitions)
    attempt(view, [&] { waiting[view.name] = compile_view(view, *sketch).collections; });
  const auto is_ready = [&](const definition& view) {
    const auto found = waiting.find(view.name);
    return found != waiting.end() && std::ranges::none_of(found->second, [&](const auto& source) {
             return waiting.contains(source);
           });
  };
  for (auto next = definitions.end();
       (next = std::ranges::find_if(definitions, is_ready)) != definitions.end();) {
    const auto sources = waiting.extract(next->name);
    for (const auto& source : sources.mapped())
      if (refused_.contains(source)) refused_.emplace(next->name, refused_.at(source));
    attempt(*next, [&] {
      auto plan = plan_view(compile_view(*next, *tables_));
      plan.skips_failures = next->body.as_object().contains("onError");
      if (plan.skips_failures && plan.rerun_reason)
        throw within(*next, "/onError",
                     {errc::not_incremental, "only an incremental view can skip documents, and " +
                                                 plan.rerun_reason->reason()});
      plan.keeps_expired = on_expiry_of(*next) == on_expiry::keep;
      auto table = table_of(*next, plan.original.root.get());
      table.made_from = collections_under(plan.original, *tables_);
      tables_->add(table, world);
      views_.push_back({*next, std::move(plan), std::move(table)});
    });
  }
  for (const auto& view : definitions)
    if (waiting.contains(view.name))
      refused_.emplace(
          view.name,
          within(view, "/query", {errc::bad_option, "views cannot read each other in a cycle"}));

  planner_ = std::make_unique<planner::query_engine>(*tables_, std::nullopt, false);
  for (auto& view : views_)
    if (view.plan.rerun_reason)
      view.query = planner_->prepare(view.defined.body.at("query"), "", std::nullopt);
}

std::vector<restarted_view> define_views(sqlite::connection& db, const view_schema& schema,
                                         const std::vector<const stored_view*>& views,
                                         const former_definitions& redefined) {
  std::set<std::string> stale;
  for (const auto* view : views)
    if (define_view(db, *view)) stale.insert(view->name());

  const auto all = catalog{db}.all(kind::view);
  const auto is_affected = [&](const definition& view) {
    const bool follows_schemas = planner::is_sql(view.body.at("query"));
    return !stale.contains(view.name) &&
           std::ranges::any_of(sources_of(view), [&](const auto& source) {
             const auto former = redefined.find(source);
             if (former == redefined.end()) return stale.contains(source);
             return former->second.is_null() ||
                    (follows_schemas &&
                     !reads_as_before(schema, view.name, source, former->second));
           });
  };
  for (auto next = all.end(); (next = std::ranges::find_if(all, is_affected)) != all.end();)
    stale.insert(next->name);
  std::vector<restarted_view> restarted;
  for (const auto& view : all) {
    if (!stale.contains(view.name)) continue;
    restarted.push_back({view.name, holds_history(db, view.name)});
    set_holds_history(db, view.name, false);
    start_afresh(db, view);
  }
  return restarted;
}

}  // namespace millrace
