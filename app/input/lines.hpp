#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "millrace/error.hpp"

namespace millrace::app {

/// The most text that one record may take: the largest document, and an operation around it.
inline constexpr std::size_t max_record_bytes = max_document_bytes + 4096;

/// MR2002 for a record past that limit, with `advice` after the reason.
error record_too_large(std::string_view advice = {});

inline constexpr std::string_view blanks = " \t\r\n";

inline bool is_blank(std::string_view text) {
  return text.find_first_not_of(blanks) == std::string_view::npos;
}

/// Numbers lines, which end in LF, CRLF or CR.
class line_counter {
public:
  void pass(char c) {
    if (c == '\r' || (c == '\n' && !after_cr_)) ++line_;
    after_cr_ = c == '\r';
  }

  std::uint64_t line() const { return line_; }

private:
  std::uint64_t line_ = 1;
  bool after_cr_ = false;
};

struct line {
  std::uint64_t number = 0;
  std::string_view text;  ///< With its last character, a CR or an LF.
  bool too_long = false;  ///< Past `max_record_bytes`. It has no text.
};

/// Cuts text into lines, in bounded memory. No byte is lost, so the LF of a CRLF comes as a blank
/// line of its own.
class line_splitter {
public:
  using handler = std::function<void(const line&)>;

  /// Reports a line that is too long as soon as it is, and then skips it. Throws MR2002 if that
  /// line seems to have no end.
  void feed(std::string_view text, const handler& on_line);

  /// Reports the last line, if nothing ended it.
  void finish(const handler& on_line);

  /// The number of the line in progress.
  std::uint64_t number() const { return counter_.line(); }

private:
  void extend(std::string_view part, const handler& on_line);

  line_counter counter_;
  std::string text_;
  std::size_t length_ = 0;
};

}  // namespace millrace::app
