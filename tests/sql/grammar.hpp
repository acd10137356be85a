#pragma once

#include <map>
#include <string>
#include <vector>

namespace millrace::test {

/// One part of a production's text. The top of select.grammar describes how each is written.
struct token {
  enum class kind { text, hole, repeat, part };

  kind is;
  std::string text;  ///< Without the marks around it.
};

/// One way to write a construct, in both dialects.
struct production {
  std::string source;  ///< Its rule and its text, for messages.
  int weight = 1;
  std::vector<token> ours;
  std::vector<token> theirs;
};

/// The productions of each rule, by the rule's name.
using grammar = std::map<std::string, std::vector<production>>;

grammar parse_grammar(const std::string& text);

}  // namespace millrace::test
