#include "engine/documents/table_set.hpp"

#include <algorithm>

#include "engine/json/writer.hpp"
#include "engine/overloaded.hpp"
#include "engine/text.hpp"

namespace millrace {

table_set::table_set(model checked, const schema_compiler& compile_schema, environment& env,
                     operator_registry operators)
    : operators_{std::move(operators)} {
  for (auto& collection : checked.collections)
    tables_.emplace_back(std::move(collection), compile_schema, env, *this);
}

void table_set::add(collection_model view, environment& env) {
  tables_.emplace_back(std::move(view), nullptr, env, *this);
}

const document_table* table_set::find(std::string_view name) const {
  const auto found = std::ranges::find(tables_, name, &document_table::name);
  return found == tables_.end() ? nullptr : &*found;
}

const document_table& table_set::at(std::string_view name) const {
  if (const auto* found = find(name)) return *found;
  throw error{errc::unknown_collection,
              "there is no collection " + excerpt(json::value(name)) + did_you_mean(name, names()),
              {.collection = std::string{name}}};
}

const document_table& table_set::entity(std::string_view name) const {
  const auto& found = at(name);
  if (!found.model().is_collection()) return found;
  throw error{errc::unknown_collection,
              excerpt(json::value(name)) +
                  R"( is a collection, and this needs one of the model's "entities")",
              {.collection = found.name()}};
}

std::vector<std::string> table_set::names() const {
  std::vector<std::string> all;
  all.reserve(tables_.size());
  for (const auto& one : tables_) all.push_back(one.name());
  return all;
}

std::vector<std::string> table_set::names_without_views() const {
  auto all = names();
  std::erase_if(all, [&](const std::string& name) { return at(name).model().is_view(); });
  return all;
}

std::vector<row_write> table_set::prepare(std::span<const operation> operations) const {
  std::vector<row_write> writes;
  writes.reserve(operations.size());
  for (const auto& one : operations) writes.push_back(prepare(one));
  return writes;
}

row_write table_set::prepare(const operation& one) const {
  const overloaded cases{
      [&](const op::insert& o) {
        return at(o.in).prepare_store(o.doc,
                                      o.ignore_existing ? if_exists::ignore : if_exists::fail);
      },
      [&](const op::put& o) { return at(o.in).prepare_store(o.doc, if_exists::replace, o.key); },
      [&](const op::patch& o) { return at(o.in).prepare_patch(o.key, o.steps); },
      [&](const op::increment& o) { return at(o.in).prepare_increment(o.key, o.path, o.by); },
      [&](const op::remove& o) { return at(o.in).prepare_remove(o.key); },
      [&](const op::enqueue& o) { return prepare_job_(o); },
  };
  return std::visit(cases, one);
}

}  // namespace millrace
