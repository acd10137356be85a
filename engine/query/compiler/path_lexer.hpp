#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "millrace/json.hpp"

namespace millrace::query {

/// The tokens of RFC 9535. A reader returns nothing, and takes nothing, if its token is not next.
class path_lexer {
public:
  path_lexer(std::string_view text, const std::string& at) : text_{text}, rest_{text}, at_{at} {}

  std::string_view rest() const { return rest_; }

  /// The text taken since `rest()` was `earlier`.
  std::string_view since(std::string_view earlier) const {
    return earlier.substr(0, earlier.size() - rest_.size());
  }

  bool take(std::string_view token);

  /// Takes the token, and any blanks before it, only if it is there.
  bool take_spaced(std::string_view token);

  void expect(std::string_view token);
  void skip_blanks();

  /// ASCII letters, digits and `_`, not starting with a digit. Empty if there are none.
  std::string_view identifier() { return word(false); }

  /// As `identifier`, with any character beyond ASCII too.
  std::string_view member_name() { return word(true); }

  std::optional<std::int64_t> integer();
  std::optional<std::string> quoted();

  /// A number, a string, true, false or null.
  std::optional<json::value> constant();

  /// Throws JQ0004, saying that `wanted` should come next.
  [[noreturn]] void refuse(std::string_view wanted) const;

private:
  std::string_view word(bool beyond_ascii);
  void unescape(std::string& out, char quote);
  std::int32_t hex_unit();

  std::string_view text_;
  std::string_view rest_;
  const std::string& at_;
};

}  // namespace millrace::query
