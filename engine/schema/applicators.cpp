#include <algorithm>
#include <map>

#include <fmt/format.h>

#include "engine/json/writer.hpp"
#include "engine/schema/compiler.hpp"
#include "engine/schema/pattern.hpp"

// The keywords that apply subschemas.
namespace millrace::schema {
namespace {

/// Adds a check that only objects have to pass.
void on_objects(const keyword& key, auto test) {
  key.add([test = std::move(test)](const instance& at) {
    return !at.value().is_object() || test(at, at.value().get_object());
  });
}

/// Adds a check that each member of an object has to pass.
void on_members(const keyword& key, auto test) {
  on_objects(key, [test = std::move(test)](const instance& at, const json::object& members) {
    return std::ranges::all_of(members, [&](const auto& member) { return test(at, member); });
  });
}

void properties(const keyword& key) {
  std::vector<std::pair<std::string, node>> schemas;
  for (const auto& member : key.object())
    schemas.emplace_back(member.key(), key.subschema(member.key()).compiled);
  on_objects(key, [schemas](const instance& at, const json::object& members) {
    return std::ranges::all_of(schemas, [&](const auto& entry) {
      const auto* member = members.find(entry.first);
      return member == members.end() || at.check_member(*member, entry.second);
    });
  });
}

void pattern_properties(const keyword& key) {
  for (const auto& entry : key.object())
    on_members(key,
               [names = pattern{key, entry.key()}, schema = key.subschema(entry.key()).compiled](
                   const instance& at, const json::key_value_pair& member) {
                 return !names.found_in(member.key()) || at.check_member(member, schema);
               });
}

void additional_properties(const keyword& key) {
  json::object declared;
  if (const auto named = key.sibling("properties"))
    for (const auto& entry : named->object()) declared.emplace(entry.key(), nullptr);
  std::vector<pattern> patterns;
  if (const auto patterned = key.sibling("patternProperties"))
    for (const auto& entry : patterned->object()) patterns.emplace_back(*patterned, entry.key());
  on_members(key, [declared, patterns, schema = key.subschema().compiled](
                      const instance& at, const json::key_value_pair& member) {
    return declared.contains(member.key()) ||
           std::ranges::any_of(
               patterns, [&](const pattern& names) { return names.found_in(member.key()); }) ||
           at.check_member(member, schema);
  });
}

void property_names(const keyword& key) {
  on_members(key, [schema = key.subschema().compiled](const instance& at,
                                                      const json::key_value_pair& member) {
    return at.name_matches(member.key(), schema) || at.fail("propertyNames", [&] {
      return fmt::format("must not have a member named {}", excerpt(member.key()));
    });
  });
}

/// `dependentRequired`, `dependentSchemas`, and `dependencies`, which is either.
void dependencies(const keyword& key) {
  for (const auto& entry : key.object()) {
    check consequence;
    if (key.name == "dependentRequired" || (key.name == "dependencies" && entry.value().is_array()))
      consequence = required_members(key, entry.value(), ", since it has " + excerpt(entry.key()));
    else
      consequence = [schema = key.in_place(key.subschema(entry.key()))](const instance& at) {
        return at.check(schema);
      };
    on_objects(key, [name = std::string{entry.key()}, consequence](const instance& at,
                                                                   const json::object& members) {
      return !members.contains(name) || consequence(at);
    });
  }
}

std::vector<scope*> subschemas(const keyword& key) {
  if (key.array().empty()) key.refuse("must hold at least one schema");
  std::vector<scope*> schemas(key.array().size());
  for (std::size_t i = 0; i < schemas.size(); ++i) schemas[i] = &key.subschema(std::to_string(i));
  return schemas;
}

/// Applies `schema` to the items from position `first` and before `last`.
void on_items(const keyword& key, node schema, std::size_t first, std::size_t last = SIZE_MAX) {
  key.add([=](const instance& at) {
    const auto* items = at.value().if_array();
    for (auto i = first; items != nullptr && i < std::min(last, items->size()); ++i)
      if (!at.check_item(i, schema)) return false;
    return true;
  });
}

void prefix_items(const keyword& key) {
  const auto schemas = subschemas(key);
  for (std::size_t i = 0; i < schemas.size(); ++i) on_items(key, schemas[i]->compiled, i, i + 1);
}

void items(const keyword& key) {
  const auto prefix =
      key.within.dialect == draft::seven ? std::nullopt : key.sibling("prefixItems");
  if (!key.value.is_array())
    return on_items(key, key.subschema().compiled, prefix ? prefix->array().size() : 0);
  if (prefix || key.within.dialect == draft::twenty_twenty)
    key.refuse("must be one schema in 2020-12: put a list in \"prefixItems\"");
  prefix_items(key);
}

void additional_items(const keyword& key) {
  const auto* schema = key.subschema().compiled;
  if (const auto prefix = key.sibling("items"); prefix && prefix->value.is_array())
    on_items(key, schema, prefix->array().size());
}

void contains(const keyword& key) {
  const auto bound = [&](std::string_view name, std::size_t otherwise) {
    const auto stated = key.sibling(name);
    return stated && key.within.dialect != draft::seven ? stated->count() : otherwise;
  };
  key.add([schema = key.subschema().compiled, least = bound("minContains", 1),
           most = bound("maxContains", SIZE_MAX)](const instance& at) {
    if (!at.value().is_array()) return true;
    const auto found = static_cast<std::size_t>(std::ranges::count_if(
        at.value().get_array(), [&](const json::value& item) { return at.matches(item, schema); }));
    const bool too_few = found < least;
    if (!too_few && found <= most) return true;
    return at.fail(too_few ? (least == 1 ? "contains" : "minContains") : "maxContains", [&] {
      return fmt::format("must have at {} {} of its items match \"contains\", but has {}",
                         too_few ? "least" : "most", too_few ? least : most, found);
    });
  });
}

std::vector<node> operands(const keyword& key) {
  std::vector<node> nodes;
  for (auto* operand : subschemas(key)) nodes.push_back(key.in_place(*operand));
  return nodes;
}

/// Requires a match, with one finding. Listing why each branch failed would mislead more than help.
void require_match(const keyword& key, node schema, const char* message) {
  key.add([schema, message, name = key.name](const instance& at) {
    return at.matches(at.value(), schema) || at.fail(name, [&] { return message; });
  });
}

void all_of(const keyword& key) {
  key.owner.target().add_all_of(key.within.compiled, operands(key));
}

void any_of(const keyword& key) {
  require_match(key, key.owner.target().any_of(operands(key)),
                "must match at least one of the schemas in \"anyOf\"");
}

void one_of(const keyword& key) {
  require_match(key, key.owner.target().one_of(operands(key)),
                "must match exactly one of the schemas in \"oneOf\"");
}

void negation(const keyword& key) {
  require_match(key, key.owner.target().negation(key.in_place(key.subschema())),
                "must not match the schema in \"not\"");
}

void conditional(const keyword& key) {
  const auto branch = [&](std::string_view name) -> std::optional<node> {
    const auto stated = key.sibling(name);
    return stated ? std::optional{key.in_place(stated->subschema())} : std::nullopt;
  };
  key.owner.target().add_conditional(key.within.compiled, key.in_place(key.subschema()),
                                     branch("then"), branch("else"));
}

/// Without an `if` a branch applies to nothing, but a reference may still name it.
void branch(const keyword& key) {
  key.subschema();
}

}  // namespace

void compile_applicator(const keyword& key) {
  static const std::map<std::string_view, void (*)(const keyword&)> compilers{
      {"properties", properties},
      {"patternProperties", pattern_properties},
      {"additionalProperties", additional_properties},
      {"propertyNames", property_names},
      {"dependencies", dependencies},
      {"dependentRequired", dependencies},
      {"dependentSchemas", dependencies},
      {"prefixItems", prefix_items},
      {"items", items},
      {"additionalItems", additional_items},
      {"contains", contains},
      {"allOf", all_of},
      {"anyOf", any_of},
      {"oneOf", one_of},
      {"not", negation},
      {"if", conditional},
      {"then", branch},
      {"else", branch},
  };
  if (const auto found = compilers.find(key.name); found != compilers.end()) found->second(key);
}

}  // namespace millrace::schema
