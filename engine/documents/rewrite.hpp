#pragma once

#include "engine/json/patch.hpp"
#include "engine/model/model.hpp"
#include "engine/query/program.hpp"
#include "millrace/operators.hpp"

// Queries over one document, `$it`, for updates by query and for migrations.
namespace millrace {

/// An expression over one document. For one thread at a time.
class document_expression {
public:
  /// Throws the query's compile errors.
  document_expression(const json::value& written, const operator_registry& operators,
                      json::object externals = {});

  /// Its one item, or nothing. Throws JQ2001 if it has several.
  std::optional<json::value> value_for(const json::value& document);

private:
  query::program program_;
  json::object externals_;
};

/// Sets members to expressions, which all see the document as it was.
class assignments {
public:
  assignments(const json::object& written, const operator_registry& operators,
              const json::object& externals = {});

  /// An expression that yields nothing removes its member.
  std::vector<patch_step> steps_for(const json::value& document);

private:
  std::vector<std::pair<pointer, document_expression>> members_;
};

/// Throws MR0004 if `written` has `$it.NAME`, and the schema declares other names but not that.
void require_declared(const json::value& written, const collection_model& table);

/// The member that a name, or a JSON Pointer, stands for. Throws JP0003.
pointer member_pointer(std::string_view written);

}  // namespace millrace
