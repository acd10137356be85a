#include "engine/json/writer.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include <fmt/format.h>

#include "engine/json/number.hpp"
#include "engine/text.hpp"
#include "millrace/error.hpp"

namespace millrace {
namespace {

constexpr auto plain_ascii = [] {
  std::array<bool, 256> table{};
  for (std::size_t byte = 0x20; byte < 0x80; ++byte) table[byte] = byte != '"' && byte != '\\';
  return table;
}();

// Boost's serialiser writes 30.0 as 3E1, and lets infinities and malformed UTF-8 through.
class writer {
public:
  writer(std::size_t max_bytes, std::size_t max_depth)
      : max_bytes_{max_bytes}, max_depth_{max_depth} {}

  std::string text() const { return {out_.data(), out_.size()}; }

  void write(const json::value& value, std::size_t depth = 0) {
    if (value.is_structured() && depth == max_depth_)
      throw error{errc::limit_exceeded,
                  fmt::format("a document may nest at most {} levels deep", max_depth_)};
    switch (value.kind()) {
      case json::kind::null: put("null"); break;
      case json::kind::bool_: put(value.get_bool() ? "true" : "false"); break;
      case json::kind::string: write_string(value.get_string()); break;
      case json::kind::array: write_array(value.get_array(), depth + 1); break;
      case json::kind::object: write_object(value.get_object(), depth + 1); break;
      default: write_number(value);
    }
    if (out_.size() > max_bytes_)
      throw error{errc::limit_exceeded,
                  fmt::format("a document may take at most {} MiB as JSON", max_bytes_ >> 20)};
  }

private:
  void put(char next) { out_.push_back(next); }
  void put(std::string_view text) { std::ranges::copy(text, grow(text.size())); }

  char* grow(std::size_t more) {
    out_.resize(out_.size() + more);
    return out_.end() - more;
  }

  void write_number(const json::value& number) {
    if (number.is_int64()) {
      const fmt::format_int digits{number.get_int64()};
      return put({digits.data(), digits.size()});
    }
    if (number.is_double() && !std::isfinite(number.get_double()))
      throw error{errc::bad_json, fmt::format("JSON has no number {}", number.get_double())};
    std::string digits;
    append_number(digits, number);
    put(digits);
  }

  void write_array(const json::array& items, std::size_t depth) {
    put('[');
    for (const auto& item : items) {
      if (&item != items.begin()) put(',');
      write(item, depth);
    }
    put(']');
  }

  void write_object(const json::object& members, std::size_t depth) {
    put('{');
    for (const auto& member : members) {
      if (&member != members.begin()) put(',');
      write_string(member.key());
      put(':');
      write(member.value(), depth);
    }
    put('}');
  }

  // Most strings are plain ASCII, which one pass with no branch both copies and checks.
  void write_string(std::string_view text) {
    char* out = grow(text.size() + 2);
    bool is_plain = true;
    *out++ = '"';
    for (const char next : text) {
      *out++ = next;
      is_plain &= plain_ascii[static_cast<unsigned char>(next)];
    }
    *out = '"';
    if (is_plain) return;
    out_.resize(out_.size() - text.size() - 1);
    while (!text.empty()) {
      const auto plain = plain_prefix(text);
      put(text.substr(0, plain));
      if (plain == text.size()) break;
      write_escape(text[plain]);
      text.remove_prefix(plain + 1);
    }
    put('"');
  }

  static std::size_t plain_prefix(std::string_view text) {
    std::size_t size = 0;
    while (size < text.size()) {
      const auto byte = static_cast<unsigned char>(text[size]);
      if (byte < 0x20 || byte == '"' || byte == '\\') break;
      const auto width = byte < 0x80 ? 1 : utf8_width(text.substr(size));
      if (width == 0) throw error{errc::bad_json, "a string is not valid UTF-8"};
      size += width;
    }
    return size;
  }

  void write_escape(char c) {
    const auto known = std::string_view{"\"\\\b\f\n\r\t"}.find(c);
    if (known == std::string_view::npos)
      put(fmt::format("\\u{:04x}", static_cast<int>(c)));
    else
      put(std::string{'\\', "\"\\bfnrt"[known]});
  }

  fmt::memory_buffer out_;  // Unlike a string's, its appends are inlined.
  std::size_t max_bytes_;
  std::size_t max_depth_;
};

std::string write_within(const json::value& value, std::size_t max_bytes, std::size_t max_depth) {
  writer out{max_bytes, max_depth};
  out.write(value);
  return out.text();
}

}  // namespace

std::string to_json(const json::value& value) {
  constexpr std::size_t max_stack_depth = 1000;
  return write_within(value, std::string::npos, max_stack_depth);
}

std::string to_document_json(const json::value& value) {
  return write_within(value, max_document_bytes, max_document_depth);
}

std::string to_payload_json(const json::value& value) {
  return write_within(value, 4 * max_document_bytes, max_document_depth + 1);
}

std::string excerpt(const json::value& value) {
  constexpr std::size_t max_bytes = 80;
  if (value.is_double() && !std::isfinite(value.get_double()))
    return fmt::format("{}", value.get_double());
  writer out{max_bytes, max_bytes};
  try {
    out.write(value);
    return out.text();
  } catch (const error&) {
    return valid_utf8(out.text().substr(0, max_bytes)) + "…";
  }
}

std::string_view kind_name(const json::value& value) {
  switch (value.kind()) {
    case json::kind::null: return "null";
    case json::kind::bool_: return "a boolean";
    case json::kind::string: return "a string";
    case json::kind::array: return "an array";
    case json::kind::object: return "an object";
    default: return "a number";
  }
}

}  // namespace millrace
