#include "cdc/views/define.hpp"

#include <algorithm>
#include <set>

#include <boost/json/value_from.hpp>
#include <fmt/format.h>

#include "cdc/views/restatement.hpp"
#include "engine/json/writer.hpp"
#include "engine/model/tables.hpp"
#include "engine/query/planner/compile.hpp"
#include "engine/schema/shape.hpp"
#include "engine/storage/change_log.hpp"
#include "engine/text.hpp"

namespace millrace {
namespace {

void start_afresh(sqlite::connection& db, const definition& view, bool restates = false) {
  view_storage{db, number_of(view)}.clear();
  set_being_restated(db, view.name, restates);
  if (!restates) db.execute("DELETE FROM " + sql::quote_name(view.name));
  write_progress(db, view.name, {change_log{db}.head(), scan_cursor{0, first_rowid}});
}

// Returns whether the view is new or changed.
bool define_view(sqlite::connection& db, const stored_view& view) {
  catalog definitions{db};
  auto wanted = view.defined;
  std::int64_t highest = 0;
  for (const auto& other : definitions.all(kind::view)) {
    highest = std::max(highest, number_of(other));
    if (other.name != view.name()) continue;
    wanted.settings.as_object()["number"] = number_of(other);
    if (other.settings.as_object().contains(times_as_text) && json_equal(other.body, wanted.body))
      wanted.settings.as_object()[times_as_text] = true;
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

// SQL uses a schema only for its types, of which times have a format. `depth` ends the walk through
// a recursive schema.
bool has_same_types(const shape& before, const shape& after, int depth) {
  if (before.types() != after.types() || before.is_typed() != after.is_typed()) return false;
  for (const auto* format : {"date", "date-time"})
    if (before.has_format(format) != after.has_format(format)) return false;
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

void require_choice(const definition& view, const std::string& collection,
                    const view_schema& schema) {
  const auto chosen = on_expiry_of(view);
  if (!chosen)
    throw within(view, "",
                 {errc::bad_option,
                  fmt::format(R"(the view "{}" reads "{}", whose documents expire; give it )"
                              R"("onExpiry": "keep" or "retract")",
                              view.name, collection)});
  const auto compiled = std::ranges::find(schema.views(), view.name, &stored_view::name);
  if (chosen == on_expiry::keep && compiled != schema.views().end() && !compiled->plan.can_keep())
    throw within(view, "/onExpiry",
                 {errc::bad_option,
                  "only a plain view of groups, with no join, can keep history; keep the "
                  "totals in one such view, and do the rest in a view over it"});
}

}  // namespace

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
    if (auto current = view; current.settings.as_object().erase(times_as_text) > 0)
      catalog{db}.define(kind::view, current);
    start_afresh(db, view);
  }
  return restarted;
}

void upgrade_views(sqlite::connection& db, const std::set<std::string>& consumed) {
  catalog definitions{db};
  for (auto view : definitions.all(kind::view)) {
    if (!holds_history(db, view.name)) {
      start_afresh(db, view, consumed.contains(view.name));
      continue;
    }
    view.settings.as_object()[times_as_text] = true;
    definitions.define(kind::view, view);
  }
}

void require_expiry_choices(sqlite::connection& db, const view_schema& schema) {
  for (const auto& rule : catalog{db}.all(kind::retention))
    for (const auto& view : views_over(db, rule.name)) require_choice(view, rule.name, schema);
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
  set_being_restated(db, name, false);
  definitions.remove(kind::view, name);
}

}  // namespace millrace
