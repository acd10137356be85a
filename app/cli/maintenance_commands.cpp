#include "app/cli/maintenance_commands.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "app/cli/query_command.hpp"
#include "app/cli/spec.hpp"
#include "app/cli/terminal.hpp"
#include "app/cli/values.hpp"
#include "app/commands/maintenance.hpp"
#include "millrace/jobs.hpp"
#include "millrace/replication.hpp"

namespace millrace::app {
namespace {

parameter loss_option(data_loss& choice) {
  return {"--allow-data-loss", "", "Go ahead even if that destroys data",
          [&choice](auto&) { choice = data_loss::allow; }};
}

parameter file_parameter(std::string help, std::filesystem::path& file) {
  return {"FILE", "", std::move(help), [&file](auto& text) { file = file_name(text); },
          occurs::once};
}

// For the commands that would otherwise work on an empty store, and seem to succeed.
config existing_configuration(const session& cli) {
  auto settings = cli.configuration();
  if (is_missing(settings.store.path))
    throw error{errc::bad_input, "there is no database " + settings.store.path.string()};
  return settings;
}

struct bulk_request {
  std::string collection;
  std::string which;
  std::string changes;
  bulk_options options;

  intent purpose() const { return options.dry_run ? intent::read : intent::catch_up; }

  std::vector<parameter> parameters() {
    return {
        {"NAME", "", "The collection", [this](auto& text) { collection = text; }, occurs::once},
        {"WHICH", "", "A condition in SQL or JSON, or a SELECT that gives keys; or @FILE",
         [this](auto& text) { which = text; }, occurs::once},
        variable_option(options.externals),
        {"--limit", "N", "Take at most this many documents",
         [this](auto& text) { options.limit = whole_number(text, 1); }},
        {"--dry-run", "", "Only count the documents", [this](auto&) { options.dry_run = true; }}};
  }
};

command delete_command(const session& cli) {
  const auto request = std::make_shared<bulk_request>();
  const auto run = [=, &cli] {
    const auto which = read_condition(request->which);
    cli.with_store(request->purpose(), [&](const store& db, output& out) {
      write_result_of(db.collection(request->collection).remove_where(which, request->options),
                      out);
    });
  };
  return {"delete", "Remove the documents that a query picks", request->parameters(), run};
}

command update_command(const session& cli) {
  const auto request = std::make_shared<bulk_request>();
  auto parameters = request->parameters();
  parameters.push_back({"--set", "SPEC", "A JSON object of members and their expressions over $it",
                        [=](auto& text) { request->changes = text; }, occurs::once});
  const auto run = [=, &cli] {
    const auto which = read_condition(request->which);
    const auto changes = read_json(request->changes, "--set is a JSON object");
    if (!changes.is_object()) throw bad_argument{"a JSON object after --set"};
    cli.with_store(request->purpose(), [&](const store& db, output& out) {
      const auto target = db.collection(request->collection);
      write_result_of(target.update_where(which, changes.get_object(), request->options), out);
    });
  };
  return {"update", "Set members in the documents that a query picks", std::move(parameters), run};
}

void run_migration(const session& cli, const migration_options& how) {
  const auto settings = cli.files().database ? existing_configuration(cli) : cli.configuration();
  std::vector<migration_step> steps;
  cli.with_output([&](output& out) { steps = migrate_project(settings, how, out); });
  if (steps.empty())
    report("there is nothing to migrate");
  else if (!how.dry_run)
    cli.with_store(settings, intent::catch_up, [](const store& db, output&) { db.catch_up(); });
  else if (std::ranges::any_of(steps, &migration_step::loses_data))
    report("this loses data, so it needs --allow-data-loss");
}

command migrate_command(const session& cli) {
  const auto how = std::make_shared<migration_options>();
  return {"migrate",
          "Bring the database to the configuration's model",
          {{"--dry-run", "", "Try it and print the plan, but change nothing",
            [=](auto&) { how->dry_run = true; }},
           loss_option(how->data_loss)},
          [=, &cli] { run_migration(cli, *how); }};
}

// Copies the file without opening a store, since a backup is most wanted when the model has changed
// and the file has yet to be migrated.
command backup_command(const session& cli) {
  const auto file = std::make_shared<std::filesystem::path>();
  const auto run = [=, &cli] {
    const auto settings = existing_configuration(cli);
    cli.with_output([&](output& out) { back_up(settings, *file, out); });
  };
  return {"backup",
          "Copy the database, even while it is being written",
          {file_parameter("The new file", *file)},
          run};
}

command restore_command(const session& cli) {
  const auto file = std::make_shared<std::filesystem::path>();
  const auto run = [=, &cli] {
    cli.with_output([&](output& out) { restore_project(cli.configuration(), *file, out); });
  };
  return {"restore", "Make the database from a backup", {file_parameter("The backup", *file)}, run};
}

struct drop_request {
  std::string what;
  std::string name;
  data_loss history = data_loss::refuse;

  void apply(const store& db) const {
    if (what == "view") db.drop_view(name, history);
    if (what == "consumer") db.consumer(name).drop();
    if (what == "schedule") db.jobs().drop_schedule(name);
    if (what == "trigger") db.jobs().drop_trigger(name);
    if (what == "retention") db.drop_retention(name);
    if (what == "source") inbox{db}.drop(name);
  }

  bool is_declared(const options& settings) const {
    if (what == "view") return settings.views.contains(name);
    if (what == "consumer") return settings.consumers.contains(name);
    if (what == "source") return false;
    if (what == "retention") return settings.retain.contains(name);
    const auto kind = settings.jobs.find(name);
    return kind != settings.jobs.end() &&
           (what == "schedule" ? kind->second.schedule.has_value() : kind->second.on.has_value());
  }
};

// The store opens with nothing declared, since the definition to be dropped might make it fail to
// open.
void run_drop(const session& cli, const drop_request& request) {
  auto settings = existing_configuration(cli);
  const bool is_declared = request.is_declared(settings.store);
  settings.store.views.clear();
  settings.store.consumers.clear();
  settings.store.jobs.clear();
  settings.store.retain.clear();
  cli.with_store(settings, intent::catch_up, [&](const store& db, output& out) {
    request.apply(db);
    out.write(json::object{{"dropped", request.name}});
  });
  if (is_declared)
    report(fmt::format("{} still has it; remove it there, or it will start afresh",
                       settings.file.string()));
}

command drop_command(const session& cli) {
  const auto request = std::make_shared<drop_request>();
  const std::string kinds = "view, consumer, schedule, trigger, retention or source";
  const auto take_kind = [=](const std::string& text) {
    const std::array known{"view", "consumer", "schedule", "trigger", "retention", "source"};
    if (std::ranges::count(known, text) == 0) throw bad_argument{kinds};
    request->what = text;
  };
  return {"drop",
          "Remove a definition from the database",
          {{"WHAT", "", kinds, take_kind, occurs::once},
           {"NAME", "", "Its name", [=](auto& text) { request->name = text; }, occurs::once},
           loss_option(request->history)},
          [=, &cli] { run_drop(cli, *request); }};
}

// A table for each part that has anything to say.
void show_status(const session& cli, const json::object& status) {
  for (const auto& part : status) {
    const auto rows =
        part.value().is_array() ? part.value().get_array() : json::array(1, part.value());
    if (rows.empty()) continue;
    print(
        fmt::format("{}{}:\n", &part == status.begin() ? "" : "\n", std::string_view{part.key()}));
    cli.with_output([&](output& out) {
      for (const auto& row : rows) {
        if (row.is_string())
          print(printable(row.get_string()) + '\n');
        else
          out.write(row);
      }
    });
  }
}

command status_command(const session& cli) {
  const auto body = [&cli](const store& db, output& out) {
    if (cli.shows_tables())
      show_status(cli, db.status());
    else
      out.write(db.status());
  };
  return {"status", "Print sizes, lags, queues, and what needs attention", {}, [=, &cli] {
            cli.with_store(intent::read, body);
          }};
}

}  // namespace

std::vector<command> maintenance_commands(const session& cli) {
  return {delete_command(cli),  update_command(cli), migrate_command(cli), backup_command(cli),
          restore_command(cli), drop_command(cli),   status_command(cli)};
}

}  // namespace millrace::app
