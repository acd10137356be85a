#include "app/commands/declarations.hpp"

#include <algorithm>

#include "actors/host.hpp"
#include "app/commands/project.hpp"
#include "engine/planner/compile.hpp"
#include "jobs/definitions.hpp"

namespace millrace::app {
namespace {

using view_map = std::map<std::string, view_definition>;

// Gives none if the file cannot be read, which opening it will explain.
template <class Read>
std::vector<definition> read_catalog(const options& settings, const Read& read) {
  if (is_missing(settings.path)) return {};
  try {
    const auto world = make_threaded_host();
    database_file file{{.path = settings.path, .read_only = true}, *world};
    const sqlite::snapshot one_state{file.writer()};
    return catalog{file.writer()}.installed() ? read(file.writer()) : std::vector<definition>{};
  } catch (const error&) {
    return {};
  }
}

// Only compiling a query tells a view's name from a column's, or from part of a word.
class view_picker {
public:
  explicit view_picker(const config& settings)
      : tables_{parse_model(settings.model), nullptr, *world_, settings.store.operators},
        stored_{read_catalog(settings.store, [](auto& db) { return catalog{db}.all(kind::view); })},
        others_{settings.store.views},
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
    return {tables_, views, *world_};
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

  // For a query that does not compile, those that it may read and that replace nothing, so that the
  // error names the real fault.
  std::set<std::string> sources_in(const json::value& query, const std::string& from) const {
    try {
      return planner::compile(query, all_.tables(), {.collection = from}).collections;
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

  std::shared_ptr<host> world_ = make_threaded_host();
  table_set tables_;
  std::vector<definition> stored_;
  view_map others_;
  view_map kept_;
  view_schema all_;
};

}  // namespace

config for_reading(config settings, const json::value& query, const std::string& from) {
  auto& views = settings.store.views;
  const auto is_mentioned = [text = to_json(query) + from](const auto& view) {
    return text.find(view.first) != std::string::npos;
  };
  try {
    views = std::ranges::any_of(views, is_mentioned) ? view_picker{settings}.pick(query, from)
                                                     : view_map{};
  } catch (const error& failure) {
    throw blame_file(failure, settings);
  }
  settings.store.consumers.clear();
  settings.store.jobs.clear();
  return settings;
}

void spare_schedules(options& settings, const std::function<void(std::string_view)>& notify) {
  if (settings.jobs.empty()) return;
  for (const auto& old :
       read_catalog(settings, [&](auto& db) { return jobs::unscheduling(db, settings.jobs); })) {
    settings.jobs.erase(old.name);
    notify(replaced_definition{kind::job, old}.what());
  }
}

}  // namespace millrace::app
