// The operators that pass each batch straight on.
#include "engine/invariant.hpp"
#include "engine/query/executor/operators.hpp"

namespace millrace::relational {
namespace {

bool send_each(const row_store& rows, lane& in, sink out, function_ref<void(std::size_t)> bind) {
  for (std::size_t first = 0; first < rows.size(); first += batch_rows) {
    const arena::scope batch{in.scratch};
    in.owner.interrupt();
    bind(first);
    if (!out.take(in, first_rows(std::min<std::size_t>(batch_rows, rows.size() - first))))
      return false;
  }
  return true;
}

// VALUES: the variants of one row make a batch together.
bool expand_row(const expand& form, const node& at, lane& in, selection row, sink out) {
  for (std::span rest = form.variants; !rest.empty();) {
    const arena::scope batch{in.scratch};
    const auto variants = rest.first(std::min<std::size_t>(batch_rows, rest.size()));
    rest = rest.subspan(variants.size());
    const auto rows = first_rows(variants.size());
    in.owner.interrupt();
    for (std::size_t column = 0; column < form.columns.size(); ++column) {
      auto* values = in.new_vector(rows);
      for (const auto i : rows) values[i] = evaluate(*variants[i][column], in, row)[row.front()];
      in.columns[form.columns[column]] = {values};
    }
    const std::vector copies(variants.size(), row.front());
    const gathered repeated{in, at.inputs[0].outputs, copies};
    if (!out.take(in, rows)) return false;
  }
  return true;
}

}  // namespace

column_view gather(column_view from, std::span<const std::uint32_t> picked, arena& memory) {
  auto* values = memory.allocate<value>(picked.size());
  for (std::size_t i = 0; i < picked.size(); ++i)
    values[i] = picked[i] == no_row ? value{} : from[picked[i]];
  return {values};
}

bool send(const row_store& rows, std::span<const column_id> ids, lane& in, sink out) {
  return send_each(rows, in, out, [&](std::size_t first) { in.bind(ids, rows.views(first)); });
}

bool execute(const one_row& /*form*/, const node& /*at*/, lane& in, sink out) {
  const arena::scope batch{in.scratch};
  return out.take(in, first_rows(1));
}

bool execute(const reference& form, const node& /*at*/, lane& in, sink out) {
  const auto rows = in.owner.shared(form.shared);
  const auto& held = in.owner.planned.shared[form.shared].root.outputs;
  return send_each(*rows, in, out, [&](std::size_t first) {
    for (const auto [from, to] : form.columns)
      in.columns[to] =
          rows->view(static_cast<std::size_t>(std::ranges::find(held, from) - held.begin()), first);
  });
}

bool execute(const working_rows& /*form*/, const node& /*at*/, lane& /*in*/, sink /*out*/) {
  INVARIANT(!"a recursion sets its working rows before it reads them");
  return false;
}

bool execute(const filter& form, const node& at, lane& in, sink out) {
  const auto take = [&](lane& on, selection rows) {
    rows = keep_true(form.conditions, on, rows);
    return rows.empty() || out.take(on, rows);
  };
  return produce(at.inputs[0], in, {take, out.takes});
}

bool execute(const project& form, const node& at, lane& in, sink out) {
  const auto take = [&](lane& on, selection rows) {
    for (const auto& [id, tree] : form.columns) on.columns[id] = evaluate(*tree, on, rows);
    return out.take(on, rows);
  };
  return produce(at.inputs[0], in, {take, out.takes});
}

bool execute(const expand& form, const node& at, lane& in, sink out) {
  const auto take = [&](lane& on, selection rows) {
    if (rows.size() == 1) return expand_row(form, at, on, rows, out);
    return std::ranges::all_of(form.variants, [&](const std::vector<expr>& variant) {
      const arena::scope batch{on.scratch};
      on.owner.interrupt();
      on.bind(form.columns, evaluate_each(variant, on, rows));
      return out.take(on, rows);
    });
  };
  return produce(at.inputs[0], in, {take, out.takes});
}

}  // namespace millrace::relational
