#include "engine/documents/keys.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include <fmt/format.h>

#include "engine/json/number.hpp"
#include "engine/json/writer.hpp"
#include "engine/model/columns.hpp"
#include "millrace/error.hpp"

namespace millrace {

namespace {

// A positive number's significant digits, and the power of ten of the first.
struct decimal {
  std::string digits;
  int exponent;

  template <class... Precision>
  explicit decimal(double size, Precision... precision) {
    std::array<char, 32> buffer{};
    std::to_chars(buffer.begin(), buffer.end(), size, std::chars_format::scientific, precision...);
    digits = buffer.data();
    exponent = std::stoi(digits.substr(digits.find('e') + 1));
    digits.erase(digits.find('e'));
    std::erase(digits, '.');
  }
};

// The digits that SQLite 3.54 prints for a double. It rounds 18 or 19 digits to 17, and prints
// fewer only if those suggest a short number. Releases differ in this, so asking the linked SQLite
// would let an upgrade change stored keys.
decimal digits_in_sqlite(double size) {
  decimal shortest{size};
  const auto estimate = static_cast<int>(std::floor(std::ilogb(size) * std::log10(2.0)));
  decimal full{size, shortest.exponent > estimate ? 18 : 17};
  const bool nines = full.digits.substr(14, 2) == "99";
  const bool zeros =
      full.digits.substr(13, 3) == "000" || full.exponent + 1 >= std::ssize(full.digits);
  if ((nines || zeros) && shortest.digits.size() <= (nines ? 14U : 13U)) return shortest;
  full.digits = std::to_string((std::stoll(full.digits.substr(0, 18)) + 5) / 10);
  full.digits.erase(full.digits.find_last_not_of('0') + 1);
  return full;
}

bool holds_number(column_type type, const json::value& key) {
  if (type == column_type::integer) return to_int64(key).has_value();
  return key.is_number() && static_cast<double>(exact_value(key)) == exact_value(key);
}

void require_scalar(const collection_model& collection, const json::value& key) {
  if (!key.is_string() && !(key.is_number() && std::isfinite(exact_value(key))))
    throw error{errc::bad_key,
                "a key must be a string or a number, not " + excerpt(key),
                {.collection = collection.name}};
}

std::optional<json::value> key_part(const collection_model& entity, std::size_t position,
                                    const json::value& given) {
  const auto& column = entity.columns[position];
  if (!column.boolean || !given.is_bool()) require_scalar(entity, given);
  if (column.source == column_source::epoch) return epoch_in(column, given);
  return column_holds(column, given) ? std::optional{given} : std::nullopt;
}

std::optional<json::value> composite_key(const collection_model& entity, const json::value& key) {
  const auto* given = key.if_object();
  json::array parts;
  json::array names;
  bool fits = true;
  for (const auto column : entity.keys) {
    const auto& name = entity.columns[column].name;
    names.emplace_back(name);
    if (given == nullptr || !given->contains(name)) continue;
    auto part = key_part(entity, column, given->at(name));
    fits = fits && part;
    parts.push_back(std::move(part).value_or(nullptr));
  }
  if (parts.size() != names.size() || given->size() != names.size())
    throw error{errc::bad_key,
                fmt::format("a key of \"{}\" is an object with the members {}, not {}", entity.name,
                            to_json(names), excerpt(key)),
                {.collection = entity.name}};
  return fits ? std::optional<json::value>{std::move(parts)} : std::nullopt;
}

const json::value& key_member(const collection_model& collection, const json::value& document,
                              std::span<const std::string> path) {
  if (const auto* key = resolve(document, path)) return *key;
  std::string at;
  for (const auto& token : path) at = child_pointer(at, token);
  throw error{errc::bad_key,
              "the document has no key at " + excerpt(json::value(at)),
              {.collection = collection.name}};
}

}  // namespace

json::value number_as_key(const json::value& number) {
  const auto value = static_cast<double>(exact_value(number));
  // An integer that no double holds keeps its digits, so that no two keys are spelled alike.
  if (value != exact_value(number) || (std::abs(value) < 1e17 && value == std::trunc(value)))
    return json::string{to_json(number) + ".0"};
  auto [digits, exponent] = digits_in_sqlite(std::abs(value));
  const bool plain = exponent >= -4 && exponent < 17;
  if (plain && exponent < 0) digits.insert(0, static_cast<std::size_t>(-exponent), '0');
  const auto point = plain && exponent > 0 ? static_cast<std::size_t>(exponent) + 1 : 1;
  digits.resize(std::max(digits.size(), point + 1), '0');
  return json::string{fmt::format("{}{}{}", value < 0 ? "-" : "", digits.insert(point, "."),
                                  plain ? "" : fmt::format("e{:+03}", exponent))};
}

bool column_holds(const column_model& column, const json::value& value) {
  if (column.type == column_type::any)
    return std::ranges::any_of(column.allowed,
                               [&](const json::value& one) { return json_equal(one, value); });
  if (column.boolean) return value.is_bool();
  return column.type == column_type::text ? value.is_string() : holds_number(column.type, value);
}

std::optional<json::value> column_key(const collection_model& collection, const json::value& key) {
  if (collection.is_view()) return json::string{to_json(key)};
  if (collection.keys.size() > 1) return composite_key(collection, key);
  if (!collection.is_collection()) return key_part(collection, collection.keys.front(), key);
  require_scalar(collection, key);
  if (collection.key_type == column_type::text) {
    if (key.is_string()) return key;
    return collection.mixed_keys ? std::optional{number_as_key(key)} : std::nullopt;
  }
  return holds_number(collection.key_type, key) ? std::optional{key} : std::nullopt;
}

bool holds_key(const collection_model& collection) {
  return !collection.is_collection() || collection.identity == identity::caller;
}

std::vector<std::string> key_members(const collection_model& collection) {
  if (collection.is_collection()) return {collection.key_path.front()};
  std::vector<std::string> names;
  names.reserve(collection.keys.size());
  for (const auto key : collection.keys) names.push_back(collection.columns[key].name);
  return names;
}

json::value document_key(const collection_model& collection, const json::value& document) {
  if (collection.is_collection()) return key_member(collection, document, collection.key_path);
  json::object parts;
  for (const auto column : collection.keys) {
    const auto& name = collection.columns[column].name;
    const auto& part = key_member(collection, document, {&name, 1});
    if (collection.keys.size() == 1) return part;
    parts[name] = part;
  }
  return parts;
}

json::value parse_key(const collection_model& collection, std::string_view text) {
  const bool is_text = collection.key_type == column_type::text ||
                       (collection.keys.size() == 1 && collection.has_epoch_key());
  if (is_text && !collection.mixed_keys && !collection.is_view()) return json::string{text};
  json::value key;
  try {
    key = parse_json(text);
  } catch (const error&) {
    key = text;
  }
  if (collection.is_view()) return key;
  if (collection.keys.size() > 1) composite_key(collection, key);
  const bool is_boolean =
      !collection.keys.empty() && collection.columns[collection.keys[0]].boolean;
  if (key.is_number() || collection.keys.size() > 1 || (is_boolean && key.is_bool())) return key;
  if (is_text) return key.is_string() ? key : json::value(text);
  throw error{errc::bad_key,
              fmt::format("the keys of \"{}\" are numbers, not {}", collection.name,
                          excerpt(json::value(text))),
              {.collection = collection.name}};
}

}  // namespace millrace
