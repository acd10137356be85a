#pragma once

#include <mutex>

#include <spdlog/sinks/base_sink.h>

#include "app/cli/terminal.hpp"

namespace millrace::app {

/// Shows the store's warnings and errors on standard error.
class warning_sink final : public spdlog::sinks::base_sink<std::mutex> {
public:
  warning_sink() { set_level(spdlog::level::warn); }

private:
  void sink_it_(const spdlog::details::log_msg& message) override {
    report({message.payload.data(), message.payload.size()});
  }
  void flush_() override {}
};

}  // namespace millrace::app
