#include "cdc/views/tree.hpp"

#include <set>

#include <fmt/format.h>

#include "engine/json/writer.hpp"
#include "engine/query/planner/compile.hpp"
#include "engine/text.hpp"

namespace millrace {
namespace {

// Maps each view to one view of its tree, which stands for that tree.
std::map<std::string, std::string> tree_names(const std::vector<definition>& views) {
  std::map<std::string, std::string> trees;
  for (const auto& view : views) trees[view.name] = view.name;
  for (const auto& view : views)
    for (const auto& source : sources_of(view)) {
      if (!trees.contains(source)) continue;
      const auto from = trees[source];
      const auto into = trees[view.name];
      for (auto& entry : trees)
        if (entry.second == from) entry.second = into;
    }
  return trees;
}

// What SQL means depends on the schemas, so only the file's own model may maintain it.
std::optional<error> misfit(sqlite::connection& db, const stored_view& view,
                            const table_set& tables) {
  if (!planner::is_sql(view.defined.body.at("query"))) return std::nullopt;
  for (const auto& source : view.plan.collections()) {
    const auto stored = catalog{db}.find(kind::collection, source);
    if (stored && !json_equal(stored->body, tables.at(source).model().definition))
      return error{
          errc::superseded,
          fmt::format("the file has a different definition of \"{}\"; reopen with that model",
                      source)};
  }
  return std::nullopt;
}

}  // namespace

view_tree::view_tree(std::shared_ptr<const view_schema> schema,
                     std::vector<const stored_view*> views, std::int64_t version)
    : schema_{std::move(schema)}, views_{std::move(views)}, version_{version} {
  std::set<std::string> all;
  for (const auto* view : views_)
    all.insert(view->table.made_from->begin(), view->table.made_from->end());
  collections_.assign(all.begin(), all.end());
}

std::size_t view_tree::index_of(std::string_view view) const {
  return static_cast<std::size_t>(std::ranges::find(views_, view, &stored_view::name) -
                                  views_.begin());
}

// The view and all that it reads, in the tree's order.
std::vector<std::size_t> view_tree::views_under(std::size_t view) const {
  std::set<std::size_t> found{view};
  for (auto next = view + 1; next-- > 0;)
    if (found.contains(next))
      for (const auto& source : views_[next]->plan.original.collections)
        if (const auto index = index_of(source); index < views_.size()) found.insert(index);
  return {found.begin(), found.end()};
}

std::chrono::milliseconds view_tree::throttle() const {
  return std::ranges::min(views_, {}, &stored_view::throttle)->throttle();
}

bool view_tree::can_fold(std::size_t view, bool has_reader) const {
  const auto& plan = views_[view]->plan;
  return !plan.rerun_reason && !plan.has_joins() && (has_reader || !plan.circuit) &&
         views_under(view).size() == 1;
}

bool view_tree::has_circuit() const {
  return std::ranges::any_of(views_,
                             [](const auto* view) { return view->plan.circuit != nullptr; });
}

tree_progress view_tree::progress(sqlite::connection& db) const {
  if (catalog{db}.version() != version_)
    throw error{errc::superseded, "the views in the file have been redefined"};
  tree_progress all{std::numeric_limits<log_position>::max()};
  for (const auto* view : views_) {
    const auto own = read_progress(db, view->name());
    all.position = std::min(all.position, own.position);
    all.backfilling.push_back(own.backfill.has_value());
    if (const auto due = view->clock(db).due) all.due = std::min(*due, all.due.value_or(*due));
  }
  return all;
}

void view_tree::require_sound(sqlite::connection& db, std::size_t view) const {
  for (const auto under : views_under(view))
    require_answer(views_[under]->plan, views_[under]->storage(db));
}

void view_tree::read(sqlite::connection& db, std::size_t view, item_visitor visit) const {
  for (const auto under : views_under(view))
    if (under != view) require_answer(views_[under]->plan, views_[under]->storage(db));
  read_answer(views_[view]->plan, views_[view]->storage(db), visit);
}

const std::shared_ptr<const view_tree>& view_forest::tree_of(std::string_view view) const {
  std::vector<std::string> names;
  for (const auto& tree : trees) {
    if (tree->index_of(view) < tree->views().size()) return tree;
    for (const auto* other : tree->views()) names.push_back(other->name());
  }
  if (const auto found = unfit.find(std::string{view}); found != unfit.end())
    throw error{found->second};
  throw error{errc::unknown_collection,
              "there is no view " + excerpt(json::value(view)) + did_you_mean(view, names)};
}

error without_cause(std::string_view view, const error& failure) {
  const auto code = failure.code();
  if (code == errc::view_behind || code == errc::superseded || code == errc::database)
    return failure;
  return {code,
          fmt::format("a document makes the view \"{}\" fail; read it with no profile to see which",
                      view)};
}

view_forest load_views(sqlite::connection& db, const table_set& model, environment& env) {
  catalog file{db};
  const bool is_installed = file.installed();
  const auto definitions = is_installed ? file.all(kind::view) : std::vector<definition>{};
  const auto schema = std::make_shared<const view_schema>(model, definitions, env);
  view_forest forest{is_installed ? file.version() : 0, schema};
  const auto trees = tree_names(definitions);

  std::map<std::string, error> broken;  // By tree.
  for (const auto& [name, refusal] : schema->refused()) broken.emplace(trees.at(name), refusal);
  std::map<std::string, std::vector<const stored_view*>> members;
  for (const auto& view : schema->views()) {
    if (auto refusal = misfit(db, view, schema->tables()))
      broken.emplace(trees.at(view.name()), *refusal);
    members[trees.at(view.name())].push_back(&view);
  }
  for (const auto& [view, tree] : trees)
    if (broken.contains(tree)) forest.unfit.emplace(view, broken.at(tree));
  for (auto& [tree, views] : members)
    if (!broken.contains(tree))
      forest.trees.push_back(std::make_shared<view_tree>(schema, std::move(views), forest.version));
  return forest;
}

}  // namespace millrace
