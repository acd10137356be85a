#include "engine/storage/sqlite/jsonb.hpp"

#include <algorithm>
#include <charconv>

#include "engine/json/number.hpp"
#include "millrace/error.hpp"

namespace millrace::jsonb {
namespace {

constexpr int max_depth = 1000;  // SQLite's own limit.

std::size_t count(std::string_view elements) {
  std::size_t total = 0;
  for (; !elements.empty(); take(elements)) ++total;
  return total;
}

// JavaScript can store half of a surrogate pair, for which UTF-8 has no bytes.
void replace_lone_surrogates(std::string& escaped) {
  constexpr std::size_t width = 6;  // Of one escape.
  const auto is_half = [&](std::size_t at, std::string_view second_digits) {
    return at + width <= escaped.size() && escaped.compare(at, 2, "\\u") == 0 &&
           (escaped[at + 2] == 'd' || escaped[at + 2] == 'D') &&
           second_digits.find(escaped[at + 3]) != std::string_view::npos;
  };
  for (auto at = escaped.find('\\'); at != std::string::npos; at = escaped.find('\\', at + 2)) {
    if (is_half(at, "89abAB") && is_half(at + width, "cdefCDEF"))
      at += width;
    else if (is_half(at, "89abcdefABCDEF"))
      escaped.replace(at + 2, 4, "fffd");
  }
}

// The characters of a string element, kept in `unescaped` if they differ from its payload.
inline std::string_view text_of(const element& item, std::string& unescaped) {
  if (item.kind == type::text || item.kind == type::raw_text) return item.payload;
  return unescaped = unescape(item);
}

void read(const element& item, json::value& into, int depth);

template <class Wanted>
void read_members(std::string_view rest, json::object& into, int depth, const Wanted& wanted) {
  std::string unescaped;
  while (!rest.empty()) {
    const auto name = text_of(take(rest), unescaped);
    const auto member = take(rest);
    if (!wanted(name)) continue;
    const auto [slot, is_new] = into.emplace(name, nullptr);
    if (is_new) read(member, slot->value(), depth + 1);  // Of duplicates, SQLite reads the first.
  }
}

void read(const element& item, json::value& into, int depth) {
  if (depth > max_depth) malformed();
  switch (item.kind) {
    case type::null: return;
    case type::yes:
    case type::no: into = item.kind == type::yes; return;
    case type::integer:
    case type::real: {
      std::int64_t whole = 0;
      const auto [end, failure] = std::from_chars(item.payload.begin(), item.payload.end(), whole);
      if (failure == std::errc{} && end == item.payload.end()) {
        into.emplace_int64() = whole;  // Moving a value into place costs more than parsing it.
        return;
      }
      auto number = parse_number(item.payload);
      if (!number) malformed();
      into = *std::move(number);
      return;
    }
    case type::array: {
      auto& items = into.emplace_array();
      items.reserve(count(item.payload));
      for (auto rest = item.payload; !rest.empty();)
        read(take(rest), items.emplace_back(nullptr), depth + 1);
      return;
    }
    case type::object:
      into.emplace_object().reserve(count(item.payload) / 2);
      return read_members(item.payload, into.get_object(), depth, [](auto) { return true; });
    default: {
      std::string unescaped;
      into.emplace_string().assign(text_of(item, unescaped));
    }
  }
}

json::value value_of(const element& item, const json::storage_ptr& storage = {}) {
  json::value value(storage);
  read(item, value, 0);
  return value;
}

std::optional<element> child_at(const element& parent, const std::string& name) {
  if (parent.kind != type::object) return std::nullopt;
  std::string unescaped;
  for (auto rest = parent.payload; !rest.empty();) {
    const auto label = take(rest);
    const auto member = take(rest);
    if (text_of(label, unescaped) == name) return member;
  }
  return std::nullopt;
}

std::optional<element> child_at(const element& parent, std::int64_t index) {
  if (parent.kind != type::array) return std::nullopt;
  if (index < 0) index += static_cast<std::int64_t>(count(parent.payload));
  for (auto rest = parent.payload; !rest.empty() && index >= 0; --index)
    if (const auto next = take(rest); index == 0) return next;
  return std::nullopt;
}

// Walks two containers side by side for as long as their member names line up.
bool same(const element& a, const element& b, int depth) {
  if (a == b) return true;
  if (depth > max_depth) malformed();
  if (a.kind != b.kind || (a.kind != type::array && a.kind != type::object))
    return json_equal(value_of(a), value_of(b));
  auto left = a.payload;
  auto right = b.payload;
  while (!left.empty() && !right.empty()) {
    if (a.kind == type::object && take(left) != take(right))
      return json_equal(value_of(a), value_of(b));
    if (!same(take(left), take(right), depth + 1)) return false;
  }
  return left.empty() && right.empty();
}

bool same(const element& item, const json::value& value) {
  std::string unescaped;
  auto rest = item.payload;
  if (item.kind == type::array && value.is_array()) {
    for (const auto& expected : value.get_array())
      if (rest.empty() || !same(take(rest), expected)) return false;
    return rest.empty();
  }
  if (item.kind == type::object && value.is_object()) {
    std::size_t members = 0;
    for (; !rest.empty(); ++members) {
      const auto* expected = value.get_object().if_contains(text_of(take(rest), unescaped));
      if (expected == nullptr || !same(take(rest), *expected)) return false;
    }
    return members == value.get_object().size();
  }
  if (item.kind == type::text) return value.is_string() && value.get_string() == item.payload;
  return json_equal(value_of(item), value);
}

}  // namespace

void malformed() {
  throw error{errc::database, "a stored document is damaged, or is not plain JSON"};
}

element root(std::string_view blob) {
  const auto only = take(blob);
  if (!blob.empty()) malformed();
  return only;
}

std::string unescape(const element& item) {
  if (item.kind != type::escaped_text && item.kind != type::json5_text) malformed();
  auto quoted = '"' + std::string{item.payload} + '"';
  replace_lone_surrogates(quoted);
  try {
    return std::string{parse_json(quoted).get_string()};
  } catch (const error&) {
    malformed();
  }
}

std::optional<element> child_of(const element& parent, const member_path::value_type& step) {
  return std::visit([&](const auto& selector) { return child_at(parent, selector); }, step);
}

json::value decode(const element& item) {
  return value_of(item);
}

json::value decode(std::string_view blob, const json::storage_ptr& storage) {
  return value_of(root(blob), storage);
}

json::value decode_members(std::string_view blob, std::span<const std::string> names,
                           const json::storage_ptr& storage) {
  const auto item = root(blob);
  if (item.kind != type::object) return value_of(item, storage);
  json::object members(names.size(), storage);
  read_members(item.payload, members, 0, [&](std::string_view name) {
    return std::ranges::find(names, name) != names.end();
  });
  return members;
}

std::string_view members_of(std::string_view blob) {
  const auto item = root(blob);
  if (item.kind != type::object) malformed();
  return item.payload;
}

std::optional<json::value> decode_at(std::string_view blob, const member_path& path) {
  std::optional item = root(blob);
  for (const auto& step : path) {
    item = child_of(*item, step);
    if (!item) return std::nullopt;
  }
  std::optional<json::value> value{std::in_place};
  read(*item, *value, 0);
  return value;
}

bool equal(std::string_view a, std::string_view b) {
  return same(root(a), root(b), 0);
}

bool holds(std::string_view blob, const json::value& value) {
  return same(root(blob), value);
}

}  // namespace millrace::jsonb
