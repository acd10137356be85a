// A circuit's rows have no order of their own, so each carries the columns that give it one.
// Pruning drops them again wherever nothing depends on them.
#include <ranges>

#include "cdc/dataflow/plan.hpp"
#include "cdc/dataflow/row_bytes.hpp"
#include "engine/query/optimiser/passes.hpp"
#include "engine/query/values/json_form.hpp"

namespace millrace::relational::dataflow {
namespace {

/// Each part tells an operator's rows apart.
struct lineage {
  std::vector<sort_key> order;
  std::vector<expr> name;  ///< The keys of the documents or the groups that a row comes from.

  void put_first(std::span<const sort_key> keys) {
    order.insert(order.begin(), keys.begin(), keys.end());
  }

  void add(const expr& part) {
    order.push_back({part});
    name.push_back(part);
  }
};

struct order_packer : function {
  std::vector<sort_key> keys;
};

value pack_keys(const call& in) {
  const auto& keys = static_cast<const order_packer&>(in.callee).keys;
  std::string bytes;
  for (std::size_t i = 0; i < keys.size(); ++i) append_order(bytes, in[i], keys[i]);
  return value::text(in.memory.copy(bytes));
}

// One value that sorts as all of `keys` do.
expr packed(const std::vector<sort_key>& keys) {
  const auto callee = std::make_shared<const order_packer>(
      function{"#order", {0, any_count}, always<type::text>, pack_keys, takes_nulls}, keys);
  expression made{.is = expression::form::call, .callee = callee.get(), .owned = callee};
  for (const auto& each : keys) made.args.push_back(each.key);
  return finish(std::move(made));
}

// A name is JSON, in which two long decimals could round to one.
constexpr function exact_name{"#name", {1}, always<type::any>, [](const call& in) {
                                const bool is_rounded =
                                    in[0].is_numeric() &&
                                    !equal(from_json(as_json(in[0]), in.memory), in[0]);
                                return is_rounded ? to_text(in[0], in.memory) : in[0];
                              }};

expr as_one_name(const std::vector<expr>& parts) {
  return parts.size() == 1 ? parts.front() : call_expr("json_build_array", parts);
}

expr whole_constant(std::size_t number) {
  return constant_expr(value::integer(static_cast<std::int64_t>(number)));
}

class lineage_tracer {
public:
  explicit lineage_tracer(plan& within) : plan_{within} {}

  lineage trace(node& at) {
    std::vector<lineage> inputs;
    inputs.reserve(at.inputs.size());
    for (auto& input : at.inputs) inputs.push_back(trace(input));
    return std::visit([&](auto& form) { return through(form, at, inputs); }, at.form);
  }

  void trace_shared(std::size_t which) {
    auto& root = plan_.shared[which].root;
    const auto own = trace(root);
    auto& columns = of_shared_[which];
    columns = {compute(root, packed(own.order))};
    for (const auto& part : own.name) columns.push_back(compute(root, part));
  }

  column_id compute(node& rows, expr tree) {
    const auto id = plan_.new_column();
    stack(rows, project{{{id, std::move(tree)}}});
    return id;
  }

private:
  using lineages = std::vector<lineage>;

  static lineage through(const auto& /*form*/, node& /*at*/, lineages& inputs) {
    return inputs.empty() ? lineage{} : std::move(inputs[0]);
  }

  lineage through(const scan& form, node& /*at*/, lineages& /*inputs*/) {
    const auto read = [&](stored_column::reading how) {
      return column_expr(
          plan_.sources[form.source].columns.emplace_back(plan_.new_column(), how).id);
    };
    return {{{read(stored_column::reading::rowid)}}, {read(stored_column::reading::key)}};
  }

  lineage through(reference& form, node& /*at*/, lineages& /*inputs*/) {
    std::vector<expr> columns;
    for (const auto id : of_shared_.at(form.shared))
      columns.push_back(column_expr(form.columns.emplace_back(id, plan_.new_column()).to));
    return {{{columns.front()}}, {columns.begin() + 1, columns.end()}};
  }

  lineage through(expand& form, node& /*at*/, lineages& inputs) {
    for (std::size_t number = 0; auto& variant : form.variants)
      variant.push_back(whole_constant(++number));
    inputs[0].add(column_expr(form.columns.emplace_back(plan_.new_column())));
    return std::move(inputs[0]);
  }

  lineage through(unnest& form, node& /*at*/, lineages& inputs) {
    form.ordinal = form.ordinal.value_or(plan_.new_column());
    inputs[0].add(column_expr(*form.ordinal));
    return std::move(inputs[0]);
  }

  lineage through(join& form, node& at, lineages& inputs) {
    auto& both = inputs[0];
    // Each side may have a row whose lineage is all NULL, like that of the row which it lacks.
    if (form.is == join::form::full)
      both.add(column_expr(compute(at.inputs[0], constant_expr(value::boolean(true)))));
    else if (!form.gives_pairs() || gives_at_most_one_row(at.inputs[1]))
      return std::move(both);
    std::ranges::copy(inputs[1].order, std::back_inserter(both.order));
    std::ranges::copy(inputs[1].name, std::back_inserter(both.name));
    return std::move(both);
  }

  static lineage through(aggregate& form, node& /*at*/, lineages& inputs) {
    for (auto& call : form.calls)
      if (call.callee->has(lists_rows))
        std::ranges::copy(inputs[0].order, std::back_inserter(call.order));
    lineage groups;
    for (const auto& key : form.keys) {
      groups.name.push_back(call_expr(exact_name, {column_expr(key.id)}));
      groups.order.push_back({column_expr(key.id)});
      groups.order.push_back({call_expr("#is not boolean", {column_expr(key.id)})});
    }
    return groups;
  }

  static lineage through(window& form, node& /*at*/, lineages& inputs) {
    form.ties = inputs[0].order;
    inputs[0].put_first(form.order);
    for (const auto& key : std::views::reverse(form.partition))
      inputs[0].put_first(std::array{sort_key{key}});
    return std::move(inputs[0]);
  }

  static lineage through(sort& form, node& /*at*/, lineages& inputs) {
    inputs[0].put_first(form.keys);
    form.keys = form.cuts() ? inputs[0].order : std::vector<sort_key>{};
    return std::move(inputs[0]);
  }

  lineage through(union_all& form, node& at, lineages& inputs) {
    for (std::size_t i = 0; i < inputs.size(); ++i)
      for (auto& part :
           {whole_constant(i + 1), packed(inputs[i].order), as_one_name(inputs[i].name)})
        form.of_inputs[i].push_back(compute(at.inputs[i], part));
    const auto next = [&] { return column_expr(form.columns.emplace_back(plan_.new_column())); };
    lineage all;
    all.add(next());
    all.order.push_back({next()});
    all.name.push_back(next());
    return all;
  }

  plan& plan_;
  std::map<std::size_t, std::vector<column_id>> of_shared_;  // The order, and then the name.
};

}  // namespace

void trace_lineage(circuit_plan& made) {
  lineage_tracer tracer{made.tree};
  for (const auto shared : shared_in_order(made.tree)) tracer.trace_shared(shared);
  const auto result = tracer.trace(made.tree.root);
  made.order = tracer.compute(made.tree.root, packed(result.order));
  made.name = tracer.compute(made.tree.root, as_one_name(result.name));
}

}  // namespace millrace::relational::dataflow
