#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include <fmt/format.h>

#include "engine/json/number.hpp"
#include "engine/json/writer.hpp"
#include "engine/schema/compiler.hpp"
#include "engine/schema/formats.hpp"
#include "engine/schema/pattern.hpp"
#include "engine/schema/values.hpp"
#include "engine/text.hpp"

// The keywords that look at one value.
namespace millrace::schema {
namespace {

/// Adds a check whose finding reads "must `demand`, but is `describe(value)`".
void require(const keyword& key, std::string demand, auto holds,
             std::string (*describe)(const json::value&) = excerpt) {
  key.add([name = key.name, demand = std::move(demand), holds = std::move(holds),
           describe](const instance& at) {
    return holds(at.value()) || at.fail(name, [&] {
      return fmt::format("must {}, but is {}", demand, describe(at.value()));
    });
  });
}

constexpr unsigned bit(json::kind kind) {
  return 1U << static_cast<unsigned>(kind);
}

struct json_type {
  std::string_view name;
  std::string_view phrase;
  unsigned kinds;
};

constexpr unsigned integer_kinds = bit(json::kind::int64) | bit(json::kind::uint64);
constexpr std::array<json_type, 7> json_types{{
    {"null", "null", bit(json::kind::null)},
    {"boolean", "a boolean", bit(json::kind::bool_)},
    {"integer", "an integer", integer_kinds},
    {"number", "a number", integer_kinds | bit(json::kind::double_)},
    {"string", "a string", bit(json::kind::string)},
    {"array", "an array", bit(json::kind::array)},
    {"object", "an object", bit(json::kind::object)},
}};

const json_type& find_type(const keyword& key, const json::value& name) {
  if (!name.is_string()) key.refuse_value("a type's name or a list of them");
  const std::string_view text = name.get_string();
  const auto* type = std::ranges::find(json_types, text, &json_type::name);
  if (type != json_types.end()) return *type;
  std::vector<std::string> known(json_types.size());
  std::ranges::transform(json_types, known.begin(), &json_type::name);
  key.refuse(fmt::format("has the unknown type {}{}", excerpt(name), did_you_mean(text, known)));
}

void type(const keyword& key) {
  const auto names = key.value.is_array() ? std::span{key.array().data(), key.array().size()}
                                          : std::span{&key.value, 1};
  if (names.empty()) key.refuse("must name at least one type");
  unsigned kinds = 0;
  std::vector<std::string_view> phrases;
  for (const auto& name : names) {
    const auto& found = find_type(key, name);
    kinds |= found.kinds;
    phrases.push_back(found.phrase);
  }
  const auto holds = [kinds](const json::value& value) {
    return (kinds & bit(value.kind())) != 0 || ((kinds & integer_kinds) != 0 && value.is_double() &&
                                                std::fmod(value.get_double(), 1) == 0);
  };
  require(key, fmt::format("be {}", fmt::join(phrases, " or ")), holds,
          [](const json::value& value) {
            return value.is_number() ? excerpt(value) : std::string{kind_name(value)};
          });
}

void constant(const keyword& key) {
  require(key, "be " + excerpt(key.value),
          [expected = json::value(key.value, json::storage_ptr{})](const json::value& value) {
            return json_equal(value, expected);
          });
}

void enumeration(const keyword& key) {
  require(key, "be one of " + excerpt(key.value),
          [allowed = value_set{key.array()}](const json::value& value) {
            return allowed.contains(value);
          });
}

void bound(const keyword& key, std::string_view phrase, auto accepts) {
  if (!key.value.is_number()) key.refuse_value("a number");
  require(key, fmt::format("be {} {}", phrase, excerpt(key.value)),
          [limit = exact_value(key.value), accepts](const json::value& value) {
            return !value.is_number() || accepts(exact_value(value), limit);
          });
}

void multiple_of(const keyword& key) {
  if (!key.value.is_number() || exact_value(key.value) <= 0) key.refuse_value("a number above 0");
  require(key, "be a multiple of " + excerpt(key.value),
          [divisor = decimal{key.value}](const json::value& value) {
            return !value.is_number() ||
                   (std::isfinite(exact_value(value)) && decimal{value}.is_multiple_of(divisor));
          });
}

/// The characters of a string, the items of an array or the members of an object.
std::size_t size_of(const json::value& value) {
  if (value.is_array()) return value.get_array().size();
  if (value.is_object()) return value.get_object().size();
  return std::ranges::count_if(value.get_string(), [](char byte) { return (byte & 0xC0) != 0x80; });
}

void size_bound(const keyword& key, json::kind kind, std::string_view unit) {
  const bool lower = key.name.starts_with("min");
  const auto limit = key.count();
  key.add([=, name = key.name](const instance& at) {
    if (at.value().kind() != kind) return true;
    const auto size = size_of(at.value());
    return (lower ? size >= limit : size <= limit) || at.fail(name, [&] {
      return fmt::format("must have at {} {} {}{}, but has {}", lower ? "least" : "most", limit,
                         unit, limit == 1 ? "" : "s", size);
    });
  });
}

void length(const keyword& key) {
  size_bound(key, json::kind::string, "character");
}
void item_count(const keyword& key) {
  size_bound(key, json::kind::array, "item");
}
void member_count(const keyword& key) {
  size_bound(key, json::kind::object, "member");
}

void matches_pattern(const keyword& key) {
  require(key, "match the pattern " + excerpt(key.value),
          [expression = pattern{key, key.text()}](const json::value& value) {
            return !value.is_string() || expression.found_in(value.get_string());
          });
}

void has_format(const keyword& key) {
  const auto* known = find_format(key.text());
  if (known == nullptr || !key.owner.options().assert_formats) return;
  require(key, fmt::format("be {}", known->phrase), [known](const json::value& value) {
    return !value.is_string() || known->accepts(value.get_string());
  });
}

void unique_items(const keyword& key) {
  if (!key.value.is_bool()) key.refuse_value("a boolean");
  if (!key.value.get_bool()) return;
  key.add([](const instance& at) {
    const auto repeat = at.value().is_array() ? first_repeat(at.value().get_array()) : std::nullopt;
    return !repeat || at.fail("uniqueItems", [&] {
      return fmt::format("must have no equal items, but item {} repeats an earlier one", *repeat);
    });
  });
}

void required(const keyword& key) {
  key.add(required_members(key, key.value, ""));
}

}  // namespace

check required_members(const keyword& key, const json::value& names, std::string reason) {
  if (!names.is_array() || !std::ranges::all_of(names.get_array(), &json::value::is_string))
    key.refuse(fmt::format("needs an array of member names, but has {}", excerpt(names)));
  return [wanted = json::array(names.get_array(), json::storage_ptr{}), name = key.name,
          reason = std::move(reason)](const instance& at) {
    const auto* members = at.value().if_object();
    return members == nullptr || std::ranges::all_of(wanted, [&](const json::value& member) {
             return members->contains(member.get_string()) || at.fail(name, [&] {
               return fmt::format("must have the member {}{}", excerpt(member), reason);
             });
           });
  };
}

void compile_assertion(const keyword& key) {
  static const std::map<std::string_view, void (*)(const keyword&)> compilers{
      {"type", type},
      {"const", constant},
      {"enum", enumeration},
      {"minimum", [](const keyword& k) { bound(k, "at least", std::greater_equal{}); }},
      {"maximum", [](const keyword& k) { bound(k, "at most", std::less_equal{}); }},
      {"exclusiveMinimum", [](const keyword& k) { bound(k, "above", std::greater{}); }},
      {"exclusiveMaximum", [](const keyword& k) { bound(k, "below", std::less{}); }},
      {"multipleOf", multiple_of},
      {"minLength", length},
      {"maxLength", length},
      {"minItems", item_count},
      {"maxItems", item_count},
      {"minProperties", member_count},
      {"maxProperties", member_count},
      {"pattern", matches_pattern},
      {"format", has_format},
      {"uniqueItems", unique_items},
      {"required", required},
  };
  if (const auto found = compilers.find(key.name); found != compilers.end()) found->second(key);
}

}  // namespace millrace::schema
