#include "engine/query/executor/evaluator.hpp"

#include "engine/query/executor/key_table.hpp"
#include "engine/query/tree.hpp"
#include "engine/query/values/json_form.hpp"

namespace millrace::relational {
namespace {

using tree_form = expression::form;

selection without(selection all, selection some, arena& memory) {
  auto* rest = memory.allocate<std::uint32_t>(all.size());
  return {rest, std::ranges::set_difference(all, some, rest).out};
}

column_view apply_function(const expression& tree, lane& in, selection rows) {
  constexpr std::size_t bytes_between_interrupts = std::size_t{64} << 10;
  const auto views = evaluate_each(tree.args, in, rows);
  const std::span args{in.scratch.allocate<value>(views.size()), views.size()};
  const auto& callee = *tree.callee;
  const call one{callee, args, in.scratch, in.owner.services.context, in.memos[&tree].state};
  const bool is_strict = !callee.has(takes_nulls);
  auto* results = in.new_vector(rows);
  std::size_t bytes = 0;
  for (const auto row : rows) {
    bool has_null = false;
    for (std::size_t i = 0; i < args.size(); ++i) {
      args[i] = views[i][row];
      has_null |= args[i].is_null();
      bytes += args[i].bytes().size();
    }
    results[row] = has_null && is_strict ? value{} : callee.apply(one);
    bytes += results[row].bytes().size();
    if (bytes < bytes_between_interrupts) continue;
    in.owner.interrupt();
    bytes = 0;
  }
  return {results};
}

// AND and OR, of three values.
column_view connect_truths(const expression& tree, lane& in, selection rows) {
  const bool decisive = tree.is == tree_form::any;
  auto* results = in.new_vector(rows);
  for (const auto row : rows) results[row] = value::boolean(!decisive);
  for (auto operand = tree.args.begin(); operand != tree.args.end() && !rows.empty(); ++operand) {
    const auto truths = evaluate(**operand, in, rows);
    rows = keep_if(rows, in.scratch, [&](std::uint32_t row) {
      const auto truth = truths[row];
      const bool decides = !truth.is_null() && is_true(truth) == decisive;
      if (decides || truth.is_null()) results[row] = decides ? value::boolean(decisive) : value{};
      return !decides;
    });
  }
  return {results};
}

void evaluate_into(value* results, const expression& tree, lane& in, selection rows) {
  if (rows.empty()) return;
  const auto values = evaluate(tree, in, rows);
  for (const auto row : rows) results[row] = values[row];
}

column_view choose(const expression& tree, lane& in, selection rows) {
  auto* results = in.new_vector(rows);
  std::span branches = tree.args;
  for (; branches.size() > 1 && !rows.empty(); branches = branches.subspan(2)) {
    const auto chosen = keep_true(branches.first(1), in, rows);
    evaluate_into(results, *branches[1], in, chosen);
    if (!chosen.empty()) rows = without(rows, chosen, in.scratch);
  }
  for (const auto row : rows) results[row] = {};
  if (branches.size() == 1) evaluate_into(results, *branches[0], in, rows);
  return {results};
}

column_view first_present(const expression& tree, lane& in, selection rows) {
  auto* results = in.new_vector(rows);
  for (const auto& operand : tree.args) {
    evaluate_into(results, *operand, in, rows);
    rows = keep_if(rows, in.scratch, [&](std::uint32_t row) { return results[row].is_null(); });
  }
  return {results};
}

// The candidates of an IN that are the same in every row.
struct candidate_set {
  key_table values;
  bool has_null = false;

  value test(column_view wanted, std::uint32_t row, std::uint32_t hash) const {
    if (wanted[row].is_null()) return values.size() == 0 ? value::boolean(false) : value{};
    const bool found = values.find({&wanted, 1}, row, hash) != key_table::absent;
    return !found && has_null ? value{} : value::boolean(found);
  }
};

const candidate_set& candidates_of(const expression& tree, lane& in) {
  using held = std::shared_ptr<candidate_set>;
  auto& state = in.memos[&tree].state;
  if (state.has_value()) return *std::any_cast<const held&>(state);
  const held made{new candidate_set{{std::vector{false}, &in.owner.budget}}};
  const auto lists = evaluate_each(std::span{tree.args}.subspan(1), in, first_rows(1));
  each_candidate(tree, lists, 0, in, [&](value next) {
    const column_view only{&next};
    made->values.find_or_add({&only, 1}, 0, static_cast<std::uint32_t>(hash(next)));
    made->has_null |= next.is_null();
  });
  state = made;
  return *made;
}

column_view is_among(const expression& tree, lane& in, selection rows) {
  const auto wanted = evaluate(*tree.args.front(), in, rows);
  const auto operands = std::span{tree.args}.subspan(1);
  auto* results = in.new_vector(rows);
  if (std::ranges::none_of(operands, &expression::varies)) {
    const auto& candidates = candidates_of(tree, in);
    const auto* hashes = hash_rows({&wanted, 1}, rows, in.scratch);
    for (const auto row : rows) results[row] = candidates.test(wanted, row, hashes[row]);
    return {results};
  }
  const auto lists = evaluate_each(operands, in, rows);
  for (const auto row : rows) {
    bool found = false;
    bool is_unknown = false;
    each_candidate(tree, lists, row, in, [&](value next) {
      const bool has_null = next.is_null() || wanted[row].is_null();
      is_unknown |= has_null;
      found |= !has_null && equal(next, wanted[row]);
    });
    results[row] = !found && is_unknown ? value{} : value::boolean(found);
  }
  return {results};
}

column_view first_of_subquery(const expression& tree, lane& in) {
  const auto& query = in.owner.planned.shared[tree.index];
  const auto rows = in.owner.shared(tree.index);
  static const value none{};
  if (rows->size() == 0) return {&none};
  const auto& ids = query.root.outputs;
  return rows->view(static_cast<std::size_t>(std::ranges::find(ids, query.value) - ids.begin()));
}

column_view compute(const expression& tree, lane& in, selection rows) {
  return placed(tree.place, [&] {
    switch (tree.is) {
      case tree_form::subquery: return first_of_subquery(tree, in);
      case tree_form::call: return apply_function(tree, in, rows);
      case tree_form::choice: return choose(tree, in, rows);
      case tree_form::coalesce: return first_present(tree, in, rows);
      case tree_form::among: return is_among(tree, in, rows);
      default: return connect_truths(tree, in, rows);
    }
  });
}

const value& constant_in(const expression& tree, lane& in) {
  if (tree.is == tree_form::constant) return tree.constant;
  if (tree.is == tree_form::parameter) return in.owner.parameter(tree);
  auto& known = in.memos[&tree].constant;
  if (!known) known = compute(tree, in, first_rows(1))[0].kept_in(in.kept);
  return *known;
}

selection keep_any(const expression& test, lane& in, selection rows) {
  auto undecided = rows;
  for (std::size_t i = 0; i < test.args.size() && !undecided.empty(); ++i)
    if (const auto passed = keep_true({&test.args[i], 1}, in, undecided); !passed.empty())
      undecided = without(undecided, passed, in.scratch);
  return without(rows, undecided, in.scratch);
}

// Most filters are comparisons, so those make no vector of truths.
selection keep_compared(const expression& test, lane& in, selection rows) {
  const auto left = evaluate(*test.args[0], in, rows);
  const auto right = evaluate(*test.args[1], in, rows);
  const unsigned orders = test.callee->orders;
  return keep_if(rows, in.scratch, [=](std::uint32_t row) {
    const auto a = left[row];
    const auto b = right[row];
    if (a.is_null() || b.is_null()) return false;
    if (a.is_like(b))
      return (orders >> (int{a.bits() >= b.bits()} + int{a.bits() > b.bits()}) & 1) != 0;
    return orders == if_equal ? equal(a, b) : holds_for(orders, compare(a, b));
  });
}

selection keep_passing(const expression& test, lane& in, selection rows) {
  if (test.is == tree_form::all) return keep_true(test.args, in, rows);
  if (test.is == tree_form::any) return keep_any(test, in, rows);
  if (test.is == tree_form::call && test.callee->orders != 0) return keep_compared(test, in, rows);
  const auto truths = evaluate(test, in, rows);
  return keep_if(rows, in.scratch, [&](std::uint32_t row) { return is_true(truths[row]); });
}

}  // namespace

column_view evaluate(const expression& tree, lane& in, selection rows) {
  if (tree.is == tree_form::column) return in.columns[tree.index];
  return tree.varies ? compute(tree, in, rows) : column_view::constant(&constant_in(tree, in));
}

value constant_of(const expression& tree, lane& in) {
  return constant_in(tree, in);
}

selection keep_true(std::span<const expr> tests, lane& in, selection rows) {
  for (const auto& test : tests)
    if (!rows.empty()) rows = keep_passing(*test, in, rows);
  return rows;
}

void each_candidate(const expression& among, std::span<const column_view> lists, std::uint32_t row,
                    lane& in, function_ref<void(value)> visit) {
  std::any memo;
  const auto offer = [&](value next) {
    const auto* convert = next.is_null() ? nullptr : among.callee;
    visit(
        convert == nullptr
            ? next
            : convert->apply({*convert, {&next, 1}, in.scratch, in.owner.services.context, memo}));
  };
  for (const auto list : lists)
    if (list[row].type() == kind::array) {
      in.owner.interrupt();
      each_element(list[row], in.scratch, offer);
    } else {
      offer(list[row]);
    }
}

void rethrow_at(const error& failure, const std::string& place) {
  const auto code = failure.code();
  if (place.empty() || failure.details().doc_path ||
      (code != errc::query_type && code != errc::query_function_threw))
    throw;
  query::fail(code, std::string{failure.reason()}, place);
}

}  // namespace millrace::relational
