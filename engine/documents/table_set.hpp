#pragma once

#include <deque>
#include <span>

#include "engine/documents/document_table.hpp"
#include "millrace/operation.hpp"
#include "millrace/operators.hpp"

namespace millrace {

/// A model's tables, by name. It never changes once the store is open.
class table_set {
public:
  table_set(model checked, const schema_compiler& compile_schema, environment& env,
            operator_registry operators = {});

  /// Adds the table of a view.
  void add(collection_model view, environment& env);

  /// Throws JD2004, with the nearest name.
  const document_table& at(std::string_view name) const;
  /// As `at`, but throws JD2004 for a collection too.
  const document_table& entity(std::string_view name) const;
  const document_table* find(std::string_view name) const;
  std::vector<std::string> names() const;
  std::vector<std::string> names_without_views() const;

  std::vector<row_write> prepare(std::span<const operation> operations) const;

  /// Says how to prepare an `op::enqueue`, which the tables know nothing of. Call it before any
  /// use.
  void enqueue_with(std::function<row_write(const op::enqueue&)> prepare) {
    prepare_job_ = std::move(prepare);
  }

  /// What queries over these tables may use beyond the language.
  const operator_registry& operators() const { return operators_; }

  auto begin() const { return tables_.begin(); }
  auto end() const { return tables_.end(); }

private:
  row_write prepare(const operation& one) const;

  std::deque<document_table> tables_;
  operator_registry operators_;
  std::function<row_write(const op::enqueue&)> prepare_job_;
};

}  // namespace millrace
