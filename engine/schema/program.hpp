#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "millrace/json.hpp"

namespace valijson {
class Schema;
class Subschema;
}  // namespace valijson

// A compiled schema is a graph of valijson subschemas. valijson walks it and decides the logical
// keywords. The others are our checks, since valijson gets them wrong or copies too much for them.
namespace millrace::schema {

using node = const valijson::Subschema*;

/// A value under validation, and where it is.
///
/// A document is first walked only to decide whether it is valid. An invalid one is walked again to
/// collect findings. A check returns whether to go on: the first walk stops at its first failure,
/// and the second once it has enough findings.
class instance {
public:
  const json::value& value() const { return *value_; }

  /// Applies `schema` to this value, to one of its items or to one of its members.
  bool check(node schema) const;
  bool check_item(std::size_t index, node schema) const;
  bool check_member(const json::key_value_pair& member, node schema) const;

  /// As `check`, for a schema that many routes may reach. It remembers costly verdicts, without
  /// which references could take exponential time.
  bool check_shared(node schema) const;

  /// The verdict on a value of the document, or on a member's name. Neither reports anything.
  bool matches(const json::value& value, node schema) const;
  bool name_matches(std::string_view name, node schema) const;

  /// Records a failure. Only a reporting walk calls `message`.
  bool fail(std::string_view keyword, const auto& message) const {
    return findings_ != nullptr && report(keyword, message());
  }

private:
  friend class program;
  struct walk;

  instance(const json::value& value, walk& state) : value_{&value}, walk_{&state} {}
  instance child(const json::value& value) const;
  bool report(std::string_view keyword, std::string_view message) const;
  std::string path() const;

  const json::value* value_;
  walk* walk_;
  json::array* findings_ = nullptr;
  const instance* parent_ = nullptr;
};

using check = std::function<bool(const instance&)>;

class program {
public:
  program();
  ~program();

  /// A schema that accepts everything, until checks are added to it.
  node add_node();
  void add_check(node schema, check test);
  void add_all_of(node schema, std::span<const node> operands);
  void add_conditional(node schema, node condition, std::optional<node> then,
                       std::optional<node> otherwise);

  /// New schemas that give a verdict only: use them with `instance::matches`.
  node any_of(std::span<const node> operands);
  node one_of(std::span<const node> operands);
  node negation(node operand);

  /// The findings on `document`. Callable from any thread. Throws MR2002 if the schema and the
  /// document together nest too deeply for the stack.
  static json::array run(node root, const json::value& document);

private:
  node guarded(node schema);
  template <class Constraint>
  Constraint combine(std::span<const node> operands);
  node holding(const auto& constraint);

  std::unique_ptr<valijson::Schema> graph_;
};

}  // namespace millrace::schema
