// UNION ALL, and recursion.
#include "engine/query/executor/key_table.hpp"
#include "engine/query/executor/operators.hpp"

namespace millrace::relational {
namespace {

bool send_input(const union_all& form, const node& at, std::size_t which, lane& in, sink out) {
  const auto take = [&](lane& on, selection rows) {
    on.bind(form.columns, on.views_of(form.of_inputs[which]));
    return out.take(on, rows);
  };
  return produce(at.inputs[which], in, {take, out.serially()});
}

// Each round's rows go out as they are made, so a LIMIT can end a recursion that would not.
bool recur(const union_all& form, const node& at, std::size_t working, lane& in, sink out) {
  auto& owner = in.owner;
  key_table seen{form.columns.size(), &owner.budget};
  std::shared_ptr<row_store> round;
  const auto take = [&](lane& on, selection rows) {
    const auto views = on.views_of(form.columns);
    owner.spend(rows.size());
    if (form.drops_repeats) rows = seen.add_new(views, rows, on.scratch);
    round->append(views, rows);
    return rows.empty() || out.take(on, rows);
  };
  for (std::size_t which = 0;; which = 1) {
    round = std::make_shared<row_store>(form.columns.size(), &owner.budget);
    if (!send_input(form, at, which, in, {take, out.takes})) return false;
    if (round->size() == 0) return true;
    owner.set_working(working, round);
  }
}

}  // namespace

bool execute(const union_all& form, const node& at, lane& in, sink out) {
  if (form.working) return recur(form, at, *form.working, in, out);
  for (std::size_t which = 0; which < at.inputs.size(); ++which)
    if (!send_input(form, at, which, in, out)) return false;
  return true;
}

}  // namespace millrace::relational
