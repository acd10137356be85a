#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "engine/json/number.hpp"
#include "engine/json/writer.hpp"
#include "engine/model/property.hpp"
#include "engine/model/reading.hpp"
#include "engine/text.hpp"

namespace millrace::reading {
namespace {

// A row's columns travel as the arguments of one SQL function, two for each.
constexpr std::size_t max_columns = 400;

// A NUL would end the SQL text, so no column's name can have one.
bool has_nul(std::string_view text) {
  return text.find('\0') != std::string::npos;
}

json::array allowed_values(const json::value& choices) {
  json::array allowed;
  if (!choices.is_array()) return allowed;
  for (const auto& one : choices.get_array()) {
    if (one.is_structured()) return {};
    if (!one.is_null()) allowed.push_back(one);
  }
  return allowed;
}

// The one type that holds each of an enum's values exactly, or nothing.
std::string_view type_of_all(const json::array& values) {
  const auto all = [&](const auto& test) {
    return !values.empty() && std::ranges::all_of(values, test);
  };
  if (all([](const json::value& one) { return one.is_string(); })) return "string";
  if (all([](const json::value& one) { return one.is_bool(); })) return "boolean";
  if (all([](const json::value& one) { return to_int64(one).has_value(); })) return "integer";
  const auto is_real = [](const json::value& one) {
    return one.is_number() && static_cast<double>(exact_value(one)) == exact_value(one);
  };
  return all(is_real) ? "number" : "";
}

// The version of a new row. Without a default it is 0, or the least that the schema allows.
std::int64_t first_version(const property& schema, const json::value* given,
                           const std::string& at) {
  if (given != nullptr) {
    const auto* value = resolve(*given, pointer{"value"});
    if (const auto whole = value != nullptr ? to_int64(*value) : std::nullopt) return *whole;
    refuse(R"(a version's default must be an integer, as in {"value": 1})", at + "/default");
  }
  const auto bound = [&](std::string_view keyword) {
    constexpr long double most = 1e18L;
    const auto& given = schema[keyword];
    return given.is_number() ? std::clamp(exact_value(given), -1.0L, most) : -1.0L;
  };
  return static_cast<std::int64_t>(
      std::max(std::ceil(bound("minimum")), std::floor(bound("exclusiveMinimum")) + 1));
}

// The column for an enum of mixed types. An ANY column keeps each value's type, except that
// booleans become 0 and 1. If that would confuse two values, the column holds JSON text.
std::optional<column_model> for_several_types(column_model column) {
  if (column.allowed.empty()) return std::nullopt;
  const auto has = [&](const auto& test) { return std::ranges::any_of(column.allowed, test); };
  column.type = column_type::any;
  column.boolean = has([](const json::value& one) { return one.is_bool(); });
  const auto is_lost = [&](const json::value& one) {
    if (!one.is_number()) return false;
    const auto whole = to_int64(one);
    return whole ? column.boolean && (*whole == 0 || *whole == 1) : !one.is_double();
  };
  if (has(is_lost)) column.source = column_source::text;
  return column;
}

std::optional<column_model> column_for(const std::string& name, const property& schema,
                                       const json::value& storage, const std::string& at) {
  auto type = schema.type();
  column_model column{name, {name}, column_type::integer, column_source::member};
  if (storage == "json") return std::nullopt;
  column.allowed = allowed_values(schema["enum"]);
  if (storage == "integer") {
    column.source = column_source::epoch;
    column.date_only = schema["format"] == "date";
    if (type != "string" || (!column.date_only && schema["format"] != "date-time"))
      refuse(R"("column": "integer" is for a string with the format date or date-time)", at);
    return column;
  }
  if (!storage.is_null()) refuse(R"("column" must be "integer" or "json")", at);
  if (type.empty()) type = type_of_all(column.allowed);
  if (type.empty()) return for_several_types(std::move(column));
  column.boolean = type == "boolean";
  if (type == "string")
    column.type = column_type::text;
  else if (type == "number")
    column.type = column_type::real;
  else if (type != "integer" && !column.boolean)
    return std::nullopt;
  return column;
}

default_model read_default(const std::string& name, const property& schema,
                           const json::value& given, const std::string& at) {
  const bool date_only = schema["format"] == "date";
  if (given.is_string() && !schema.type().empty() && schema.type() != "string")
    refuse(fmt::format("the default {} is for a string", excerpt(given)), at);
  if (given == "now") return {name, default_kind::now, {}, date_only};
  if (given == "updated") return {name, default_kind::updated, {}, date_only};
  if (given == "uuid") return {name, default_kind::uuid};
  if (!given.is_object() || given.get_object().size() != 1)
    refuse(R"(a default is "now", "updated", "uuid", "auto", {"value": ...} or {"query": ...})",
           at);
  const auto& form = object_with(given, {"value", "query"}, "a default", at);
  if (form.contains("value")) return {name, default_kind::value, form.at("value")};
  return {name, default_kind::query, form.at("query"), false, at + "/query"};
}

class entity_reader {
public:
  explicit entity_reader(const json::key_value_pair& member)
      : draft_{{.name = member.key(), .kind = table_kind::entity}},
        at_{child_pointer("/entities", member.key())} {
    require_identifier(member.key(), at_);
    table().definition = object_with(member.value(), {"schema"}, "an entity", at_);
    at_ += "/schema";
  }

  entity_draft read() && {
    const auto& schema = member_or_null(table().definition, "schema");
    const auto* properties = resolve(schema, pointer{"properties"});
    if (properties == nullptr || !properties->is_object())
      refuse(R"("schema" must be a JSON Schema object with "properties")", at_);
    table().stored_schema = schema;
    for (const auto& one : properties->get_object())
      read_property(one.key(), {schema, one.value(), child_pointer("/properties", one.key())});
    refuse_unread(schema, at_, read_);
    settle_key();
    // Query defaults come last, so that they see the other defaults.
    std::ranges::stable_sort(table().defaults, {}, [](const default_model& one) {
      return one.kind == default_kind::query;
    });
    return std::move(draft_);
  }

private:
  collection_model& table() { return draft_.table; }

  // The `x-entity` directives of all the property's parts, and the path of the first.
  std::pair<json::object, std::string> directives_of(const std::string& name,
                                                     const property& schema) {
    json::object all;
    auto first = at_ + child_pointer("/properties", name);
    for (const auto& [part, where] : schema.parts()) {
      if (!part->contains("x-entity")) continue;
      read_.insert(part);
      const auto at = at_ + where + "/x-entity";
      if (all.empty()) first = at;
      for (const auto& one :
           object_with(part->at("x-entity"),
                       {"key", "unique", "index", "default", "column", "relation", "version"},
                       "x-entity", at, errc::unknown_directive))
        if (!json_equal(all.insert(one).first->value(), one.value()))
          refuse(fmt::format("{} is given two values for this property", excerpt(one.key())),
                 child_pointer(at, one.key()));
    }
    return {std::move(all), std::move(first)};
  }

  void read_property(const std::string& name, const property& schema) {
    const auto [directives, at] = directives_of(name, schema);
    if (directives.contains("relation")) return note_relation(name, directives, at);

    std::optional<std::size_t> position;
    // A member whose name no column can have stays in the JSONB, unless a directive needs a column.
    const bool stays_in_jsonb = has_nul(name) && directives.size() == directives.count("default");
    if (auto column = column_for(name, schema, member_or_null(directives, "column"), at);
        column && !stays_in_jsonb) {
      // A null reads back as absent, and what is read must be valid to write again.
      column->nullable = schema.nullable();
      if (column->nullable && make_optional(table(), name))
        table().required_when_new.push_back(name);
      position = add_column(table(), *std::move(column), at);
    }
    read_roles(position, directives, at);
    const auto* given = directives.if_contains("default");
    if (position && table().version == position)
      table().defaults.insert(table().defaults.begin(),
                              {name, default_kind::value, first_version(schema, given, at)});
    else if (given != nullptr && *given == "auto")
      allocate_key(name, position, at + "/default");
    else if (given != nullptr)
      table().defaults.push_back(read_default(name, schema, *given, at + "/default"));
    if (position && !table().keys.empty() && table().keys.back() == *position &&
        member_or_null(directives, "default") == "updated")
      refuse(R"(a key cannot change, so its default cannot be "updated")", at + "/default");
  }

  void note_relation(const std::string& name, const json::object& directives,
                     const std::string& at) {
    if (directives.size() > 1)
      refuse("a relation is not stored, so it takes no other directive", at);
    draft_.relations.push_back(
        {name, directives.at("relation"), at + "/relation", make_optional(table(), name)});
    table().stored_schema.at("properties").get_object().stable_erase(name);
  }

  void read_roles(std::optional<std::size_t> position, const json::object& directives,
                  const std::string& at) {
    const auto has = [&](std::string_view role) {
      if (!flag(directives, role, at)) return false;
      if (position) return true;
      refuse(fmt::format("\"{}\" needs a column, and no one column can hold this property's values",
                         role),
             child_pointer(at, role));
    };
    const bool key = has("key");
    const bool unique = has("unique");
    const bool indexed = has("index");
    const bool version = has("version");
    if (!position) return;
    const auto& column = table().columns[*position];
    if (key && column.type == column_type::any)
      refuse("a key must have one type, and this enum has several", at + "/key");
    if (key) table().keys.push_back(*position);
    if (unique || indexed) index_column(table(), *position, unique);
    if (!version) return;
    if (key || table().version || !is_plain_integer(column))
      refuse("an entity has at most one version: an integer outside its key", at + "/version");
    table().version = position;
  }

  static bool is_plain_integer(const column_model& column) {
    return column.type == column_type::integer && column.source == column_source::member &&
           !column.boolean;
  }

  void allocate_key(const std::string& name, std::optional<std::size_t> position,
                    const std::string& at) {
    if (!position || table().keys != std::vector{*position} ||
        !is_plain_integer(table().columns[*position]))
      refuse(R"(the default "auto" is for a key that is one integer)", at);
    table().identity = identity::integer;
    make_optional(table(), name);  // SQLite allocates it after validation.
  }

  void settle_key() {
    const auto& keys = table().keys;
    if (keys.empty()) refuse(R"(give one or more properties "x-entity": {"key": true})", at_);
    if (keys.size() > 1 && table().identity == identity::integer)
      refuse(R"(a composite key cannot have the default "auto")", at_);
    const bool is_plain = keys.size() == 1 && !table().has_epoch_key();
    table().key_type = is_plain ? table().columns[keys.front()].type : column_type::any;
  }

  entity_draft draft_;
  std::string at_;
  std::set<const json::object*> read_;  // The subschemas whose x-entity has had its effect.
};

}  // namespace

entity_draft read_entity(const json::key_value_pair& member) {
  return entity_reader{member}.read();
}

void refuse_unread(const json::value& schema, const std::string& at,
                   const std::set<const json::object*>& read) {
  if (const auto* items = schema.if_array())
    for (std::size_t i = 0; i < items->size(); ++i)
      refuse_unread((*items)[i], fmt::format("{}/{}", at, i), read);
  if (!schema.is_object()) return;
  for (const auto& [key, value] : schema.get_object()) {
    const auto is = [word =
                         std::string_view{key}](std::initializer_list<std::string_view> keywords) {
      return std::ranges::find(keywords, word) != keywords.end();
    };
    if (is({"x-entity"}) && !read.contains(&schema.get_object()))
      refuse("x-entity has no effect here; it belongs on a top-level property of an entity",
             child_pointer(at, key), errc::unknown_directive);
    if (is({"x-entity", "const", "enum", "default", "examples"})) continue;
    if (value.is_object() && is({"properties", "patternProperties", "$defs", "definitions",
                                 "dependencies", "dependentRequired", "dependentSchemas"})) {
      for (const auto& named : value.get_object())
        refuse_unread(named.value(), child_pointer(child_pointer(at, key), named.key()), read);
    } else {
      refuse_unread(value, child_pointer(at, key), read);
    }
  }
}

std::size_t add_column(collection_model& table, column_model column, const std::string& at) {
  const auto folded = ascii_lower(stored_name(column.name));
  const auto clashes = [&](const column_model& other) {
    return ascii_lower(stored_name(other.name)) == folded;
  };
  const auto decline = [&](std::string_view why) {
    refuse(fmt::format(R"({} cannot be a column: {}. Give it "x-entity": {{"column": "json"}})",
                       excerpt(json::value(column.name)), why),
           at);
  };
  if (has_nul(column.name)) decline("its name has a NUL");
  if (std::ranges::any_of(table.columns, clashes)) decline("another has that name, but for case");
  if (table.columns.size() == max_columns) decline(fmt::format("the limit is {}", max_columns));
  table.columns.push_back(std::move(column));
  return table.columns.size() - 1;
}

index_model& index_column(collection_model& table, std::size_t column, bool unique) {
  const std::vector columns{column};
  auto found = std::ranges::find(table.indexes, columns, &index_model::columns);
  if (found == table.indexes.end())
    found = table.indexes.insert(found, {table.name + '_' + table.columns[column].name, columns});
  found->unique = found->unique || unique;
  return *found;
}

}  // namespace millrace::reading
