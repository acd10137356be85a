#include "app/cli/terminal.hpp"

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <thread>

#include <fmt/format.h>
#include <poll.h>
#include <unistd.h>
#include <utf8proc.h>

#include "config/files.hpp"
#include "engine/text.hpp"

namespace millrace::app {
namespace {

// Calls `visit` with each character of `text`, as a code point and as its bytes.
template <class Visitor>
void for_each_character(std::string_view text, Visitor visit) {
  const auto valid = valid_utf8(text);
  for (std::string_view rest = valid; !rest.empty();) {
    utf8proc_int32_t code = 0;
    const auto size = utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(rest.data()),
                                       std::ssize(rest), &code);
    visit(code, rest.substr(0, size));
    rest.remove_prefix(size);
  }
}

// The control characters, the line separators, and those that reverse the direction of text.
bool is_terminal_control(utf8proc_int32_t code) {
  return code < 0x20 || (code >= 0x7f && code <= 0x9f) || (code >= 0x2028 && code <= 0x202e) ||
         (code >= 0x2066 && code <= 0x2069);
}

}  // namespace

void print(std::string_view text) {
  while (!text.empty()) {
    const auto written = write(STDOUT_FILENO, text.data(), text.size());
    if (written >= 0) {
      text.remove_prefix(written);
    } else if (errno == EAGAIN) {
      pollfd room{STDOUT_FILENO, POLLOUT};
      poll(&room, 1, -1);
    } else if (errno == EPIPE) {
      throw output_closed{};
    } else if (errno != EINTR) {
      throw file_error("write", "standard output");
    }
  }
}

void exit_when_output_closes() {
  std::thread{[] {
    pollfd output{STDOUT_FILENO, 0};
    while (poll(&output, 1, -1) < 0 && errno == EINTR) continue;
    if ((output.revents & POLLERR) != 0) std::_Exit(0);
  }}.detach();
}

void report(std::string_view message) {
  std::fprintf(stderr, "millrace: %s\n", printable(message).c_str());
}

std::string printable(std::string_view text) {
  std::string shown;
  for_each_character(text, [&](utf8proc_int32_t code, std::string_view bytes) {
    if (!is_terminal_control(code))
      shown += bytes;
    else if (code == '\n' || code == '\t')
      shown += code == '\n' ? "\\n" : "\\t";
    else
      shown += fmt::format("\\u{:04x}", code);
  });
  return shown;
}

std::size_t display_width(std::string_view text) {
  std::size_t width = 0;
  for_each_character(text, [&](auto code, auto) { width += utf8proc_charwidth(code); });
  return width;
}

}  // namespace millrace::app
