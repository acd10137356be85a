#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace millrace::app {

/// What becomes of a number's digits when it is stored as a 64-bit integer or a double.
enum class stored_digits {
  same,
  respelled,  ///< They are a double's own, which prints otherwise: 0.10000000000000001 as 0.1.
  lost,
};

/// `number` is in JSON's notation.
stored_digits digits_when_stored(std::string_view number);

/// Sees that no digit of an input changes unnoticed.
class digit_check {
public:
  explicit digit_check(bool may_round) : may_round_{may_round} {}

  /// `number` is in JSON's notation and in a double's range. Throws MR2004 if it would lose digits
  /// and may not be rounded.
  void check(std::string_view number);

  /// Names the first number that was respelled.
  const std::optional<std::string>& note() const { return note_; }

private:
  bool may_round_;
  std::optional<std::string> note_;
};

}  // namespace millrace::app
