#pragma once

#include <sstream>
#include <vector>

#include "tests/support/support.hpp"

namespace millrace::test {

/// A fenced block of the manual, and the prose before it. A page's last has only prose.
struct block {
  std::string lead;
  std::string language;
  std::string text;
};

inline std::vector<block> blocks_of(const std::string& page) {
  std::vector<block> blocks(1);
  std::istringstream lines{read_file(MILLRACE_SOURCE_DIR "/docs/" + page)};
  for (std::string line; std::getline(lines, line);) {
    auto& last = blocks.back();
    if (!line.starts_with("```"))
      (last.language.empty() ? last.lead : last.text) += line + '\n';
    else if (last.language.empty())
      last.language = line.substr(3);
    else
      blocks.emplace_back();
  }
  return blocks;
}

}  // namespace millrace::test
