#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "engine/query/program.hpp"

namespace millrace::query {

/// What `$` is.
enum class input_kind {
  value,       ///< Any JSON value.
  collection,  ///< An array of documents, which `$[*]` scans.
  store,       ///< An object of named collections, which `$.name[*]` scans.
};

enum class name_kind { collection, function, collation };

/// Whether a query may use the name.
using name_filter = std::function<bool(name_kind, const std::string&)>;

struct compile_options {
  input_kind input = input_kind::value;

  /// The names in a store. Any other is JD2004.
  std::vector<std::string> collections;
  std::vector<std::string> views;  ///< Those of them that are reached only by name.

  /// If set, the only externals allowed. Any other free variable is JQ0005.
  std::optional<std::vector<std::string>> externals;

  /// May be null. The program keeps its own copy of each entry that it uses.
  const operator_registry* registry = nullptr;

  /// For `$valid`, `$assert` and `$as`, which are JQ0008 without it.
  schema_compiler schemas;

  query::limits limits;

  /// Whether SQL reads a member that is declared to be a time as plain text.
  bool times_as_text = false;

  /// If set, a name that it refuses is JD0011, whether or not there is such a thing.
  name_filter admits;

  /// Throws that, and calls the name `shown` if that is set.
  void require_admitted(name_kind kind, const std::string& name, const std::string& at,
                        std::string_view shown = {}) const;

  /// Throws JD0011 or JD2004 unless the query may read this collection.
  void require_collection(const std::string& name, const std::string& at) const;
};

/// Compiles a query document. Throws JQ0xxx or JD2004, with a `doc_path` into the document.
program compile(const json::value& document, const compile_options& options = {});

/// Throws JD0011, since the profile's `list` lacks `what`.
[[noreturn]] void refuse_unlisted(std::string_view what, std::string_view list,
                                  error_details details);

/// Whether the language has an operator or a clause of this name.
bool is_reserved_name(std::string_view name);

/// Whether it is a key of the envelope, of a `$for` binding or of a sort key.
bool is_option_name(std::string_view name);

}  // namespace millrace::query
