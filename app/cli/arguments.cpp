#include "app/cli/arguments.hpp"

#include <algorithm>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include "app/cli/examples.hpp"
#include "app/cli/terminal.hpp"
#include "engine/text.hpp"

namespace millrace::app {
namespace {

constexpr int usage_status = 2;

void declare(CLI::App& parser, const parameter& wanted) {
  const auto take = [&wanted](const CLI::results_t& values) {
    for (const auto& value : values) try {
        wanted.take(value);
      } catch (const bad_argument& refusal) {
        throw CLI::ValidationError{wanted.names,
                                   "expected " + refusal.expected + ", not \"" + value + "\""};
      }
    return true;
  };
  if (wanted.names.starts_with('-') && wanted.value_name.empty()) {
    parser.add_flag_callback(wanted.names, [&wanted] { wanted.take({}); }, wanted.help);
    return;
  }
  auto* option = parser.add_option(wanted.names, take, wanted.help);
  option->type_name(wanted.value_name)->required(wanted.times == occurs::once);
  if (wanted.times == occurs::any_number) option->take_all();
}

std::string explain(const CLI::ParseError& failure, const CLI::App& parser,
                    const std::vector<command>& commands) {
  if (!parser.get_subcommands().empty())
    return failure.what() + ("; see `millrace " + parser.get_subcommands()[0]->get_name()) +
           " --help`";
  const auto unknown = parser.remaining();
  if (unknown.empty()) return failure.what() + std::string{"; see `millrace --help`"};
  if (unknown[0].starts_with('-'))
    return "unknown option " + unknown[0] + "; see `millrace --help`";
  std::vector<std::string> names(commands.size());
  std::ranges::transform(commands, names.begin(), &command::name);
  return "unknown command \"" + unknown[0] + "\"" + did_you_mean(unknown[0], names);
}

}  // namespace

int run_command_line(int argc, const char* const* argv, const std::vector<parameter>& globals,
                     const std::vector<command>& commands) {
  CLI::App parser{"Documents, their changes and always-current views, in one file.", "millrace"};
  parser.set_version_flag("--version", "millrace " MILLRACE_VERSION);
  parser.footer(examples_for("") +
                "`millrace COMMAND --help` has a command's options and examples.");
  parser.require_subcommand(1)->fallthrough();
  for (const auto& global : globals) declare(parser, global);
  for (const auto& each : commands) {
    auto* subparser = parser.add_subcommand(each.name, each.help)->group("Commands");
    subparser->footer(examples_for(each.name) +
                      "`millrace --help` lists the options that every command takes.");
    for (const auto& own : each.parameters) declare(*subparser, own);
  }

  try {
    parser.parse(argc, argv);
  } catch (const CLI::Success& help) {
    return parser.exit(help);
  } catch (const CLI::ParseError& failure) {
    report(explain(failure, parser, commands));
    return usage_status;
  }
  const auto name = parser.get_subcommands()[0]->get_name();
  try {
    std::ranges::find(commands, name, &command::name)->run();
  } catch (const bad_argument& refusal) {
    report("expected " + refusal.expected + "; see `millrace " + name + " --help`");
    return usage_status;
  }
  return 0;
}

}  // namespace millrace::app
