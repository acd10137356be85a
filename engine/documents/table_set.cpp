#include "engine/documents/table_set.hpp"

#include "engine/invariant.hpp"
#include "engine/json/writer.hpp"
#include "engine/text.hpp"

namespace millrace {

table_set::table_set(model checked, const schema_compiler& compile_schema, environment& env,
                     operator_registry operators)
    : operators_{std::move(operators)} {
  for (auto& collection : checked.collections)
    insert(std::make_shared<document_table>(std::move(collection), compile_schema, env, *this));
}

void table_set::add(collection_model view, environment& env) {
  INVARIANT(model_ != this);
  insert(std::make_shared<document_table>(std::move(view), nullptr, env, *model_));
}

void table_set::insert(std::shared_ptr<const document_table> table) {
  by_name_.emplace(table->name(), tables_.size());
  tables_.push_back(std::move(table));
}

const document_table* table_set::find(std::string_view name) const {
  const auto found = by_name_.find(name);
  return found == by_name_.end() ? nullptr : tables_[found->second].get();
}

const std::shared_ptr<const document_table>& table_set::share(std::string_view name) const {
  if (const auto found = by_name_.find(name); found != by_name_.end())
    return tables_[found->second];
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
  for (const auto& one : tables_) all.push_back(one->name());
  return all;
}

row_write table_set::prepare(const op::insert& write) const {
  return at(write.in).prepare_store(write.doc,
                                    write.ignore_existing ? if_exists::ignore : if_exists::fail);
}

row_write table_set::prepare(const op::put& write) const {
  return at(write.in).prepare_store(write.doc, if_exists::replace, write.key);
}

row_write table_set::prepare(const op::patch& write) const {
  return at(write.in).prepare_patch(write.key, write.steps);
}

row_write table_set::prepare(const op::increment& write) const {
  return at(write.in).prepare_increment(write.key, write.path, write.by);
}

row_write table_set::prepare(const op::remove& write) const {
  return at(write.in).prepare_remove(write.key);
}

}  // namespace millrace
