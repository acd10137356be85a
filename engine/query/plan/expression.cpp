#include "engine/query/plan/expression.hpp"

namespace millrace::relational {
namespace {

using form = expression::form;

type type_of(value given) {
  switch (given.type()) {
    case kind::null: return type::null;
    case kind::boolean: return type::boolean;
    case kind::integer: return type::integer;
    case kind::decimal:
    case kind::wide_decimal: return type::number;
    case kind::date: return type::date;
    case kind::timestamp: return type::timestamp;
    case kind::timestamptz: return type::timestamptz;
    case kind::interval: return type::interval;
    case kind::text: return type::text;
    default: return type::json;
  }
}

std::vector<type> types_of(std::span<const expr> trees) {
  std::vector<type> types;
  for (const auto& tree : trees) types.push_back(tree->result);
  return types;
}

}  // namespace

expr finish(expression made) {
  made.varies = made.is == form::column;
  made.size = 1;
  for (const auto& argument : made.args) {
    made.varies = made.varies || argument->varies;
    made.size += argument->size;
  }
  return std::make_shared<const expression>(std::move(made));
}

expr column_expr(column_id id, type known, std::string name) {
  return finish({.is = form::column, .result = known, .index = id, .name = std::move(name)});
}

expr constant_expr(value given) {
  expression made{.is = form::constant, .result = type_of(given), .constant = given};
  if (given.borrows()) {
    const auto bytes = std::make_shared<const std::string>(given.bytes());
    made.constant = given.pointing_to(*bytes).as_lasting();
    made.owned = bytes;
  }
  return finish(std::move(made));
}

expr call_expr(const function& callee, std::vector<expr> args, std::string place) {
  const auto result = callee.result(types_of(args));
  return finish({.is = form::call,
                 .result = result,
                 .args = std::move(args),
                 .callee = &callee,
                 .place = std::move(place)});
}

expr call_expr(std::string_view name, std::vector<expr> args, std::string place) {
  return call_expr(builtin(name), std::move(args), std::move(place));
}

expr choice_expr(std::vector<expr> args) {
  std::vector<type> results;
  for (std::size_t i = 0; i < args.size(); ++i)
    if (i % 2 == 1 || i + 1 == args.size()) results.push_back(args[i]->result);
  return finish({form::choice, common_type(results), std::move(args)});
}

expr coalesce_expr(std::vector<expr> args) {
  const auto result = common_type(types_of(args));
  return finish({form::coalesce, result, std::move(args)});
}

expr connect(form connective, std::span<const expr> operands) {
  if (operands.empty()) return constant_expr(value::boolean(connective == form::all));
  if (operands.size() == 1) return operands.front();
  expression made{connective, type::boolean};
  for (const auto& operand : operands)
    std::ranges::copy(operands_of(connective, operand), std::back_inserter(made.args));
  return finish(std::move(made));
}

std::vector<expr> operands_of(form connective, const expr& tree) {
  return tree->is == connective ? tree->args : std::vector{tree};
}

std::optional<column_id> as_column(const expr& tree) {
  return tree->is == form::column ? std::optional{tree->index} : std::nullopt;
}

bool same(const expr& a, const expr& b) {
  if (a == b || !a || !b) return a == b;
  const auto name_of = [](const expr& one) {
    return one->callee != nullptr ? one->callee->name : "";
  };
  return a->is == b->is && a->size == b->size && a->index == b->index && name_of(a) == name_of(b) &&
         a->constant.type() == b->constant.type() && equal(a->constant, b->constant) &&
         std::ranges::equal(a->args, b->args, same);
}

void each_part(const expr& tree, function_ref<void(const expression&)> visit) {
  visit(*tree);
  for (const auto& argument : tree->args) each_part(argument, visit);
}

void add_columns(const expr& tree, column_set& into) {
  if (tree->is == form::column) into.insert(tree->index);
  for (const auto& argument : tree->args)
    if (argument->varies) add_columns(argument, into);
}

column_set columns_of(const expr& tree) {
  column_set found;
  add_columns(tree, found);
  return found;
}

bool reads_any(const expr& tree, const column_set& columns) {
  if (tree->is == form::column) return columns.contains(tree->index);
  return tree->varies &&
         std::ranges::any_of(tree->args, [&](const expr& one) { return reads_any(one, columns); });
}

bool overlap(const column_set& a, const column_set& b) {
  return std::ranges::any_of(a, [&](column_id id) { return b.contains(id); });
}

expr rewrite(const expr& tree, function_ref<expr(const expr&)> replacement) {
  if (auto replaced = replacement(tree)) return replaced;
  std::vector<expr> args;
  args.reserve(tree->args.size());
  for (const auto& argument : tree->args) args.push_back(rewrite(argument, replacement));
  if (args == tree->args) return tree;
  auto changed = *tree;
  changed.args = std::move(args);
  return finish(std::move(changed));
}

expr substitute(const expr& tree, const substitution& columns) {
  return rewrite(tree, [&](const expr& part) {
    if (!part->varies) return part;
    const auto found = part->is == form::column ? columns.find(part->index) : columns.end();
    return found == columns.end() ? nullptr : found->second;
  });
}

bool is_clock(const expression& part) {
  return !part.owned && (part.calls("now") || (part.calls("age") && part.args.size() == 1));
}

bool reads_clock(const expr& tree) {
  return is_clock(*tree) ||
         std::ranges::any_of(tree->args, [](const expr& one) { return reads_clock(one); });
}

bool calls_registered(const expr& tree) {
  return (tree->is == form::call && tree->owned) ||
         std::ranges::any_of(tree->args, calls_registered);
}

}  // namespace millrace::relational
