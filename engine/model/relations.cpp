#include <algorithm>

#include <fmt/format.h>

#include "engine/json/writer.hpp"
#include "engine/model/columns.hpp"
#include "engine/model/property.hpp"
#include "engine/model/reading.hpp"
#include "engine/text.hpp"

namespace millrace::reading {
namespace {

// One side's declaration of a relation.
struct side {
  collection_model* owner;
  collection_model* target;
  std::string name;
  std::string at;
  bool required;
  relation_kind kind = relation_kind::to_one;
  std::string via;  // The foreign key's member, or the join table.
  on_delete rule = on_delete::cascade;
  const side* inverse = nullptr;

  bool joins() const { return kind == relation_kind::many_to_many; }
  bool joins_itself() const { return joins() && owner == target; }  // It has no inverse.
  collection_model& child() const { return kind == relation_kind::to_one ? *owner : *target; }
  collection_model& parent() const { return kind == relation_kind::to_one ? *target : *owner; }

  bool faces(const side& other) const {
    return this != &other && owner == other.target && target == other.owner;
  }
};

[[noreturn]] void contradict(const side& a, const side& b, std::string_view how) {
  refuse(fmt::format("{}.{} and {}.{} {}", a.owner->name, a.name, b.owner->name, b.name, how), a.at,
         errc::relation_conflict);
}

collection_model& find_target(std::vector<entity_draft>& entities, const json::value& name,
                              const std::string& at) {
  std::vector<std::string> names;
  for (auto& entity : entities) {
    if (name == json::value(entity.table.name)) return entity.table;
    names.push_back(entity.table.name);
  }
  refuse(fmt::format(R"("to" must name an entity, not {}{})", excerpt(name),
                     name.is_string() ? did_you_mean(name.get_string(), names) : ""),
         at);
}

void read_join(side& one, const json::object& declared) {
  const auto& rule = member_or_null(declared, "onDelete");
  if (!rule.is_null() && rule != "cascade")
    refuse(R"(links always go with either side; remove "onDelete", or add "via")",
           one.at + "/onDelete");
  const auto [first, second] = std::minmax(one.owner->name, one.target->name);
  one.kind = relation_kind::many_to_many;
  one.via = first + '_' + second;
  if (const auto* through = declared.if_contains("through")) {
    require_identifier(*through, one.at + "/through");
    one.via = through->get_string();
  }
}

void read_foreign_key(side& one, const json::object& declared) {
  const auto& via = member_or_null(declared, "via");
  if (!via.is_string() || via.get_string().empty())
    refuse(R"("via" must name the member that holds the foreign key)", one.at + "/via");
  if (declared.contains("through"))
    refuse(R"("through" is for a many-to-many relation, which has no "via")", one.at + "/through");
  one.via = via.get_string();
  const auto& rule = member_or_null(declared, "onDelete");
  if (rule == "restrict")
    one.rule = on_delete::restrict;
  else if (rule == "setNull")
    one.rule = on_delete::set_null;
  else if (rule != "cascade")
    refuse(R"("onDelete" must be "cascade", "restrict" or "setNull")", one.at + "/onDelete");
}

std::vector<side> read_sides(std::vector<entity_draft>& entities) {
  std::vector<side> sides;
  for (auto& entity : entities)
    for (const auto& [name, declaration, at, required] : entity.relations) {
      const auto& declared = object_with(declaration, {"to", "many", "via", "through", "onDelete"},
                                         "a relation", at, errc::unknown_directive);
      side one{&entity.table, &find_target(entities, member_or_null(declared, "to"), at + "/to"),
               name, at, required};
      const bool many = flag(declared, "many", at);
      if (many) one.kind = relation_kind::one_to_many;
      if (many && !declared.contains("via"))
        read_join(one, declared);
      else
        read_foreign_key(one, declared);
      sides.push_back(std::move(one));
    }
  return sides;
}

void require_own_links(const std::vector<side>& sides) {
  for (const auto& one : sides)
    for (const auto& other : sides)
      if (&one != &other && one.joins() && other.joins() && one.owner == other.owner &&
          one.target == other.target && one.via == other.via)
        contradict(one, other, R"(would share their links; give each its own "through")");
}

// Two sides are one relation if they face each other and name the same key or join table.
void pair_up(std::vector<side>& sides) {
  for (auto& one : sides)
    for (const auto& other : sides) {
      if (!one.faces(other) || one.via != other.via || one.joins() != other.joins()) continue;
      if (!one.joins() && one.kind == other.kind)
        contradict(one, other, R"(share a foreign key, so exactly one must be "many")");
      if (one.rule != other.rule) contradict(one, other, R"(disagree on "onDelete")");
      one.inverse = &other;
    }
  for (const auto& one : sides)
    for (const auto& other : sides)
      if (one.faces(other) && one.inverse == nullptr && other.inverse == nullptr &&
          !one.joins_itself() && !other.joins_itself() && (one.joins() || one.kind != other.kind))
        contradict(one, other,
                   R"(look like two sides of one relation, but disagree on "via" or "through". )"
                   "If they are two relations, declare the inverse of either");
}

const column_model& sole_key(const collection_model& entity, const side& one) {
  if (entity.keys.size() > 1)
    refuse(fmt::format("a relation cannot refer to the composite key of {}", entity.name), one.at);
  if (entity.has_epoch_key())
    refuse(fmt::format(R"(a relation cannot refer to the key of {}; remove that key's "column")",
                       entity.name),
           one.at);
  return entity.columns[entity.keys.front()];
}

// The join table's column for the far end of a link from `owner` to `target`.
std::string far_column(const std::string& owner, const std::string& target) {
  return join_column(owner == target ? "related" : target);
}

column_model column_like(const column_model& key, const std::string& name) {
  return {name, {name}, key.type, column_source::member, key.boolean};
}

// The foreign key's column, which is inferred if the child declares no such property.
std::size_t via_column(const side& one, const column_model& key, const std::vector<side>& sides) {
  auto& child = one.child();
  auto& properties = child.stored_schema.at("properties").get_object();
  const auto is_via = [&](const side& other) {
    return other.owner == &child && other.name == one.via;
  };
  if (!properties.contains(one.via) && std::ranges::none_of(sides, is_via)) {
    properties[one.via] = json::object{{"type", json::array{json_type_of(key), "null"}}};
    return add_column(child, column_like(key, one.via), one.at + "/via");
  }
  const auto* column = child.find_column(one.via);
  if (column == nullptr || column->source != column_source::member ||
      json_type_of(*column) != json_type_of(key))
    refuse(fmt::format("{}.{} must be a column of type {}, as the key of {} is", child.name,
                       one.via, json_type_of(key), one.parent().name),
           one.at + "/via");
  return static_cast<std::size_t>(column - child.columns.data());
}

void add_foreign_key(const side& one, const std::vector<side>& sides) {
  const auto conflict = [&](std::string_view why) {
    refuse(fmt::format("{}.{} {}", one.child().name, one.via, why), one.at,
           errc::relation_conflict);
  };
  auto& child = one.child();
  const auto key = sole_key(one.parent(), one);  // A copy: a table may be its own child.
  const auto position = via_column(one, key, sides);
  auto& column = child.columns[position];
  const foreign_key wanted{one.parent().name, key.name, one.rule};
  if (column.references.value_or(wanted) != wanted)
    conflict("is already the foreign key of another relation");
  if (one.rule == on_delete::set_null && make_optional(child, one.via))
    child.required_when_new.push_back(one.via);
  column.nullable = column.nullable || one.rule == on_delete::set_null;
  column.references = wanted;

  const bool in_key = std::ranges::count(child.keys, position) > 0;
  const bool one_to_one = one.kind == relation_kind::to_one;
  if ((index_column(child, position, one_to_one).unique || child.keys == std::vector{position}) &&
      !one_to_one)
    conflict("is unique, so children could not share a parent; declare a one-to-one relation");
  if (child.version == position ||
      (in_key && (one.rule == on_delete::set_null || child.identity == identity::integer)))
    refuse(R"(a foreign key cannot be a version, an "auto" key, or a key with "setNull")", one.at);
}

collection_model join_table(const side& one) {
  const auto [first, second] = one.owner->name < one.target->name
                                   ? std::pair{one.owner, one.target}
                                   : std::pair{one.target, one.owner};
  collection_model table{.name = one.via,
                         .definition = {{"joins", json::array{first->name, second->name}}},
                         .kind = table_kind::join,
                         .key_type = column_type::any};
  json::object properties;
  json::array required;
  for (const auto* entity : {first, second}) {
    const auto& key = sole_key(*entity, one);
    auto column = column_like(key, table.columns.empty() ? join_column(first->name)
                                                         : far_column(first->name, second->name));
    column.references = {entity->name, key.name, on_delete::cascade};
    properties[column.name] = json::object{{"type", json_type_of(key)}};
    required.emplace_back(column.name);
    table.keys.push_back(add_column(table, std::move(column), one.at));
  }
  table.stored_schema = json::object{{"type", "object"},
                                     {"properties", properties},
                                     {"required", required},
                                     {"additionalProperties", false}};
  index_column(table, 1, false).optional = true;  // @jarenjs/db does not create it.
  return table;
}

void add_join(const side& one, std::vector<collection_model>& joins) {
  auto table = join_table(one);
  const auto known = std::ranges::find(joins, table.name, &collection_model::name);
  if (known == joins.end())
    joins.push_back(std::move(table));
  else if (known->definition != table.definition)
    refuse(fmt::format("the join table {} already links other entities", table.name), one.at,
           errc::relation_conflict);
}

relation_model resolved(const side& one) {
  const auto key_of = [&](const collection_model* entity) { return sole_key(*entity, one).name; };
  if (one.joins())
    return {one.name,
            one.target->name,
            one.kind,
            key_of(one.owner),
            key_of(one.target),
            one.via,
            {join_column(one.owner->name), far_column(one.owner->name, one.target->name)},
            one.required};
  if (one.kind == relation_kind::to_one)
    return {one.name, one.target->name, one.kind, one.via, key_of(one.target)};
  return {one.name, one.target->name, one.kind, key_of(one.owner), one.via};
}

}  // namespace

std::vector<collection_model> relate(std::vector<entity_draft> entities) {
  auto sides = read_sides(entities);
  require_own_links(sides);
  pair_up(sides);
  std::vector<collection_model> tables;
  for (const auto& one : sides) {
    if (one.joins())
      add_join(one, tables);
    else if (one.kind == relation_kind::one_to_many || one.inverse == nullptr)
      add_foreign_key(one, sides);
    one.owner->relations.push_back(resolved(one));
  }
  auto place = tables.begin();
  for (auto& entity : entities) place = std::next(tables.insert(place, std::move(entity.table)));
  return tables;
}

}  // namespace millrace::reading
