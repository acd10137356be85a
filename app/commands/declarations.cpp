#include "app/commands/declarations.hpp"

#include "app/commands/project.hpp"
#include "millrace/declarations.hpp"

namespace millrace::app {

config for_reading(config settings, const json::value& query, const std::string& from) {
  try {
    settings.store.views = views_needed(settings.model, settings.store, query, from);
  } catch (const error& failure) {
    throw with_file_at_fault(failure, settings);
  }
  settings.store.consumers.clear();
  settings.store.jobs.clear();
  return settings;
}

void keep_stored_schedules(options& settings, const std::function<void(std::string_view)>& notify) {
  for (const auto& [name, why] : kinds_that_unschedule(settings)) {
    settings.jobs.erase(name);
    notify(why.what());
  }
}

}  // namespace millrace::app
