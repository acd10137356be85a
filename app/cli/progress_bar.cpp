#include "app/cli/progress_bar.hpp"

#include <cstdio>
#include <string>

#include <fmt/format.h>
#include <unistd.h>

namespace millrace::app {
namespace {

using std::chrono::steady_clock;

constexpr std::chrono::milliseconds redraw_interval{100};
constexpr std::size_t bar_width = 30;

void redraw(const std::string& line) {
  std::fprintf(stderr, "\r%s\033[K", line.c_str());
}

}  // namespace

progress_bar::progress_bar()
    : on_terminal_{isatty(STDERR_FILENO) == 1}, due_{steady_clock::now() + redraw_interval} {}

progress_bar::~progress_bar() {
  if (drawn_) redraw("");
}

void progress_bar::show(std::uint64_t documents, std::optional<double> fraction) {
  if (!on_terminal_ || steady_clock::now() < due_) return;
  std::string bar;
  if (fraction)
    bar = fmt::format("[{:{}}] {:3.0f}%  ",
                      std::string(static_cast<std::size_t>(*fraction * bar_width), '#'), bar_width,
                      *fraction * 100);
  redraw(fmt::format("{}{} documents", bar, documents));
  drawn_ = true;
  due_ = steady_clock::now() + redraw_interval;
}

}  // namespace millrace::app
