#include "tests/sql/grammar.hpp"

#include <sstream>

#include <re2/re2.h>

namespace millrace::test {
namespace {

std::vector<token> tokens_of(std::string text) {
  static const RE2 next{R"((.*?)(?:<([a-zT][a-zT ]*)>|\$(\d)|@([a-z]+)))"};
  RE2::GlobalReplace(&text, "^_|_$", " ");
  std::vector<token> tokens;
  re2::StringPiece rest{text};
  std::string before;
  std::string hole;
  std::string repeat;
  std::string part;
  while (RE2::Consume(&rest, next, &before, &hole, &repeat, &part)) {
    tokens.push_back({token::kind::text, before});
    if (!hole.empty()) tokens.push_back({token::kind::hole, hole});
    if (!repeat.empty()) tokens.push_back({token::kind::repeat, repeat});
    if (!part.empty()) tokens.push_back({token::kind::part, part});
  }
  tokens.push_back({token::kind::text, std::string{rest}});
  return tokens;
}

// The same text, with each hole as a repeat of itself.
std::vector<token> mirrored(std::vector<token> tokens) {
  for (int holes = 0; auto& one : tokens)
    if (one.is == token::kind::hole) one = {token::kind::repeat, std::to_string(++holes)};
  return tokens;
}

production parse_production(const std::string& rule, const std::string& line) {
  static const RE2 form{R"((?:(\d+)\* )?(.*?)(?: => (.*))?)"};
  std::string weight;
  std::string ours;
  std::string theirs;
  RE2::FullMatch(line, form, &weight, &ours, &theirs);
  production read{.source = rule + ": " + ours,
                  .weight = weight.empty() ? 1 : std::stoi(weight),
                  .ours = tokens_of(ours == "nothing" ? "" : ours)};
  read.theirs = theirs.empty() ? mirrored(read.ours) : tokens_of(theirs);
  return read;
}

}  // namespace

grammar parse_grammar(const std::string& text) {
  auto joined = text;
  RE2::GlobalReplace(&joined, R"(\n {4,})", " ");
  std::istringstream lines{joined};
  grammar rules;
  std::string rule;
  for (std::string line; std::getline(lines, line);) {
    if (line.empty() || line.starts_with('#') || line.starts_with("  #")) continue;
    if (line.starts_with(' '))
      rules[rule].push_back(parse_production(rule, line.substr(2)));
    else
      rule = line.substr(0, line.find(':'));
  }
  return rules;
}

}  // namespace millrace::test
