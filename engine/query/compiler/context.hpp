#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "engine/query/compile.hpp"

// The parts of the compiler. `at` is always the doc_path of the value in hand.
namespace millrace::query {

/// The state of one compilation: the program so far, and the variables in scope.
class context {
public:
  explicit context(const compile_options& given);

  const compile_options& options;
  program compiled;

  /// The doc_path of a member or an element.
  std::string child(const std::string& at, std::string_view name);
  std::string child(const std::string& at, std::size_t index);

  expr make(node_form form, const std::string& at);
  expr apply(const operator_def& op, std::vector<expr> args, const std::string& at);

  /// Counts memory that the program will hold. Throws JQ0011 if it is too much.
  void spend(std::size_t bytes, const std::string& at);

  /// Brings a variable into scope until the enclosing `scope` ends.
  void declare(variable bound);

  /// The innermost variable of this name, or else an external.
  variable resolve(const std::string& name, const std::string& at);

  /// One level of nesting. Throws JQ0011 past `deepest` levels, or more than the stack allows.
  class scope {
  public:
    scope(context& within, const std::string& at, std::optional<std::size_t> deepest = {});
    scope(const scope&) = delete;
    ~scope();

  private:
    context& within_;
    std::size_t declared_;
  };

private:
  variable external_named(const std::string& name, const std::string& at);

  std::unordered_map<std::string, std::vector<variable>> in_scope_;
  std::vector<std::string> declared_;
  std::unordered_map<std::string, slot_id> externals_;
  std::size_t depth_ = 0;
  std::size_t spent_ = 0;
};

expr compile_expression(context& within, const json::value& source, const std::string& at);

/// A string that starts with one `$`.
expr compile_path(context& within, std::string_view text, const std::string& at);

/// `segments` applied to `$`, with scans in place of whatever can be streamed.
expr input_path(context& within, std::vector<segment> segments, std::string_view text,
                const std::string& at);

expr compile_flwor(context& within, const json::object& source, const std::string& at);
expr compile_quantifier(context& within, const json::object& source, const std::string& at);

/// Throws JQ0008 or JQ0009.
validator compile_schema(context& within, const json::value& schema, const std::string& at);

/// The keys of a map.
std::vector<std::string> names_in(const auto& entries) {
  std::vector<std::string> names;
  names.reserve(entries.size());
  for (const auto& entry : entries) names.push_back(entry.first);
  return names;
}

/// The registry of the options, or an empty one.
const operator_registry& registry_of(const context& within);

/// Throws JQ0003.
[[noreturn]] void malformed(std::string reason, const std::string& at);

/// Throws JQ0003 if `source` has a member that is not `allowed`.
void allow_only(const json::object& source, std::span<const std::string_view> allowed,
                const std::string& at);

}  // namespace millrace::query
