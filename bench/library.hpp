#pragma once

#include "bench/harness.hpp"

// A lending library, for the workloads that no peer defines: members, their loans, and a view.
namespace millrace::bench {

class library {
public:
  static constexpr std::size_t loans_each = 10;

  /// The sizes, in loans, at which it is measured.
  static constexpr std::array<std::size_t, 2> sizes{100'000, 1'000'000};

  /// Has the program import that many loans, at the default settings.
  library(options settings, std::size_t loans);

  /// Writes the configuration again, as `members` now stands.
  void configure() const;

  store open() const;

  /// Runs the program, and returns how many lines it printed, its seconds and its peak memory.
  struct run_figures {
    std::size_t lines;
    double seconds;
    long peak_mb;
  };
  run_figures run(std::vector<std::string> words) const;

  std::size_t member_at(std::size_t i) const;
  static std::string email_of(std::size_t member);

  const options settings;
  const std::size_t loans;
  json::object members;
  const std::filesystem::path config;
  run_figures importing{};
};

}  // namespace millrace::bench
