#pragma once

#include <map>

#include <boost/iterator/indirect_iterator.hpp>

#include "engine/documents/document_table.hpp"
#include "millrace/operation.hpp"
#include "millrace/operators.hpp"

namespace millrace {

/// A model's tables and those of some views, by name. A copy shares the tables, and must not
/// outlive the set that was made from the model.
class table_set {
public:
  table_set(model checked, const schema_compiler& compile_schema, environment& env,
            operator_registry operators = {});
  table_set(const table_set&) = default;
  table_set& operator=(const table_set&) = delete;

  /// The set that was made from the model. Add views only to its copies.
  const table_set& without_views() const { return *model_; }

  /// Adds the table of a view.
  void add(collection_model view, environment& env);

  /// Throws JD2004, with the nearest name.
  const document_table& at(std::string_view name) const { return *share(name); }
  /// As `at`, for a caller that may outlive this set.
  const std::shared_ptr<const document_table>& share(std::string_view name) const;
  /// As `at`, but throws JD2004 for a collection too.
  const document_table& entity(std::string_view name) const;
  const document_table* find(std::string_view name) const;
  std::vector<std::string> names() const;

  /// Each checks and encodes an operation on one of the tables.
  row_write prepare(const op::insert& write) const;
  row_write prepare(const op::put& write) const;
  row_write prepare(const op::patch& write) const;
  row_write prepare(const op::increment& write) const;
  row_write prepare(const op::remove& write) const;

  /// What queries over these tables may use beyond the language.
  const operator_registry& operators() const { return operators_; }

  auto begin() const { return boost::make_indirect_iterator(tables_.begin()); }
  auto end() const { return boost::make_indirect_iterator(tables_.end()); }

private:
  void insert(std::shared_ptr<const document_table> table);

  const table_set* model_ = this;
  std::vector<std::shared_ptr<const document_table>> tables_;
  std::map<std::string, std::size_t, std::less<>> by_name_;
  operator_registry operators_;
};

}  // namespace millrace
