#include "app/input/json_parser.hpp"

#include <fmt/format.h>

#include "app/input/lines.hpp"
#include "app/input/text_input.hpp"
#include "config/files.hpp"
#include "engine/text.hpp"

namespace millrace::app {
namespace {

bool is_space(char c) {
  return c == ' ' || c == '\n' || c == '\r' || c == '\t';
}

// Finds where one JSON value ends, and leaves judging it to the parser. It stops early where the
// text cannot be JSON, so that a line that was cut short does not swallow those after it.
class value_scanner {
public:
  /// How much of `text` completes the value, or nothing if it needs more.
  std::optional<std::size_t> scan(std::string_view text) {
    for (std::size_t i = 0; i < text.size(); ++i) {
      const char c = text[i];
      if (in_string_) {
        if (ends_in_string(c)) return i + 1;
      } else if (depth_ == 0 && previous_ != 0) {
        if (is_space(c) || c == ',' || c == ']') return i;
      } else if (!is_space(c)) {
        if (ends_in_structure(c)) return i + 1;
        previous_ = c;
      }
    }
    return std::nullopt;
  }

private:
  bool ends_in_string(char c) {
    if (c == '\n' || c == '\r') return true;
    in_string_ = escaped_ || c != '"';
    escaped_ = !escaped_ && c == '\\';
    return !in_string_ && depth_ == 0;
  }

  bool ends_in_structure(char c) {
    in_string_ = c == '"';
    if (c == '}' || c == ']') return depth_-- <= 1;
    if (c != '{' && c != '[') return c == '\0';
    if (depth_ > 0 && previous_ != ':' && previous_ != ',' && previous_ != '[') return true;
    if (++depth_ > max_document_depth)
      throw error{errc::limit_exceeded,
                  fmt::format("a document may nest at most {} levels deep", max_document_depth)};
    return false;
  }

  std::size_t depth_ = 0;
  char previous_ = 0;
  bool in_string_ = false;
  bool escaped_ = false;
};

// What may come next between records.
enum class expecting { array_or_values, values, first_item, next_item, comma, nothing };

class parser final : public record_parser {
public:
  parser(expecting first, bool may_round) : next_{first}, digits_{may_round} {}

  void feed(std::string_view text, std::vector<record>& out) override {
    while (!text.empty()) {
      const auto used = scanner_ ? continue_record(text, out) : pass_between(text.front());
      advance(text.substr(0, used));
      text.remove_prefix(used);
    }
  }

  void finish(std::vector<record>& out) override {
    const bool in_array = next_ == expecting::first_item || next_ == expecting::next_item ||
                          next_ == expecting::comma;
    // Only the array's end shows that a last number is whole.
    if (in_array) refuse("the file ends before its array does; was it cut short?");
    if (scanner_) end_record(out);
  }

  place current() const override {
    return scanner_ ? place{origin_.line, items_} : place{lines_.line()};
  }

  std::vector<std::string> notes() const override {
    return digits_.note() ? std::vector{*digits_.note()} : std::vector<std::string>{};
  }

private:
  // Returns 1 for a character that is part of no record, and 0 for one that starts a record.
  std::size_t pass_between(char c) {
    spaces_ = c == ' ' || c == '\t' ? spaces_ + 1 : 0;
    if (spaces_ > max_record_bytes) throw record_too_large();
    if (is_space(c)) return 1;
    switch (next_) {
      case expecting::array_or_values:
        next_ = c == '[' ? expecting::first_item : expecting::values;
        return c == '[' ? 1 : 0;
      case expecting::values: return start_record();
      case expecting::first_item:
      case expecting::next_item:
        if (c == ']' && next_ == expecting::next_item) refuse("the array ends with a comma");
        next_ = c == ']' ? expecting::nothing : expecting::comma;
        if (c == ']') return 1;
        ++items_;
        return start_record();
      case expecting::comma:
        if (c != ',' && c != ']') refuse(fmt::format("expected , or ] after item {}", items_));
        next_ = c == ',' ? expecting::next_item : expecting::nothing;
        return 1;
      default:
        refuse("there is more after the array; if each array is a document, pass --format jsonl");
    }
  }

  std::size_t start_record() {
    scanner_.emplace();
    origin_ = {lines_.line(), column_};
    text_.clear();
    return 0;
  }

  std::size_t continue_record(std::string_view text, std::vector<record>& out) {
    const auto end = scanner_->scan(text);
    const auto part = text.substr(0, end.value_or(text.size()));
    if (text_.size() + part.size() > max_record_bytes) throw record_too_large();
    text_ += part;
    if (end) end_record(out);
    return part.size();
  }

  void end_record(std::vector<record>& out) {
    out.push_back({current(), parse_record(text_, origin_, digits_)});
    scanner_.reset();
  }

  void advance(std::string_view text) {
    for (const char c : text) {
      lines_.pass(c);
      column_ = c == '\n' || c == '\r' ? 1 : column_ + 1;
    }
  }

  [[noreturn]] void refuse(std::string_view why) const {
    throw error{errc::bad_json, fmt::format("invalid JSON at column {}: {}",
                                            scanner_ ? origin_.column : column_, why)};
  }

  expecting next_;
  digit_check digits_;
  std::optional<value_scanner> scanner_;  // Present inside a record.
  std::string text_;
  text_position origin_;
  line_counter lines_;
  std::uint64_t column_ = 1;
  std::uint64_t items_ = 0;
  std::size_t spaces_ = 0;
};

json::value parse_or_explain(std::string_view text, text_position origin) {
  try {
    return parse_json_at(text, origin);
  } catch (const error&) {
    require_plain_text(text);
    if (text.starts_with(byte_order_mark))
      throw error{errc::bad_json,
                  "a byte-order mark starts this line, as where two files were joined; remove it"};
    throw;
  }
}

// Checks each number of valid JSON as it is written, and returns how many members are.
std::size_t check_tokens(std::string_view text, digit_check& digits) {
  std::size_t members = 0;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '"') {
      for (++i; text[i] != '"'; ++i) i += text[i] == '\\' ? 1 : 0;
    } else if (text[i] == ':') {
      ++members;
    } else if (text[i] == '-' || (text[i] >= '0' && text[i] <= '9')) {
      const auto number = text.substr(i, text.find_first_not_of("0123456789.-+eE", i) - i);
      digits.check(number);
      i += number.size() - 1;
    }
  }
  return members;
}

std::size_t count_members(const json::value& value) {
  std::size_t count = 0;
  if (const auto* items = value.if_array())
    for (const auto& item : *items) count += count_members(item);
  if (const auto* members = value.if_object())
    for (const auto& member : *members) count += 1 + count_members(member.value());
  return count;
}

}  // namespace

std::unique_ptr<record_parser> make_json_parser(bool may_round) {
  return std::make_unique<parser>(expecting::array_or_values, may_round);
}

std::unique_ptr<record_parser> make_json_lines_parser(bool may_round) {
  return std::make_unique<parser>(expecting::values, may_round);
}

json::value parse_record(std::string_view text, text_position origin, digit_check& digits) {
  auto value = parse_or_explain(text, origin);
  if (check_tokens(text, digits) == count_members(value)) return value;
  // Too slow for every record, but it names the member that is repeated.
  return parse_json_at(text, origin, repeated_members::refuse);
}

}  // namespace millrace::app
