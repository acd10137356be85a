#pragma once

#include <string>
#include <string_view>

namespace millrace::app {

/// Nobody reads standard output any more.
struct output_closed {
  bool work_left = false;  ///< Whether more than printing was cut short.
};

/// Writes all of `text` to standard output. Throws `output_closed`, or MR2004.
void print(std::string_view text);

/// Ends the program once nobody reads its output. A command that seldom prints would otherwise not
/// notice until its next write.
void exit_when_output_closes();

/// Writes one line to standard error, after the program's name.
void report(std::string_view message);

/// `text` with JSON escapes for the characters that a terminal would obey instead of showing.
std::string printable(std::string_view text);

/// The columns that printable `text` takes on a terminal.
std::size_t display_width(std::string_view text);

}  // namespace millrace::app
