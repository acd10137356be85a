#include "engine/query/operators/iregexp.hpp"

#include <fmt/format.h>
#include <re2/re2.h>
#include <utf8proc.h>

namespace millrace::query {
namespace {

// RE2 has no category Cn, and leaves it out of C.
const std::string& unassigned_ranges() {
  static const auto ranges = [] {
    constexpr int end = 0x110000;
    const auto unassigned = [](int c) {
      return c < end && utf8proc_category(c) == UTF8PROC_CATEGORY_CN;
    };
    std::string listed;
    for (int c = 1; c < end; ++c) {
      if (!unassigned(c)) continue;
      if (!unassigned(c - 1)) listed += fmt::format("\\x{{{:X}}}-", c);
      if (!unassigned(c + 1)) listed += fmt::format("\\x{{{:X}}}", c);
    }
    return listed;
  }();
  return ranges;
}

class translator {
public:
  explicit translator(std::string_view pattern) : rest_{pattern} {}

  std::optional<std::string> run() {
    std::size_t open = 0;
    while (!rest_.empty()) {
      if (take('(')) {
        ++open;
        out_ += "(?:";
      } else if (take('|')) {
        out_ += '|';
      } else if (open > 0 && take(')')) {
        --open;
        out_ += ')';
        if (!quantifier()) return std::nullopt;
      } else if (!atom() || !quantifier()) {
        return std::nullopt;
      }
    }
    return open == 0 ? std::optional{std::move(out_)} : std::nullopt;
  }

private:
  bool take(char c) {
    if (rest_.empty() || rest_[0] != c) return false;
    rest_.remove_prefix(1);
    return true;
  }

  bool copy(const RE2& token) {
    std::string text;
    if (!RE2::Consume(&rest_, token, &text)) return false;
    out_ += text;
    return true;
  }

  bool atom() {
    static const RE2 plain{R"(([^()*+.?\[\\\]{|}]|\\[()*+\-.?\[\\\]^nrt{|}]))"};
    if (take('.')) {
      out_ += R"([^\n\r])";
      return true;
    }
    if (copy(plain)) return true;
    out_ += '[';
    const bool valid = take('[') ? class_body() : category();
    out_ += ']';
    return valid;
  }

  bool class_body() {
    static const std::string one = R"((?:[^\-\[\\\]]|\\[()*+\-.?\[\\\]^nrt{|}]))";
    static const RE2 range{"(" + one + "(?:-" + one + ")?)"};
    if (take('^')) out_ += '^';
    if (take('-'))
      out_ += "\\-";
    else if (!copy(range) && !category())
      return false;
    while (copy(range) || category()) {
    }
    if (take('-')) out_ += "\\-";
    return take(']');
  }

  bool category() {
    static const RE2 token{
        R"(\\([pP])\{(L[lmotu]?|M[cen]?|N[dlo]?|P[cdefios]?|Z[lps]?|S[ckmo]?|C[cfno]?)\})"};
    char sense = 0;
    std::string name;
    if (!RE2::Consume(&rest_, token, &sense, &name)) return false;
    if (name != "C" && name != "Cn") {
      out_ += fmt::format("\\{}{{{}}}", sense, name);
      return true;
    }
    out_ += sense == 'p' ? unassigned_ranges() : R"(\pL\pM\pN\pP\pZ\pS)";
    if ((sense == 'p') == (name == "C")) out_ += "\\pC";
    return true;
  }

  bool quantifier() {
    static const RE2 simple{"([*+?])"};
    static const RE2 counted{R"(\{(\d+)(,?)(\d*)\})"};
    if (copy(simple) || !rest_.starts_with("{")) return true;
    std::string least;
    std::string comma;
    std::string most;
    if (!RE2::Consume(&rest_, counted, &least, &comma, &most)) return false;
    out_ += fmt::format("{{{}{}{}}}", count(least), comma,
                        most.empty() ? "" : std::to_string(count(most)));
    return most.empty() || count(least) <= count(most);
  }

  // RE2 reads a count with leading zeros or many digits as plain text.
  static int count(const std::string& digits) {
    constexpr int past_any_limit = 1'000'000;
    int value = 0;
    for (const char digit : digits) value = std::min(value * 10 + (digit - '0'), past_any_limit);
    return value;
  }

  re2::StringPiece rest_;
  std::string out_;
};

}  // namespace

std::optional<std::string> iregexp_to_re2(std::string_view pattern) {
  return translator{pattern}.run();
}

}  // namespace millrace::query
