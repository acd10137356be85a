#include "engine/query/sql/vacuous.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "engine/query/sql/forms.hpp"

namespace millrace::select {
namespace {

using query::builtin;

bool reads_more_than(const query::node& tree, const std::set<query::slot_id>& ignored) {
  if (const auto* used = tree.as<query::variable>()) return !ignored.contains(used->slot);
  bool reads = tree.as<query::scan>() != nullptr || tree.as<query::input>() != nullptr;
  each_child(tree,
             [&](const query::expr& child) { reads = reads || reads_more_than(*child, ignored); });
  return reads;
}

bool is_connective(const operator_def* op) {
  static const std::set<const operator_def*> connectives{
      &builtin("$and"), &builtin("$or"), &builtin("$not"), &builtin("$boolean"),
      &all_of,          &any_of,         &negation,        &is_true};
  return connectives.contains(op);
}

}  // namespace

bool is_constant(const query::node& tree) {
  return !reads_more_than(tree, {});
}

std::set<query::slot_id> external_slots(const query::program& compiled) {
  std::set<query::slot_id> slots;
  for (const auto& one : compiled.externals) slots.insert(one.slot);
  return slots;
}

void require_test(const query::node& test, std::string_view row) {
  const auto* applied = test.as<query::call>();
  if (applied != nullptr && is_connective(applied->op)) {
    for (const auto& part : applied->args) require_test(*part, row);
    return;
  }
  if (test.as<query::object_of>() != nullptr || test.as<query::array_of>() != nullptr ||
      (applied != nullptr && applied->op == &query::map_constructor))
    refuse_vacuous("an object or an array is always true", row, test.doc_path);
  if (applied != nullptr &&
      (applied->op == &builtin("$exists") || applied->op == &builtin("$empty")) &&
      applied->args.front()->count == query::cardinality::one)
    refuse_vacuous(fmt::format("the operand of {} always yields a value, if only false or null",
                               applied->op->name),
                   row, test.doc_path);
  const auto* constant = test.as<query::literal>();
  if (is_constant(test) && (constant == nullptr || !constant->value.is_bool()))
    refuse_vacuous("it names no member, and so is always the same", row, test.doc_path);
}

void require_row_read(const query::node& test, const std::set<query::slot_id>& parameters,
                      std::string_view row) {
  if (!is_constant(test) && !reads_more_than(test, parameters))
    refuse_vacuous("it names only parameters, and no member", row, test.doc_path);
}

bool is_switch(const query::node& test) {
  const auto* applied = test.as<query::call>();
  if (applied == nullptr)
    return test.as<query::variable>() != nullptr || test.as<query::literal>() != nullptr;
  return is_connective(applied->op) &&
         std::ranges::all_of(applied->args, [](const auto& part) { return is_switch(*part); });
}

void refuse_vacuous(std::string_view why, std::string_view row, std::string_view at) {
  query::fail(errc::bad_operation,
              fmt::format(R"(this condition tests nothing: {}; write a test such as )"
                          R"({{"$eq": ["${}.status", "sold"]}}{}, or true for every document)",
                          why, row.empty() ? "variable" : row,
                          row.empty() ? ""
                                      : R"(, or the whole condition as SQL, such as )"
                                        R"("status = 'sold'")"),
              at);
}

}  // namespace millrace::select
