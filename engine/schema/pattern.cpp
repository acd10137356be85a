#include "engine/schema/pattern.hpp"

#include <algorithm>
#include <array>

#include <fmt/format.h>
#include <re2/re2.h>

#include "engine/json/writer.hpp"
#include "engine/schema/compiler.hpp"

namespace millrace::schema {
namespace {

// RE2's own \s is ASCII only. Both lists end in a range, so that a dash after them is a dash.
constexpr std::string_view spaces =
    R"(\t-\r \xa0\x{1680}\x{2000}-\x{200a}\x{202f}\x{205f}\x{3000}\x{feff}\x{2028}-\x{2029})";
constexpr std::string_view non_spaces =
    R"(\x00-\x08\x0e-\x1f!-\x9f\xa1-\x{167f}\x{1681}-\x{1fff}\x{200b}-\x{2027}\x{202a}-\x{202e})"
    R"(\x{2030}-\x{205e}\x{2060}-\x{2fff}\x{3001}-\x{fefe}\x{ff00}-\x{10ffff})";

// RE2 knows only the short names. Its "C" lacks the unassigned code points, so that is left out.
constexpr std::array<std::pair<std::string_view, std::string_view>, 36> categories{{
    {"L", "Letter"},
    {"Lu", "Uppercase_Letter"},
    {"Ll", "Lowercase_Letter"},
    {"Lt", "Titlecase_Letter"},
    {"Lm", "Modifier_Letter"},
    {"Lo", "Other_Letter"},
    {"M", "Mark"},
    {"Mn", "Nonspacing_Mark"},
    {"Mc", "Spacing_Mark"},
    {"Me", "Enclosing_Mark"},
    {"N", "Number"},
    {"Nd", "Decimal_Number"},
    {"Nd", "digit"},
    {"Nl", "Letter_Number"},
    {"No", "Other_Number"},
    {"P", "Punctuation"},
    {"Pc", "Connector_Punctuation"},
    {"Pd", "Dash_Punctuation"},
    {"Ps", "Open_Punctuation"},
    {"Pe", "Close_Punctuation"},
    {"Pi", "Initial_Punctuation"},
    {"Pf", "Final_Punctuation"},
    {"Po", "Other_Punctuation"},
    {"S", "Symbol"},
    {"Sm", "Math_Symbol"},
    {"Sc", "Currency_Symbol"},
    {"Sk", "Modifier_Symbol"},
    {"So", "Other_Symbol"},
    {"Z", "Separator"},
    {"Zs", "Space_Separator"},
    {"Zl", "Line_Separator"},
    {"Zp", "Paragraph_Separator"},
    {"Cc", "Control"},
    {"Cf", "Format"},
    {"Co", "Private_Use"},
    {"Any", "Any"},
}};

std::string code_point(unsigned value) {
  return fmt::format("\\x{{{:x}}}", value);
}

/// Rewrites ECMA-262 syntax as RE2's, wherever the two read the same text differently.
class translator {
public:
  translator(const keyword& key, std::string_view source)
      : key_{key}, source_{source}, rest_{source} {}

  std::string translate() {
    std::string out;
    while (!rest_.empty()) out += take("\\") ? escape() : in_class_ ? class_part() : part();
    // RE2 tries every byte as a start, and would find \B inside a character.
    return out.find("\\B") == std::string::npos ? out : "^(?s:.)*?(?:" + out + ")";
  }

  [[noreturn]] void refuse(std::string_view reason) const {
    key_.refuse(fmt::format("cannot use the expression {}: {}", excerpt(json::string_view{source_}),
                            reason));
  }

private:
  bool take(std::string_view text) {
    if (!rest_.starts_with(text)) return false;
    rest_.remove_prefix(text.size());
    return true;
  }

  bool take_match(const RE2& expression, auto... captures) {
    re2::StringPiece input = rest_;
    const bool found = RE2::Consume(&input, expression, captures...);
    rest_ = {input.data(), input.size()};
    return found;
  }

  std::string take_byte() {
    std::string byte{rest_.substr(0, 1)};
    rest_.remove_prefix(byte.size());
    return byte;
  }

  std::string part() {
    static const RE2 group{R"(\(\?(?::|<[\pL_$][\pL\pN_$]*>))"};
    static const RE2 odd_count{R"(\{(?:\d+,)?(?:0\d|\d{5}))"};  // RE2 may read these as text.
    if (take(".")) return R"([^\n\r\x{2028}\x{2029}])";
    if (take("[]")) return R"([^\x00-\x{10ffff}])";
    if (take("[^]")) return "(?s:.)";
    if (take_match(group)) return "(?:";
    if (take("(?"))
      refuse("lookahead, lookbehind and flags are not supported; try \"not\" or \"allOf\"");
    if (take_match(odd_count)) refuse("write a count of at most 1000, with no leading zero");
    in_class_ = rest_.starts_with('[');
    return take_byte();
  }

  std::string class_part() {
    if (take("[")) return "\\[";  // Or RE2 would see [:alpha:].
    in_class_ = !rest_.starts_with(']');
    return take_byte();
  }

  std::string escape() {
    static const RE2 shared{R"(([dDwWbBfnrtv[:punct:] ]|x[[:xdigit:]]{2}))"};
    static const RE2 control{"c([[:alpha:]])"};
    static const RE2 property{R"(([pP])\{(?:(\w+)=)?(\w+)\})"};
    static const RE2 octal{R"(0\d)"};
    const auto set = [&](std::string_view members) {
      return in_class_ ? std::string{members} : fmt::format("[{}]", members);
    };
    std::string text, kind, name;
    if (take("s")) return set(spaces);
    if (take("S")) return set(non_spaces);
    if (take("u")) return code_point(unicode_escape());
    if (in_class_ && take("b")) return code_point('\b');
    if (take_match(shared, &text)) return '\\' + text;
    if (take_match(control, &text)) return code_point(text[0] % 32);
    if (take_match(property, &text, &kind, &name))
      return fmt::format("\\{}{{{}}}", text, property_name(kind, name));
    if (!take_match(octal) && take("0")) return code_point(0);
    refuse("it has a backreference or an unknown escape, which are not supported");
  }

  unsigned unicode_escape() {
    static const RE2 surrogates{R"((?i:(d[89ab][0-9a-f]{2}))\\u(?i:(d[c-f][0-9a-f]{2})))"};
    static const RE2 plain{"([[:xdigit:]]{4})"};
    static const RE2 braced{R"(\{([[:xdigit:]]+)\})"};
    unsigned value = 0, low = 0;
    if (take_match(surrogates, RE2::Hex(&value), RE2::Hex(&low)))
      return 0x10000 + ((value - 0xD800) << 10) + (low - 0xDC00);
    if (take_match(plain, RE2::Hex(&value)) || take_match(braced, RE2::Hex(&value))) return value;
    refuse("\\u needs four hexadecimal digits, or digits in braces");
  }

  std::string_view property_name(std::string_view kind, std::string_view name) const {
    if (kind == "Script" || kind == "sc") return name;
    if (kind.empty() || kind == "General_Category" || kind == "gc")
      for (const auto& [brief, full] : categories)
        if (name == brief || name == full) return brief;
    refuse("\\p supports general categories, such as \\p{L}, and \\p{Script=Greek}");
  }

  const keyword& key_;
  std::string_view source_;
  std::string_view rest_;
  bool in_class_ = false;
};

}  // namespace

pattern::pattern(const keyword& key, std::string_view source) {
  translator reader{key, source};
  compiled_ = std::make_shared<const RE2>(reader.translate(), RE2::Quiet);
  if (!compiled_->ok()) reader.refuse(compiled_->error());
}

bool pattern::found_in(std::string_view text) const {
  return RE2::PartialMatch(text, *compiled_);
}

}  // namespace millrace::schema
