#include "app/cli/session.hpp"

#include <unistd.h>

#include "app/cli/json_lines.hpp"
#include "app/cli/table.hpp"
#include "app/cli/terminal.hpp"
#include "app/cli/values.hpp"
#include "app/cli/warning_sink.hpp"

namespace millrace::app {

std::vector<parameter> session::global_options() {
  return {
      {"-c,--config", "FILE", "The configuration (default: millrace.json)",
       [this](const auto& text) { files_.config_file = file_name(text); }},
      {"--db", "FILE", "The database, in place of the configuration's",
       [this](const auto& text) { files_.database = file_name(text); }},
      {"--json", "", "Print JSON Lines, even on a terminal", [this](auto&) { tables_ = false; }},
      {"--table", "", "Print a table, even into a pipe", [this](auto&) { tables_ = true; }},
  };
}

void session::with_output(const std::function<void(output&)>& body) const {
  const auto out = make_output();
  try {
    body(*out);
  } catch (const error& failure) {
    try {
      out->flush();
    } catch (const output_closed&) {
      throw error{failure};  // A failure must show, whether or not anyone reads the results.
    }
    throw;
  }
  out->flush();
}

void session::with_store(intent purpose,
                         const std::function<void(const store&, output&)>& body) const {
  with_store(configuration(), purpose, body);
}

void session::with_store(const config& settings, intent purpose,
                         const std::function<void(const store&, output&)>& body) const {
  auto opened = settings;
  // Every command warns of a definition that the file has replaced, even if it shows no other
  // warning.
  if (!opened.store.log_sink) opened.store.log_sink = std::make_shared<warning_sink>("MR2010");
  auto db = open_store(files_, std::move(opened), purpose, report);
  with_output([&](output& out) { body(db, out); });
  db.close();
}

void session::with_followed_store(const config& settings,
                                  const std::function<void(const store&, output&)>& body) const {
  exit_when_output_closes();
  with_store(settings, intent::follow, body);
}

bool session::shows_tables() const {
  return tables_.value_or(isatty(STDOUT_FILENO) == 1);
}

std::unique_ptr<output> session::make_output() const {
  if (shows_tables()) return std::make_unique<text_table>();
  return std::make_unique<json_lines>(isatty(STDOUT_FILENO) == 1);
}

}  // namespace millrace::app
