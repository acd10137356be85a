#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "app/cli/arguments.hpp"
#include "app/commands/project.hpp"

namespace millrace::app {

/// One run of the program: its global options, and the output and store that they choose.
class session {
public:
  std::vector<parameter> global_options();

  const project& files() const { return files_; }

  /// Runs `body`, and prints what it wrote even if it then fails.
  void with_output(const std::function<void(output&)>& body) const;

  /// As `with_output`, with the store open. The output comes before the wait for views at close.
  void with_store(intent purpose, const std::function<void(const store&, output&)>& body) const;

  /// The same, for a command that needs the configuration too.
  config configuration() const { return load_config(files_.config_file, files_.database); }
  void with_store(const config& settings, intent purpose,
                  const std::function<void(const store&, output&)>& body) const;

  /// The same, for a command that follows changes. It creates the database if that is missing, so
  /// that it sees the writes of a command that starts later.
  void with_followed_store(const config& settings,
                           const std::function<void(const store&, output&)>& body) const;

  bool shows_tables() const;

private:
  std::unique_ptr<output> make_output() const;

  project files_;
  std::optional<bool> tables_;
};

}  // namespace millrace::app
