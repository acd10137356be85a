#include "engine/entities/entity_row.hpp"

#include <algorithm>

#include <cctz/time_zone.h>
#include <fmt/format.h>

#include "engine/documents/edit.hpp"
#include "engine/documents/keys.hpp"
#include "engine/json/number.hpp"
#include "engine/json/writer.hpp"
#include "engine/model/columns.hpp"
#include "engine/query/compile.hpp"
#include "engine/query/evaluate.hpp"

namespace millrace {
namespace {

json::value epoch_value(const collection_model& model, const column_model& column,
                        const json::value& document) {
  if (const auto epoch = epoch_in(column, member_of(document, column.name))) return *epoch;
  refuse_member(model, document, column.name,
                column.date_only ? "must be a date such as 2027-03-14"
                                 : "must be a time in UTC, such as 2027-03-14T07:00:00Z");
}

json::value column_value(const collection_model& model, const column_model& column,
                         const json::value& document) {
  const auto& member = member_of(document, column.name);
  if (member.is_null()) return nullptr;
  if (column.source == column_source::epoch) return epoch_value(model, column, document);
  if (!column_holds(column, member))
    refuse_member(model, document, column.name,
                  fmt::format("is a column of type {}, which cannot hold {} exactly",
                              json_type_of(column), excerpt(member)));
  return column.source == column_source::text ? json::value(to_json(member)) : member;
}

bool reads_as_absent(const collection_model& model, const json::key_value_pair& member) {
  return member.value().is_null() && model.find_column(member.key()) != nullptr;
}

// The members that the JSONB holds.
json::value rest_of(const collection_model& model, const json::value& document) {
  json::object rest;
  for (const auto& member : document.get_object()) {
    const auto* column = model.find_column(member.key());
    if (column != nullptr ? column->source == column_source::member || member.value().is_null()
                          : model.find_relation(member.key()) != nullptr)
      continue;
    if (!model.has_doc_column())
      refuse_member(model, document, member.key(), "is not one of the link's two keys");
    rest.insert(member);
  }
  return rest;
}

// Calls `visit` once with each member's name and its value on either side.
template <class Visit>
void for_each_member(const json::object& before, const json::object& after, const Visit& visit) {
  for (const auto& [name, value] : before) visit(name, &value, after.if_contains(name));
  for (const auto& [name, value] : after)
    if (!before.contains(name)) visit(name, nullptr, &value);
}

void add_changes(const pointer& parent, std::string_view name, const json::value* before,
                 const json::value* after, std::vector<pointer>& changed) {
  const bool in_both = before != nullptr && after != nullptr;
  if (in_both && json_equal(*before, *after)) return;
  auto path = parent;
  path.emplace_back(name);
  if (!in_both || !before->is_object() || !after->is_object())
    return changed.push_back(std::move(path));
  for_each_member(before->get_object(), after->get_object(),
                  [&](std::string_view inner, const json::value* one, const json::value* other) {
                    add_changes(path, inner, one, other, changed);
                  });
}

std::shared_ptr<const query::program> compile_default(const default_model& one,
                                                      const operator_registry& operators) try {
  return std::make_shared<query::program>(query::compile(
      one.operand, {.externals = std::vector<std::string>{}, .registry = &operators}));
} catch (const error& malformed) {
  throw error{errc::bad_model,
              malformed.reason(),
              {.doc_path = one.doc_path + malformed.details().doc_path.value_or("")}};
}

json::array evaluate_default(const default_model& one, const query::program& compiled,
                             const json::value& document) try {
  query::value_source input{document};
  return query::results_of(compiled, {.input = &input});
} catch (const error& failure) {
  auto details = failure.details();
  details.doc_path = one.doc_path + details.doc_path.value_or("");
  throw error{failure.code(), failure.reason(), std::move(details)};
}

}  // namespace

managed_members::managed_members(const collection_model& model, environment& env,
                                 const operator_registry& operators)
    : model_{model}, env_{env} {
  for (const auto& one : model.defaults)
    queries_.push_back(one.kind == default_kind::query ? compile_default(one, operators) : nullptr);
}

std::vector<std::string> managed_members::fill(json::value& document) const {
  auto& members = document.get_object();
  if (model_.version)
    if (const auto& name = model_.columns[*model_.version].name;
        member_of(document, name).is_null())
      members.stable_erase(name);  // So that its default applies.
  std::vector<std::string> filled;
  for (std::size_t i = 0; i < model_.defaults.size(); ++i) {
    const auto& one = model_.defaults[i];
    if (one.kind != default_kind::updated && members.contains(one.member)) continue;
    if (auto value = default_for(i, document)) members[one.member] = *std::move(value);
    if (one.kind != default_kind::updated && one.kind != default_kind::value)
      filled.push_back(one.member);
  }
  return filled;
}

json::value managed_members::refill(const json::value& before, const entity_row& row) const {
  auto after = row.document;
  auto& members = after.get_object();
  for (const auto& name : row.nulls) members[name] = nullptr;
  for (std::size_t i = 0; i < model_.defaults.size(); ++i) {
    const auto& name = model_.defaults[i].member;
    if (std::ranges::count(row.filled, name) == 0) continue;
    if (queries_[i])
      members.stable_erase(name);  // It may derive from a member that is kept.
    else if (const auto* first = before.get_object().if_contains(name))
      members[name] = *first;
  }
  fill(after);
  return after;
}

void managed_members::touch(const json::value& before, json::value& after) const {
  if (model_.version) {
    const auto& name = model_.columns[*model_.version].name;
    const auto& version = member_of(before, name);
    after.get_object()[name] = version.is_number() ? add_numbers(version, 1) : json::value(1);
  }
  for (std::size_t i = 0; i < model_.defaults.size(); ++i)
    if (model_.defaults[i].kind == default_kind::updated)
      after.get_object()[model_.defaults[i].member] = default_for(i, after).value_or(nullptr);
}

void managed_members::restore(const json::value& before, json::value& after) const {
  for (std::size_t i = 0; i < model_.defaults.size(); ++i) {
    const auto& name = model_.defaults[i].member;
    const auto kind = model_.defaults[i].kind;
    const bool is_removed =
        before.get_object().contains(name) && !after.get_object().contains(name);
    if (is_removed && (kind == default_kind::value || kind == default_kind::query))
      if (auto value = default_for(i, after)) after.get_object()[name] = *std::move(value);
  }
}

bool managed_members::has_touched(const json::value& before, const json::value& after) const {
  return std::ranges::any_of(model_.defaults, [&](const default_model& one) {
    return is_touched(model_, one.member) &&
           !json_equal(member_of(before, one.member), member_of(after, one.member));
  });
}

std::optional<json::value> managed_members::default_for(std::size_t position,
                                                        const json::value& document) const {
  const auto& one = model_.defaults[position];
  if (one.kind == default_kind::value) return one.operand;
  if (one.kind == default_kind::uuid) return json::value(random_uuid(env_));
  if (one.kind != default_kind::query)
    return json::value(cctz::format(one.date_only ? "%Y-%m-%d" : "%Y-%m-%dT%H:%M:%E3SZ", env_.now(),
                                    cctz::utc_time_zone()));
  auto items = evaluate_default(one, *queries_[position], document);
  if (items.empty()) return std::nullopt;
  auto value = items.size() == 1 ? std::move(items.front()) : json::value(std::move(items));
  to_document_json(value);  // A query can make what JSON cannot hold.
  return value;
}

const json::value& member_of(const json::value& document, std::string_view name) {
  static const json::value absent;
  const auto* found = document.get_object().if_contains(name);
  return found != nullptr ? *found : absent;
}

const json::value& version_of(const collection_model& model, const json::value& document) {
  static const json::value none;
  return model.version ? member_of(document, model.columns[*model.version].name) : none;
}

void require_version(const collection_model& model, const json::value& stored,
                     const json::value& given) {
  const auto& current = version_of(model, stored);
  if (given.is_null() || json_equal(given, current.is_null() ? json::value(0) : current)) return;
  throw error{
      errc::version_conflict,
      fmt::format(R"(the write gives the version {}, but the {} is at {}; read it again and )"
                  R"(repeat the change, or leave "{}" out to write whatever its version)",
                  excerpt(given), model.name, excerpt(current),
                  model.columns[*model.version].name)};
}

bool is_touched(const collection_model& model, std::string_view member) {
  return (model.version && model.columns[*model.version].name == member) ||
         std::ranges::any_of(model.defaults, [&](const default_model& one) {
           return one.kind == default_kind::updated && one.member == member;
         });
}

std::vector<std::string> drop_nulls(const collection_model& model, json::value& document) {
  std::vector<std::string> dropped;
  for (const auto& member : document.get_object())
    if (reads_as_absent(model, member)) dropped.emplace_back(member.key());
  for (const auto& name : dropped) document.get_object().stable_erase(name);
  return dropped;
}

entity_row split_row(const collection_model& model, json::value document) {
  entity_row row{std::move(document)};
  row.columns.reserve(model.columns.size());
  for (const auto& column : model.columns)
    row.columns.push_back(column_value(model, column, row.document));
  const auto rest = rest_of(model, row.document);
  row.rest = rest.get_object().empty() ? "{}" : to_document_json(rest);
  return row;
}

json::value with_allocated_key(const collection_model& model, json::value document,
                               const json::value& key) {
  if (model.identity == identity::integer)
    document.get_object().emplace(model.columns[model.keys.front()].name, key);
  return document;
}

std::vector<pointer> changed_paths(const collection_model& model, const json::value& before,
                                   const json::value& after) {
  std::vector<pointer> changed;
  for_each_member(before.get_object(), after.get_object(),
                  [&](std::string_view name, const json::value* one, const json::value* other) {
                    add_changes({}, name, one, other, changed);
                  });
  std::erase_if(changed, [&](const pointer& path) {
    const auto& name = path.front();
    return is_touched(model, name) || model.find_relation(name) != nullptr ||
           (model.find_column(name) != nullptr && member_of(before, name).is_null() &&
            member_of(after, name).is_null());
  });
  return changed;
}

row_update plan_update(const collection_model& model, const json::value& before,
                       const json::value& after) {
  auto rest = rest_of(model, before);
  const auto next_rest = rest_of(model, after);
  const auto edits = apply_and_translate(rest, steps_between(rest, next_rest));

  row_update update{.whole = !edits};
  std::vector<std::size_t> assigned;
  for (std::size_t i = 0; i < model.columns.size(); ++i) {
    const auto& column = model.columns[i];
    const bool same = json_equal(member_of(before, column.name), member_of(after, column.name));
    if ((same && edits) || std::ranges::count(model.keys, i) > 0) continue;
    assigned.push_back(i);
    update.parameters.push_back(column_value(model, column, after));
  }

  if (edits)
    for (const auto& parameter : edits->parameters) update.parameters.emplace_back(parameter);
  else
    update.parameters.emplace_back(to_document_json(next_rest));
  for (const auto key : model.keys)
    update.parameters.push_back(column_value(model, model.columns[key], before));
  update.sql = sql::update_row(model, assigned, edits ? &edits->verbs : nullptr);
  return update;
}

void refuse_member(const collection_model& model, const json::value& document,
                   std::string_view member, const std::string& why) {
  const auto path = child_pointer("", member);
  error_details details{.doc_path = model.doc_path() + "/schema",
                        .collection = model.name,
                        .errors = json::array{json::object{
                            {"path", path}, {"keyword", "x-entity"}, {"message", why}}}};
  if (std::ranges::all_of(model.keys, [&](std::size_t key) {
        const auto& part = member_of(document, model.columns[key].name);
        return part.is_primitive() && !part.is_null();
      }))
    details.key = document_key(model, document);
  throw error{errc::invalid_document,
              fmt::format("not valid in \"{}\": {} {}", model.name, path, why), std::move(details)};
}

error unstored_relation(const collection_model& model, const relation_model& relation) {
  auto remedy = fmt::format("write each {} by itself", relation.target);
  if (relation.kind == relation_kind::to_one)
    remedy = fmt::format(R"(set "{}", and {})", relation.own_column, remedy);
  if (relation.kind == relation_kind::many_to_many) remedy = "list keys there, and " + remedy;
  return error{
      errc::invalid_document,
      fmt::format("{}.{} is a relation, so what the write says there would not be stored; {}",
                  model.name, relation.name, remedy),
      {.collection = model.name}};
}

json::array linked_keys(const relation_model& relation, const json::value& member) {
  const auto refusal = [&](const json::value& given) {
    return error{
        errc::invalid_document,
        fmt::format(R"("{}" must list keys of {}, or documents with their "{}", not {})",
                    relation.name, relation.target, relation.target_column, excerpt(given)),
        {.collection = relation.through}};
  };
  if (!member.is_array()) throw refusal(member);
  json::array keys;
  for (const auto& item : member.get_array()) {
    const auto& key = item.is_object() ? member_of(item, relation.target_column) : item;
    if (key.is_null() || key.is_structured()) throw refusal(item);
    keys.push_back(key);
  }
  return keys;
}

json::value link_document(const relation_model& relation, const json::value& own_key,
                          const json::value& target_key) {
  return json::object{{relation.link_columns.own, own_key},
                      {relation.link_columns.target, target_key}};
}

}  // namespace millrace
