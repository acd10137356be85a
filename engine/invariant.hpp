#pragma once

#include <cstdio>
#include <cstdlib>

namespace millrace {

[[noreturn]] inline void invariant_failed(const char* condition, const char* file, int line) {
  std::fprintf(stderr, "millrace: broken invariant at %s:%d: %s\n", file, line, condition);
  std::abort();
}

}  // namespace millrace

/// Stops the process, in release builds too, before a bug can reach the file. Never for bad input.
#define INVARIANT(condition) \
  ((condition) ? void() : ::millrace::invariant_failed(#condition, __FILE__, __LINE__))
