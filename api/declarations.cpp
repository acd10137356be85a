#include "millrace/declarations.hpp"

#include <algorithm>

#include "actors/actor_host.hpp"
#include "engine/query/binder/bind.hpp"
#include "engine/query/planner/compile.hpp"
#include "jobs/definitions.hpp"

namespace millrace {
namespace {

using view_map = std::map<std::string, view_definition>;

// Returns nothing if the file cannot be read. The open that follows reports why.
template <class Read>
std::vector<definition> read_catalog(const options& settings, const Read& read) {
  const auto env = host_for_caller();
  if (!env->files().info(settings.path)) return {};
  try {
    database_file file{{.path = settings.path, .read_only = true}, *env};
    const sqlite::snapshot one_state{file.writer()};
    return catalog{file.writer()}.installed() ? read(file.writer()) : std::vector<definition>{};
  } catch (const error&) {
    return {};
  }
}

// Only compiling a query tells a view's name from a column's, or from part of a word.
class view_picker {
public:
  view_picker(const json::value& model, const options& settings)
      : tables_{parse_model(model), nullptr, *env_, settings.operators},
        stored_{read_catalog(settings, [](auto& db) { return catalog{db}.all(kind::view); })},
        others_{settings.views},
        all_{schema_with(others_)} {}

  view_map pick(const json::value& query, const std::string& from) && {
    keep(from);
    if (!query.is_null()) keep_sources(query, from);
    for (std::size_t count = 0; std::exchange(count, kept_.size()) != kept_.size();) keep_broken();
    return std::move(kept_);
  }

private:
  view_schema schema_with(const view_map& declared) const {
    auto views = stored_;
    std::erase_if(views, [&](const auto& view) { return declared.contains(view.name); });
    for (const auto& [name, view] : declared) views.push_back(definition_of(name, view));
    return {tables_, views, *env_};
  }

  void keep(const std::string& name) {
    if (auto view = others_.extract(name))
      keep_sources(kept_.insert(std::move(view)).position->second.query, "");
  }

  void keep_sources(const json::value& query, const std::string& from) {
    for (const auto& name : sources_in(query, from)) keep(name);
  }

  void keep_broken() {
    const auto is_changed = [&](const definition& view) {
      return kept_.contains(view.name) &&
             definition_of(view.name, kept_.at(view.name)).body != view.body;
    };
    if (std::ranges::none_of(stored_, is_changed)) return;
    const auto changed = schema_with(kept_);
    for (const auto& [name, why] : changed.refused()) keep(name);
  }

  // For a query that does not compile: the views that it may read, unless they would replace one in
  // the file. With those declared, the error names the real fault, and not a missing view.
  std::set<std::string> sources_in(const json::value& query, const std::string& from) const {
    try {
      const auto& tables = all_.tables();
      if (!planner::is_sql(query)) return planner::compile(query, tables, {from}).collections;
      return collections_in(relational::bind_select(
          query.get_string(), planner::options_for(tables, {}),
          [&](const std::string& name) { return &tables.at(name).model(); }));
    } catch (const error&) {
      std::set<std::string> names;
      const auto text = to_json(query);
      for (const auto& [name, view] : others_)
        if (text.find(name) != std::string::npos &&
            (all_.refused().contains(name) ||
             std::ranges::count(stored_, name, &definition::name) == 0))
          names.insert(name);
      return names;
    }
  }

  std::shared_ptr<actor_host> env_ = host_for_caller();
  table_set tables_;
  std::vector<definition> stored_;
  view_map others_;
  view_map kept_;
  view_schema all_;
};

}  // namespace

view_map views_needed(const json::value& model, const options& settings, const json::value& query,
                      const std::string& from) {
  const auto is_mentioned = [text = to_json(query) + from](const auto& view) {
    return text.find(view.first) != std::string::npos;
  };
  if (std::ranges::none_of(settings.views, is_mentioned)) return {};
  return view_picker{model, settings}.pick(query, from);
}

std::map<std::string, error> kinds_that_unschedule(const options& settings) {
  std::map<std::string, error> kinds;
  if (settings.jobs.empty()) return kinds;
  for (const auto& old :
       read_catalog(settings, [&](auto& db) { return jobs::unscheduling(db, settings.jobs); }))
    kinds.emplace(old.name, replaced_definition{kind::job, old});
  return kinds;
}

}  // namespace millrace
