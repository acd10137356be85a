#pragma once

#include <mutex>

#include <spdlog/sinks/base_sink.h>

#include "app/cli/terminal.hpp"

namespace millrace::app {

/// Shows the store's warnings and errors on standard error, or those that start with `prefix`.
class warning_sink final : public spdlog::sinks::base_sink<std::mutex> {
public:
  explicit warning_sink(std::string prefix = {}) : prefix_{std::move(prefix)} {
    set_level(spdlog::level::warn);
  }

private:
  void sink_it_(const spdlog::details::log_msg& message) override {
    const std::string_view text{message.payload.data(), message.payload.size()};
    if (text.starts_with(prefix_)) report(text);
  }
  void flush_() override {}

  std::string prefix_;
};

}  // namespace millrace::app
