#pragma once

#include <string>

#include "app/cli/terminal.hpp"
#include "app/commands/output.hpp"

namespace millrace::app {

/// Prints an item a line, with one write for many lines.
class json_lines final : public output {
public:
  explicit json_lines(bool on_terminal) : on_terminal_{on_terminal} {}

  void write(const json::value& item) override {
    held_ += on_terminal_ ? printable(to_json(item)) : to_json(item);
    held_ += '\n';
    if (held_.size() >= max_held_bytes) flush();
  }

  void flush() override {
    print(held_);
    held_.clear();
  }

private:
  static constexpr std::size_t max_held_bytes = std::size_t{64} << 10;

  bool on_terminal_;
  std::string held_;
};

}  // namespace millrace::app
