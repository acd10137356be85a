#include "engine/query/executor/scan_statement.hpp"

#include "engine/query/executor/evaluator.hpp"
#include "engine/query/values/json_form.hpp"

namespace millrace::relational {
namespace {

std::optional<planner::scan_plan> with_test(const planner::scan_plan& plain,
                                            const key_lookup* lookup) {
  if (lookup == nullptr) return std::nullopt;
  auto narrowed = plain;
  narrowed.conditions.push_back(lookup->test);
  return narrowed;
}

// An explanation runs no subquery, and may lack parameters.
bool is_known_ahead(const expr& tree, const run& in) {
  bool is_known = true;
  each_part(tree, [&](const expression& part) {
    is_known &= part.is != expression::form::subquery &&
                (part.is != expression::form::parameter || in.has_parameter(part));
  });
  return is_known;
}

}  // namespace

scan_statement::scan_statement(const scan_access& access, const key_lookup* lookup,
                               const key_filter* keys, lane& in, bool is_explained)
    : with_lookup_{with_test(access.statement, lookup)},
      slots_{.slots = access.operands.size() + 1},
      frame_{slots_, {.interrupt = std::cref(in.owner.services.context.interrupt)}},
      context_{frame_, *in.owner.services.failure, is_explained},
      sql_{with_lookup_ ? *with_lookup_ : access.statement, context_} {
  for (std::size_t slot = 0; slot < access.operands.size(); ++slot)
    if (!is_explained || is_known_ahead(access.operands[slot].tree, in.owner))
      set_operand(slot, access.operands[slot], in);
  if (keys != nullptr) {
    query::sequence values{frame_.memory()};
    for (std::size_t i = 0; i < keys->size(); ++i)
      values.push_back(frame_.own(as_json((*keys)[i])));
    set_values(access.operands.size(), std::move(values));
  }
  sql_.write();
}

void scan_statement::set_operand(std::size_t slot, const index_operand& operand, lane& in) {
  query::sequence values{frame_.memory()};
  bool has_value = false;
  const auto add = [&](value next) {
    if (next.is_null()) return;
    has_value = true;
    if (auto form = form_in_index(next, operand.as)) values.push_back(frame_.own(*std::move(form)));
  };
  const auto& tree = *operand.tree;
  if (operand.as == index_operand::use::candidates)
    placed(tree.place, [&] {
      each_candidate(tree, evaluate_each(std::span{tree.args}.subspan(1), in, first_rows(1)), 0, in,
                     add);
    });
  else
    add(constant_of(tree, in));
  finds_nothing_ |= operand.is_required && !has_value;
  set_values(slot, std::move(values));
}

void scan_statement::set_values(std::size_t slot, query::sequence values) {
  if (values.size() == 1)
    frame_.set(slot, *values.begin());
  else
    frame_.set(slot, std::make_shared<const query::sequence>(std::move(values)));
}

}  // namespace millrace::relational
