#include "engine/json/reader.hpp"

#include <algorithm>
#include <array>
#include <set>
#include <utility>

#include <boost/json/basic_parser_impl.hpp>
#include <boost/json/value_stack.hpp>
#include <fmt/format.h>

#include "engine/json/number.hpp"
#include "engine/json/writer.hpp"
#include "engine/text.hpp"
#include "millrace/error.hpp"

namespace millrace {
namespace {

// A document may arrive inside an operation inside an array, so the parser allows a little more.
constexpr std::size_t envelope_depth = 8;

// Whether `text`, an integer too long for 64 bits, survives being held as the double `held`.
bool keeps_digits(std::string_view text, double held) {
  auto shortest = fmt::format("{}", held);
  shortest.erase(std::min(shortest.find('e'), shortest.size()));
  std::erase(shortest, '.');
  return text == fmt::format("{:.0f}", held) ||
         (text.starts_with(shortest) && text.find_first_not_of('0', shortest.size()) == text.npos);
}

// Builds values as Boost's own parser does, but reads doubles itself: Boost rounds some wrongly.
class builder {
public:
  static constexpr std::size_t max_object_size = json::object::max_size();
  static constexpr std::size_t max_array_size = json::array::max_size();
  static constexpr std::size_t max_key_size = json::string::max_size();
  static constexpr std::size_t max_string_size = json::string::max_size();
  using failure = json::error_code;
  using text = json::string_view;

  builder() { values_.reset(); }
  json::value release() { return values_.release(); }
  const std::string& failure_reason() const { return failure_reason_; }

  static bool on_document_begin(failure&) { return true; }
  static bool on_document_end(failure&) { return true; }
  static bool on_array_begin(failure&) { return true; }
  static bool on_object_begin(failure&) { return true; }
  static bool on_comment_part(text, failure&) { return true; }
  static bool on_comment(text, failure&) { return true; }
  bool on_array_end(std::size_t size, failure&) {
    values_.push_array(size);
    return true;
  }
  bool on_object_end(std::size_t size, failure&) {
    values_.push_object(size);
    return true;
  }
  bool on_key_part(text part, std::size_t, failure&) {
    values_.push_chars(part);
    return true;
  }
  bool on_key(text rest, std::size_t, failure&) {
    values_.push_key(rest);
    return true;
  }
  bool on_string_part(text part, std::size_t, failure&) {
    values_.push_chars(part);
    return true;
  }
  bool on_string(text rest, std::size_t, failure&) {
    values_.push_string(rest);
    return true;
  }
  bool on_bool(bool value, failure&) {
    values_.push_bool(value);
    return true;
  }
  bool on_null(failure&) {
    values_.push_null();
    return true;
  }
  bool on_number_part(text part, failure&) {
    digits_ += part;
    return true;
  }
  bool on_int64(std::int64_t value, text, failure&) { return push_number(value); }
  bool on_uint64(std::uint64_t value, text, failure&) { return push_number(value); }

  bool on_double(double, text rest, failure& failed) {
    digits_ += rest;
    const auto number = parse_number(digits_);
    const bool integer = digits_.find_first_of(".eE") == std::string::npos;
    if (!number) return refuse("is outside the range of a double", failed);
    if (integer && !keeps_digits(digits_, static_cast<double>(exact_value(*number))))
      return refuse("has more digits than 64 bits hold; write it as a string", failed);
    return push_number(*number);
  }

protected:
  bool fail_with(std::string failure_reason, failure& failed) {
    failure_reason_ = std::move(failure_reason);
    failed = json::error::syntax;
    return false;
  }

private:
  bool push_number(const json::value& number) {
    digits_.clear();
    if (number.is_int64()) values_.push_int64(number.get_int64());
    if (number.is_uint64()) values_.push_uint64(number.get_uint64());
    if (number.is_double()) values_.push_double(number.get_double());
    return true;
  }

  bool refuse(std::string_view why, failure& failed) {
    return fail_with(fmt::format("the number {:.40} {}", digits_, why), failed);
  }

  std::array<unsigned char, 2048> scratch_;
  json::value_stack values_{{}, scratch_.data(), scratch_.size()};
  std::string digits_;
  std::string failure_reason_;
};

// As `builder`, but refuses an object that repeats a name.
class unique_builder : public builder {
public:
  bool on_object_begin(failure&) {
    names_.emplace_back();
    return true;
  }
  bool on_object_end(std::size_t size, failure& failed) {
    names_.pop_back();
    return builder::on_object_end(size, failed);
  }
  bool on_key_part(text part, std::size_t, failure&) {
    name_ += part;
    return true;
  }

  bool on_key(text rest, std::size_t size, failure& failed) {
    const auto name = std::exchange(name_, {}).append(rest);
    if (names_.back().insert(name).second) return builder::on_key(name, size, failed);
    return fail_with(fmt::format("the member {} is repeated; merge the two, or remove one",
                                 excerpt(json::value(name))),
                     failed);
  }

private:
  std::vector<std::set<std::string>> names_;  // Of each object that is open.
  std::string name_;
};

std::string explain(const json::error_code& failure, std::string_view text, std::size_t used) {
  if (failure == json::error::incomplete) return "the text ends before the value does";
  if (valid_utf8(text) != text) return "the text is not UTF-8";
  const auto ahead = text.substr(used, 16);
  if (ahead.starts_with("//") || ahead.starts_with("/*")) return "JSON has no comments";
  const auto before = text.substr(0, used);
  if (failure == json::error::syntax && (ahead.starts_with(']') || ahead.starts_with('}')) &&
      before.substr(0, before.find_last_not_of(" \t\r\n") + 1).ends_with(','))
    return fmt::format("remove the trailing comma before `{}`", ahead.front());
  const auto* end = std::ranges::find_if(ahead, [](unsigned char c) { return c < ' '; });
  const auto near = valid_utf8({ahead.begin(), end});
  return failure.message() + (near.empty() ? "" : " near `" + near + "`");
}

std::string place(std::string_view before, text_position origin) {
  const auto breaks = std::ranges::count(before, '\n');
  if (breaks == 0) return fmt::format("column {}", origin.column + before.size());
  return fmt::format("line {}, column {}", origin.line + breaks,
                     before.size() - before.rfind('\n'));
}

template <class Builder>
json::value parse_with(std::string_view text, text_position origin) {
  json::parse_options options;
  options.max_depth = max_document_depth + envelope_depth;
  json::basic_parser<Builder> parser{options};
  json::error_code failure;
  const auto used = parser.write_some(false, text.data(), text.size(), failure);
  if (!failure && used < text.size()) failure = json::error::extra_data;
  if (!failure) return parser.handler().release();

  if (failure == json::error::too_deep)
    throw error{errc::limit_exceeded,
                fmt::format("JSON may nest at most {} levels deep", max_document_depth)};
  const auto& failure_reason = parser.handler().failure_reason();
  throw error{errc::bad_json,
              fmt::format("invalid JSON at {}: {}", place(text.substr(0, used), origin),
                          failure_reason.empty() ? explain(failure, text, used) : failure_reason)};
}

}  // namespace

json::value parse_json(std::string_view text) {
  return parse_with<builder>(text, {});
}

json::value parse_json_at(std::string_view text, text_position origin, repeated_members repeats) {
  return repeats == repeated_members::refuse ? parse_with<unique_builder>(text, origin)
                                             : parse_with<builder>(text, origin);
}

}  // namespace millrace
