#include "app/commands/maintenance.hpp"

#include "engine/text.hpp"

namespace millrace::app {
namespace {

void write_file_made(const std::filesystem::path& file, output& out) {
  out.write(json::object{{"file", valid_utf8(file.string())}, {"bytes", file_size(file)}});
}

}  // namespace

std::vector<migration_step> migrate_project(const config& settings, const migration_options& how,
                                            output& out) {
  std::vector<migration_step> steps;
  try {
    steps = migrate(settings.model, settings.store, how);
  } catch (const error& failure) {
    throw with_file_at_fault(failure, settings);
  }
  for (const auto& step : steps)
    out.write(json::object{{"action", step.action},
                           {"name", step.name},
                           {"documents", step.documents},
                           {"changed", step.changed},
                           {"detail", step.detail}});
  return steps;
}

void back_up(const config& settings, const std::filesystem::path& file, output& out) {
  backup(settings.store.path, file);
  write_file_made(file, out);
}

void restore_project(const config& settings, const std::filesystem::path& file, output& out) {
  restore(file, settings.store.path);
  write_file_made(settings.store.path, out);
}

void write_result_of(const bulk_result& result, output& out) {
  out.write(json::object{{"matched", result.matched}, {"changed", result.changed}});
}

}  // namespace millrace::app
