#include "engine/query/optimiser/conditions.hpp"

namespace millrace::relational {
namespace {

using form = expression::form;

// Only the first few are compared, which keeps a query with thousands of terms quick to plan.
bool is_listed(std::span<const expr> trees, const expr& tree) {
  constexpr std::size_t most = 64;
  return std::ranges::any_of(trees.first(std::min(most, trees.size())),
                             [&](const expr& one) { return same(one, tree); });
}

bool is_null_with(const expr& tree, const column_set& columns) {
  if (const auto column = as_column(tree)) return columns.contains(*column);
  return tree->is == form::call && !tree->callee->has(takes_nulls) &&
         std::ranges::any_of(tree->args,
                             [&](const expr& one) { return is_null_with(one, columns); });
}

bool reads_only(const expr& tree, const column_set& columns) {
  return std::ranges::includes(columns, columns_of(tree));
}

}  // namespace

std::vector<expr> take_if(std::vector<expr>& conditions, function_ref<bool(const expr&)> belongs) {
  std::vector<expr> taken;
  std::vector<expr> left;
  for (auto& condition : conditions)
    (belongs(condition) ? taken : left).push_back(std::move(condition));
  conditions = std::move(left);
  return taken;
}

void add_conjuncts(std::vector<expr>& conditions, const expr& condition) {
  if (condition->is == form::all) {
    for (const auto& part : condition->args) add_conjuncts(conditions, part);
    return;
  }
  if ((condition->is == form::constant && is_true(condition->constant)) ||
      is_listed(conditions, condition))
    return;
  auto common = condition->is == form::any ? operands_of(form::all, condition->args.front())
                                           : std::vector<expr>{};
  for (const auto& branch : condition->args)
    std::erase_if(
        common, [&](const expr& term) { return !is_listed(operands_of(form::all, branch), term); });
  if (common.empty()) return conditions.push_back(condition);

  for (const auto& term : common) add_conjuncts(conditions, term);
  std::vector<expr> branches;
  for (const auto& branch : condition->args) {
    auto terms = operands_of(form::all, branch);
    std::erase_if(terms, [&](const expr& term) { return is_listed(common, term); });
    if (terms.empty()) return;
    branches.push_back(connect(form::all, terms));
  }
  conditions.push_back(connect(form::any, branches));
}

expr implied_without(const expr& condition, const column_set& excluded) {
  if (condition->is != form::any) return nullptr;
  std::vector<expr> branches;
  for (const auto& branch : condition->args) {
    auto terms = operands_of(form::all, branch);
    std::erase_if(terms, [&](const expr& term) { return reads_any(term, excluded); });
    if (terms.empty()) return nullptr;
    branches.push_back(connect(form::all, terms));
  }
  return connect(form::any, branches);
}

bool rejects_nulls(const expr& condition, const column_set& columns) {
  const auto rejects = [&](const expr& part) { return rejects_nulls(part, columns); };
  if (condition->is == form::all) return std::ranges::any_of(condition->args, rejects);
  if (condition->is == form::any) return std::ranges::all_of(condition->args, rejects);
  const bool tests_first = condition->is == form::among || condition->calls("is not null") ||
                           condition->calls("is true");
  return is_null_with(tests_first ? condition->args.front() : condition, columns);
}

bool is_equality(const expr& condition) {
  return condition->calls("=") || condition->calls("is not distinct from") ||
         condition->calls("groups with");
}

std::optional<std::array<expr, 2>> sides_of(const expr& condition, const column_set& first) {
  if (!is_equality(condition) || !std::ranges::all_of(condition->args, &expression::varies))
    return std::nullopt;
  for (const std::size_t side : {0, 1})
    if (reads_only(condition->args[side], first) && !reads_any(condition->args[1 - side], first))
      return std::array{condition->args[side], condition->args[1 - side]};
  return std::nullopt;
}

std::optional<column_id> as_equal_column(const expr& tree) {
  return as_column(tree->calls("#boolean as number") ? tree->args.front() : tree);
}

}  // namespace millrace::relational
