#include "setup/declared_readers.hpp"

#include <fmt/format.h>

#include "engine/storage/expiry.hpp"
#include "jobs/triggers.hpp"

namespace millrace {
namespace {

// A trigger is left out together with its kind of job.
bool is_replaced_trigger(const std::string& consumer, const admission& admitted) {
  return std::ranges::any_of(admitted.replaced(), [&](const replaced_definition& old) {
    return old.kind == kind::job && consumer == jobs::trigger_name(old.wanted.name);
  });
}

}  // namespace

declared_readers::declared_readers(const table_set& model, const options& settings,
                                   environment& env)
    : model_{model}, env_{env}, settings_{jobs::with_triggers(settings)} {
  for (const auto& [name, rule] : settings_.retain)
    retained_.push_back(definition_of(name, rule, model));
  if (const auto* named = std::get_if<std::vector<std::string>>(&settings_.capture))
    for (const auto& name : *named) captured_.push_back(model.at(name).name());
  else if (std::get<bool>(settings_.capture))
    captured_ = model.names();
  for (const auto& [name, consumer] : settings_.consumers) {
    const auto& selected = selections_.try_emplace(name, name, consumer, model).first->second;
    for (const auto& source : selected.sources())
      if (model.find(source) != nullptr) captured_.push_back(source);
  }
  // In a file that exists, a view may read others that are only declared there.
  if (env.files().is_missing(settings.path)) compile_views({}, settings_.views);
}

std::vector<restarted_view> declared_readers::define(sqlite::connection& db,
                                                     const former_definitions& redefined,
                                                     admission& admitted) {
  auto declared = settings_.views;
  std::erase_if(declared, [&](const auto& view) {
    return !admitted.admit(db, kind::view, definition_of(view.first, view.second));
  });
  const auto views = compile_views(catalog{db}.all(kind::view), declared);
  define_capture(db, views);
  auto restarted = define_views(db, *views_, views, redefined);

  for (const auto& rule : retained_)
    if (admitted.admit(db, kind::retention, rule)) catalog{db}.define(kind::retention, rule);
  require_expiry_choices(db, *views_);
  ensure_expiry_indexes(db, model_);

  define_consumers(db, admitted);
  return restarted;
}

void declared_readers::verify(sqlite::connection& db) {
  catalog definitions{db};
  compile_views(definitions.installed() ? definitions.all(kind::view) : std::vector<definition>{},
                settings_.views);
}

// Returns the declared views, and throws for one that does not compile.
std::vector<const stored_view*> declared_readers::compile_views(
    std::vector<definition> stored, const std::map<std::string, view_definition>& declared) {
  std::set<std::string> changed;
  std::erase_if(stored, [&](const definition& view) {
    const auto found = declared.find(view.name);
    if (found == declared.end()) return false;
    if (definition_of(view.name, found->second).body != view.body) changed.insert(view.name);
    return true;
  });
  for (const auto& [name, view] : declared) stored.push_back(definition_of(name, view));
  views_.emplace(model_, stored, env_);
  for (const auto& [name, refusal] : views_->refused())
    if (declared.contains(name)) throw error{refusal};
  const auto is_changed = [&](const std::string& name) { return changed.contains(name); };
  for (const auto& view : stored)
    if (const auto broken = views_->refused().find(view.name);
        broken != views_->refused().end() && std::ranges::any_of(sources_of(view), is_changed))
      throw error{
          broken->second.code(),
          fmt::format(
              "the change would break the view \"{}\" in the file; declare that too, with a query "
              "that fits: {}",
              view.name, broken->second.reason()),
          broken->second.details()};
  std::vector<const stored_view*> own;
  for (const auto& view : views_->views()) {
    if (!declared.contains(view.name())) continue;
    if (const auto& why = view.plan.rerun_reason; why && declared.at(view.name()).incremental)
      throw within(view.defined, "/query", *why);
    own.push_back(&view);
  }
  return own;
}

void declared_readers::define_capture(sqlite::connection& db,
                                      const std::vector<const stored_view*>& views) const {
  auto captured = captured_;
  for (const auto* view : views) std::ranges::copy(*view->table.made_from, back_inserter(captured));
  for (const auto& name : captured) {
    catalog{db}.define(kind::capture, {name, true});
    db.execute(sql::create_guards(name));
  }
}

void declared_readers::define_consumers(sqlite::connection& db, admission& admitted) const {
  for (const auto& [name, consumer] : settings_.consumers) {
    if (is_replaced_trigger(name, admitted)) continue;
    const auto& selected = selections_.at(name);
    selected.require_sources(db, consumer.start);
    try {
      consumer_table::define(db, name, consumer, selected.sources());
    } catch (const replaced_definition& refused) {
      if (admitted.admit(db, refused.kind, refused.wanted))
        consumer_table::define(db, name, consumer, selected.sources());
    }
  }
}

}  // namespace millrace
