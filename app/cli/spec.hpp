#pragma once

#include <fmt/format.h>

#include "app/input/text_input.hpp"
#include "millrace/error.hpp"

namespace millrace::app {

/// The argument itself, or the text of the file that it names as `@FILE` or `-`.
inline std::string text_of(const std::string& argument) {
  if (argument != "-" && !argument.starts_with('@')) return argument;
  text_input input{argument == "-" ? argument : argument.substr(1)};
  std::string text;
  for (auto more = input.read(); !more.empty(); more = input.read()) {
    text += more;
    if (text.size() > max_document_bytes)
      throw error{errc::limit_exceeded, fmt::format("{}: an argument may take at most {} MiB",
                                                    input.name(), max_document_bytes >> 20)};
  }
  return text;
}

}  // namespace millrace::app
