// Chooses how each scan reads its table.
#include "engine/query/optimiser/passes.hpp"

namespace millrace::relational {
namespace {

// For each column to which a join passes its keys, about how many it passes at a time.
using passed_keys = std::map<column_id, double>;

void add_passed_keys(const node& at, passed_keys& passed) {
  const auto& how = *at.as<join>();
  const std::size_t narrowed = how.builds_left || how.looks_up > 0 ? 1 : 0;
  for (const auto& key : how.keys)
    if (const auto column = key.narrows.at(narrowed))
      passed[*column] = how.looks_up > 0 ? 1 : at.inputs[1 - narrowed].rows;
}

row_layout layout_for(const source& from, const scan& form, const node& at,
                      const passed_keys& passed) {
  column_set tested;
  for (const auto& test : form.filters) add_columns(test, tested);
  for (const auto id : at.outputs)
    if (passed.contains(id)) tested.insert(id);
  std::vector<stored_column> columns;
  for (const auto id : tested) columns.push_back(*from.find(id));
  for (const auto id : at.outputs)
    if (!tested.contains(id)) columns.push_back(*from.find(id));
  return {*from.model, std::move(columns), tested.size()};
}

scan_access access_for(const source& from, const scan& form, const node& at,
                       const passed_keys& passed, estimator& sizes) {
  auto tests = sizes.tests_for(form);
  scan_access made{layout_for(from, form, at, passed),
                   {.from = &sizes.inputs.tables.table_of(from.model->name)}};
  made.is_restricted = tests.predicate_count > 0;
  made.statement.columns = made.layout.selected();
  made.statement.order = tests.order_for(form.order).first;
  made.share = form.limit && tests.searches() ? 0 : sizes.share_searched(form, tests);
  const bool reads_most =
      made.share * search_cost > 1 && sizes.table_rows(form.source) > batch_rows;
  if (reads_most && form.order.empty() && !sizes.inputs.refuses_full_scan()) {
    tests.conditions.resize(tests.predicate_count);
    tests.operands.clear();
    made.share = 1;
  }
  made.searches = tests.searches();
  for (const auto id : at.outputs) {
    const auto keys = passed.find(id);
    const auto test = keys != passed.end() ? tests.lookup_by(id) : std::nullopt;
    if (!test) continue;
    const auto share = 1 / sizes.distinct(id);
    made.lookups.push_back(
        {id, *test, share,
         made.prefers_lookup(share * keys->second, sizes.inputs.refuses_full_scan())});
  }
  made.statement.only_counts = made.layout.columns().empty() && form.filters.empty() && !form.limit;
  made.statement.conditions = std::move(tests.conditions);
  made.operands = std::move(tests.operands);
  return made;
}

}  // namespace

void choose_access(const plan& within, node& root, estimator& sizes) {
  passed_keys passed;
  each_node(root, [&](node& at) {
    if (at.as<join>() != nullptr) add_passed_keys(at, passed);
    if (auto* form = at.as<scan>())
      form->access = std::make_shared<scan_access>(
          access_for(within.sources[form->source], *form, at, passed, sizes));
  });
}

}  // namespace millrace::relational
