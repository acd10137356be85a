#pragma once

#include <deque>
#include <map>
#include <string>
#include <vector>

#include "engine/schema/program.hpp"
#include "millrace/validation.hpp"

namespace millrace::schema {

/// `unstated` is 2020-12 with the draft 7 spellings that cannot be confused.
enum class draft { seven, twenty_twenty, unstated };

/// One schema within the document, and what it inherits from those around it.
struct scope {
  node compiled = nullptr;
  std::string path;
  std::string base_uri;
  draft dialect = draft::unstated;
  std::vector<scope*> same_value;  ///< The schemas that this one applies to its own value.
};

class compiler;

/// One member of a schema, while it is compiled. What a check captures must be copied from it.
struct keyword {
  compiler& owner;
  scope& within;
  const json::object& siblings;
  std::string name;
  const json::value& value;

  std::string path() const;
  std::optional<keyword> sibling(std::string_view other) const;
  void add(check test) const;

  /// Throws JD0005 about this keyword.
  [[noreturn]] void refuse(std::string_view reason) const;
  [[noreturn]] void refuse_value(std::string_view expected) const;

  /// The value, which is refused if it has another form.
  std::string_view text() const;
  std::size_t count() const;
  const json::array& array() const;
  const json::object& object() const;

  /// Compiles the value, or the part of it under `token`.
  scope& subschema() const;
  scope& subschema(std::string_view token) const;

  /// Notes that `inner` applies to the same value as this keyword, for the search for cycles.
  node in_place(scope& inner) const;
};

/// Compiles the keywords that look at one value, and those that apply subschemas. Each ignores
/// the names that it does not know.
void compile_assertion(const keyword& key);
void compile_applicator(const keyword& key);

/// The check that an object has every member in `names`, a part of `key`.
check required_members(const keyword& key, const json::value& names, std::string reason);

/// Turns one schema document into a program: finds its identifiers and links its references.
class compiler {
public:
  compiler(program& target, json_schema_options options) : target_{target}, options_{options} {}

  /// Throws JD0005, with a `doc_path` into `document`.
  node compile_document(const json::value& document);

  /// `applied_by` is the keyword that findings name if the schema is `false`.
  scope& compile(const json::value& schema, const scope& outer, const std::string& path,
                 const std::string& applied_by);

  program& target() const { return target_; }
  const json_schema_options& options() const { return options_; }

private:
  void compile_keywords(const json::value& schema, scope& here);
  void identify(const keyword& id, const json::value& schema);
  void name(const keyword& key, const std::string& uri, const json::value& schema);
  scope& find_target(const keyword& reference);
  void refuse_cycles() const;

  program& target_;
  json_schema_options options_;
  std::map<const json::value*, scope> scopes_;
  std::map<std::string, const json::value*> named_;  // By URI, with "#name" for an anchor.
  std::deque<keyword> references_;
};

}  // namespace millrace::schema
