#include "app/cli/commands.hpp"

#include <boost/algorithm/string/split.hpp>

#include "app/cli/jobs_command.hpp"
#include "app/cli/load_command.hpp"
#include "app/cli/maintenance_commands.hpp"
#include "app/cli/progress_bar.hpp"
#include "app/cli/query_command.hpp"
#include "app/cli/stream_commands.hpp"
#include "app/cli/terminal.hpp"
#include "app/cli/values.hpp"
#include "app/cli/watch_command.hpp"
#include "app/commands/apply.hpp"
#include "app/commands/create.hpp"
#include "app/commands/declarations.hpp"
#include "app/commands/import.hpp"
#include "app/commands/read.hpp"
#include "app/sim/scenario.hpp"
#include "engine/text.hpp"

namespace millrace::app {
namespace {

parameter positional(std::string name, std::string help, std::string& value) {
  return {std::move(name), "", std::move(help), [&](auto& text) { value = text; }, occurs::once};
}

struct input_arguments {
  std::filesystem::path file = "-";
  std::string encoding;
  bool round = false;

  parameter file_parameter(occurs times) {
    return {"FILE", "", "The file, or - for standard input",
            [this](auto& text) { file = file_name(text); }, times};
  }

  parameter encoding_option() {
    return {"--encoding", "NAME", "The file's encoding, such as windows-1252 (default: UTF-8)",
            [this](auto& text) { encoding = text; }};
  }

  parameter round_option() {
    return {"--round", "", "Round a number that has too many digits, in place of refusing it",
            [this](auto&) { round = true; }};
  }
};

file_format format_named(const std::string& name) {
  if (name == "json") return file_format::json;
  if (name == "jsonl") return file_format::json_lines;
  if (name == "csv") return file_format::csv;
  throw bad_argument{"json, jsonl or csv"};
}

char delimiter_named(const std::string& name) {
  if (name == "tab" || name == "\\t") return '\t';
  if (!can_delimit(name)) throw bad_argument{"one character, or tab"};
  return name[0];
}

char decimal_mark_named(const std::string& name) {
  if (name != "." && name != ",") throw bad_argument{". or ,"};
  return name[0];
}

date_order date_order_named(const std::string& name) {
  if (name != "dmy" && name != "mdy") throw bad_argument{"dmy or mdy"};
  return name == "dmy" ? date_order::day_first : date_order::month_first;
}

bool yes_or_no(const std::string& word) {
  if (word != "yes" && word != "no") throw bad_argument{"yes or no"};
  return word == "yes";
}

std::vector<std::string> column_names(const std::string& list) {
  if (list.empty() || valid_utf8(list) != list) throw bad_argument{"names, with commas between"};
  std::vector<std::string> names;
  boost::split(names, list, [](char c) { return c == ','; });
  return names;
}

command init_command(const session& cli) {
  return {"init", "Write a starter model and configuration", {}, [&cli] {
            cli.with_output([&](output& out) { create_project(cli.files(), out); });
          }};
}

void run_import(const session& cli, const input_arguments& source, import_request request) {
  if (!request.file.csv.text.empty() && !request.create)
    throw bad_argument{"--create with --text, since otherwise the schema gives the types"};
  request.file.round = source.round;
  text_input input{source.file, source.encoding};
  std::vector<std::string> notes;
  const auto with_bar = [&](const auto& work) {
    progress_bar bar;
    request.on_progress = [&](const auto& done) { bar.show(done.documents, done.fraction); };
    notes = work();
  };
  if (request.create && !has_collection(cli.files(), request.collection))
    cli.with_output([&](output& out) {
      with_bar([&] { return import_new(cli.files(), input, request, out); });
    });
  else
    cli.with_store(intent::write, [&](const store& db, output& out) {
      with_bar([&] { return import_documents(db, input, request, out); });
    });
  std::ranges::for_each(notes, report);
}

command import_command(const session& cli) {
  const auto source = std::make_shared<input_arguments>();
  const auto request = std::make_shared<import_request>();
  auto& csv = request->file.csv;
  std::vector<parameter> parameters{
      positional("NAME", "The collection", request->collection),
      source->file_parameter(occurs::once),
      {"--create", "", "Add the collection if it is missing, with a schema inferred from the file",
       [=](auto&) { request->create = true; }},
      {"--batch", "N", "Commit every N documents (default: all or nothing)",
       [=](auto& text) { request->batch = whole_number(text, 1); }},
      {"--format", "FORMAT", "json, jsonl or csv (default: by the file's name or start)",
       [=](auto& text) { request->file.format = format_named(text); }},
      {"--new-keys", "", "Allocate keys, in place of those that the file has in _key",
       [=](auto&) { request->new_keys = true; }},
      source->encoding_option(),
      source->round_option(),
      {"--delimiter", "CHAR", "What separates CSV cells (default: as in the header)",
       [&csv](auto& text) { csv.delimiter = delimiter_named(text); }},
      {"--decimal", "CHAR", "The decimal mark in CSV numbers: . or ,",
       [&csv](auto& text) { csv.decimal_mark = decimal_mark_named(text); }},
      {"--date-order", "ORDER", "dmy or mdy, for CSV dates such as 01/02/2024",
       [&csv](auto& text) { csv.dates = date_order_named(text); }},
      {"--quotes", "ANSWER", "Whether quotes enclose CSV cells: yes, or no if they are only text",
       [&csv](auto& text) { csv.quotes = yes_or_no(text); }},
      {"--columns", "A,B", "The names of the columns, for a CSV file with no header",
       [&csv](auto& text) { csv.columns = column_names(text); }},
      {"--text", "COLUMN", "A CSV column that --create keeps as text; may be repeated",
       [&csv](auto& text) { csv.text.push_back(text); }, occurs::any_number},
      {"--missing", "TEXT", "A CSV cell that is no value, or COLUMN=TEXT for text; may be repeated",
       [&csv](auto& text) { csv.missing.push_back(text); }, occurs::any_number},
      {"--header-line", "N", "The line of the CSV header; those above it are skipped",
       [&csv](auto& text) { csv.header_line = whole_number(text, 1); }},
      {"--keep-totals", "", "Import a CSV row even if it totals those above it",
       [&csv](auto&) { csv.keep_totals = true; }},
  };
  return {"import", "Insert documents from a JSON array, JSON Lines or CSV", std::move(parameters),
          [=, &cli] { run_import(cli, *source, *request); }};
}

command apply_command(const session& cli) {
  const auto source = std::make_shared<input_arguments>();
  const auto run = [=, &cli] {
    text_input input{source->file, source->encoding};
    digit_check digits{source->round};
    cli.with_store(intent::write, [&](const store& db, output& out) {
      try {
        apply_lines(db, input, digits, out);
      } catch (const output_closed&) {
        throw output_closed{.work_left = true};
      }
    });
    if (digits.note()) report(*digits.note());
  };
  return {"apply",
          "Run one transaction for each line",
          {source->file_parameter(occurs::at_most_once), source->encoding_option(),
           source->round_option()},
          run};
}

command export_command(const session& cli) {
  const auto name = std::make_shared<std::string>();
  const auto body = [=](const store& db, output& out) { export_documents(db, *name, out); };
  return {"export",
          "Print a collection's documents",
          {positional("NAME", "The collection", *name)},
          [=, &cli] { cli.with_store(intent::read, body); }};
}

command get_command(const session& cli) {
  const auto name = std::make_shared<std::string>();
  const auto key = std::make_shared<std::string>();
  const auto body = [=](const store& db, output& out) { get_document(db, *name, *key, out); };
  return {"get",
          "Print one document",
          {positional("NAME", "The collection", *name), positional("KEY", "Its key", *key)},
          [=, &cli] { cli.with_store(intent::read, body); }};
}

command view_command(const session& cli) {
  const auto name = std::make_shared<std::string>();
  const auto show = std::make_shared<decltype(&read_view)>(read_view);
  std::vector<parameter> parameters{
      positional("NAME", "The view", *name),
      {"--explain", "", "Print how it is kept current", [=](auto&) { *show = explain_view; }},
      {"--skipped", "", "Print the errors of the documents that it leaves out",
       [=](auto&) { *show = list_skipped; }}};
  const auto body = [=](const store& db, output& out) { (*show)(db, *name, out); };
  return {"view", "Print a view's current rows", std::move(parameters), [=, &cli] {
            cli.with_store(for_reading(cli.configuration(), nullptr, *name), intent::catch_up,
                           body);
          }};
}

command views_command(const session& cli) {
  return {"views", "List the views, and how far each has got", {}, [&cli] {
            cli.with_store(intent::catch_up, list_views);
          }};
}

command check_command(const session& cli) {
  return {"check", "Verify the file, and compare each view with a recompute", {}, [&cli] {
            cli.with_store(intent::catch_up, check_store);
          }};
}

run_plan plan_named(const std::string& text) {
  try {
    return run_plan::parse(text);
  } catch (const error&) {
    throw bad_argument{"a whole number, or the plan that a failed run printed"};
  }
}

command sim_command(const session& cli) {
  const auto request = std::make_shared<sim_request>();
  std::vector<parameter> parameters{
      {"--seed", "N", "The first seed, or a plan to replay",
       [=](auto& text) { request->first = plan_named(text); }, occurs::once},
      {"--runs", "K", "How many seeds to run (default: 1)",
       [=](auto& text) { request->runs = whole_number(text, 1); }},
      {"--twice", "", "Run each seed twice, and compare the traces",
       [=](auto&) { request->twice = true; }},
      {"--events", "", "Add each run's events", [=](auto&) { request->events = true; }},
  };
  return {
      "sim", "Check Millrace against a plain model, under seeded faults", std::move(parameters),
      [=, &cli] { cli.with_output([&](output& out) { run_simulations(*request, out, report); }); }};
}

}  // namespace

std::vector<command> all_commands(const session& cli) {
  std::vector<command> all{init_command(cli),    import_command(cli),    export_command(cli),
                           get_command(cli),     apply_command(cli),     query_command(cli),
                           load_command(cli),    view_command(cli),      views_command(cli),
                           changes_command(cli), consumers_command(cli), jobs_command(cli),
                           work_command(cli),    serve_command(cli),     check_command(cli),
                           watch_command(cli),   sim_command(cli)};
  std::ranges::move(maintenance_commands(cli), std::back_inserter(all));
  return all;
}

}  // namespace millrace::app
