#include "engine/query/optimiser/estimator.hpp"

#include "engine/model/offset_index.hpp"
#include "engine/overloaded.hpp"
#include "engine/query/executor/evaluator.hpp"
#include "engine/query/optimiser/conditions.hpp"

namespace millrace::relational {
namespace {

// Guesses, for what no sample can show.
constexpr double usual_share = 0.25;
constexpr double usual_equal_share = 0.05;
constexpr double usual_list_length = 10;

// Whether it can be tried on a sample: it is the same in every run, and calls none of the user's
// code.
bool can_try(const expr& test) {
  bool is_fixed = !calls_registered(test);
  each_part(test, [&](const expression& part) {
    is_fixed &= part.is != expression::form::parameter && part.is != expression::form::subquery;
  });
  return is_fixed;
}

}  // namespace

estimator::estimator(const plan& within, const optimiser_inputs& given)
    : inputs{given}, plan_{within} {
  const auto look = [&](const node& one) { has_joins_ |= one.as<join>() != nullptr; };
  each_node(within.root, look);
  for (const auto& shared : within.shared) each_node(shared.root, look);
}

index_tests estimator::tests_for(const scan& form) const {
  const auto& from = plan_.sources[form.source];
  return {from, form.filters, inputs.tables.table_of(from.model->name), inputs.predicates,
          [this, &from](const member_path& path) { return is_utc(*from.model, path); }};
}

bool estimator::is_utc(const collection_model& table, const member_path& path) const {
  const auto probe = offset_probe(inputs.db, table, path);
  return probe && !(relied_on_.probes[*probe] = inputs.db.query(*probe).step());
}

const table_sample& estimator::sample_for(const scan& form, std::span<const column_id> columns) {
  auto& known = samples_[form.source];
  if (known) return *known;
  const auto& from = plan_.sources[form.source];
  column_set read{columns.begin(), columns.end()};
  for (const auto& test : form.filters) add_columns(test, read);
  std::vector<stored_column> wanted;
  for (const auto id : read) wanted.push_back(*from.find(id));
  inputs.services.context.interrupt();
  known = inputs.samples.sample(inputs.db, *from.model, wanted);
  relied_on_.sizes[from.model] = known->range;
  for (const auto& column : wanted)
    facts_[column.id] = {known->find(column)->distinct, known->table_rows};
  return *known;
}

// A sample has rows that a predicate hides, and no query may test those.
std::optional<double> estimator::share_in_sample(const scan& form, std::span<const expr> tests) {
  const auto& from = plan_.sources[form.source];
  const auto& sample = sample_for(form, {});
  if (tests.empty() || sample.columns.empty() || inputs.predicates.binds(from.model->name))
    return std::nullopt;
  const auto count = sample.columns.front().values->values.size();
  if (count == 0) return std::nullopt;
  const query_options no_parameters;
  run trial{plan_, inputs.db, no_parameters, inputs.bounds, inputs.services};
  lane rows{trial};
  for (const auto& column : from.columns)
    if (const auto* found = sample.find(column))
      rows.columns[column.id] = {found->values->values.data()};
  try {
    const auto passed = static_cast<double>(keep_true(tests, rows, first_rows(count)).size());
    const auto one_row = 1 / static_cast<double>(count);
    return passed > 0 ? passed * one_row : std::min(one_row / 2, share_passing(tests));
  } catch (const error& failure) {
    if (failure.code() == errc::timeout || failure.code() == errc::cancelled) throw;
    return std::nullopt;  // The run will raise it, if it reaches such a row.
  }
}

double estimator::estimate_scan(const scan& form, const node& at) {
  const auto rows = sample_for(form, at.outputs).table_rows;
  auto untried = form.filters;
  const auto tried = take_if(untried, [](const expr& test) { return can_try(test); });
  // A member is indexed, and compared with a parameter, in order to pick a few rows.
  const auto searched = untried.empty() ? untried : tests_for(form).searched;
  const auto most = std::ranges::all_of(searched, can_try) ? 1 : usual_equal_share;
  return rows * share_in_sample(form, tried).value_or(share_passing(tried)) *
         std::min(most, share_passing(untried));
}

double estimator::share_searched(const scan& form, const index_tests& tests) {
  if (!tests.searches()) return 1;
  if (!has_joins_ && tests.searches_by_equality()) return 0;
  if (tests.searched.empty() || !std::ranges::all_of(tests.searched, can_try)) return 0;
  return share_in_sample(form, tests.searched).value_or(0);
}

double estimator::rows_read(const node& root) {
  double rows = 0;
  each_node(root, [&](const node& one) {
    if (const auto* form = one.as<scan>())
      rows += table_rows(form->source) *
              std::min(1.0, search_cost * share_searched(*form, tests_for(*form)));
  });
  return rows;
}

bool estimator::searches(const node& root) const {
  if (const auto* form = root.as<scan>()) return tests_for(*form).searches();
  const auto is_searched = [&](const node& input) { return searches(input); };
  // A join's keys can find the rows of its other side.
  return root.as<join>() != nullptr ? std::ranges::any_of(root.inputs, is_searched)
                                    : std::ranges::all_of(root.inputs, is_searched);
}

std::optional<estimator::column_facts> estimator::facts_of(const expr& tree) const {
  const auto columns = columns_of(tree);
  const auto found = columns.size() == 1 ? facts_.find(*columns.begin()) : facts_.end();
  return found == facts_.end() ? std::nullopt : std::optional{found->second};
}

void estimator::copy_facts(const expr& from, column_id to) {
  if (const auto facts = facts_of(from)) facts_[to] = *facts;
}

double estimator::share_of(const expr& condition) const {
  if (condition->is == expression::form::all) return share_passing(condition->args);
  if (condition->calls("#not")) return 1 - std::min(share_of(condition->args[0]), 1 - usual_share);
  if (condition->calls("<>") || condition->calls("is not null")) return 1 - usual_equal_share;
  if (condition->is == expression::form::any) {
    double failing = 1;
    for (const auto& branch : condition->args) failing *= 1 - share_of(branch);
    return 1 - failing;
  }
  if (!is_equality(condition) && condition->is != expression::form::among) return usual_share;
  const auto facts = facts_of(condition);
  return std::min(1.0, static_cast<double>(condition->args.size() - 1) *
                           (facts ? 1 / facts->distinct : usual_equal_share));
}

double estimator::share_passing(std::span<const expr> conditions) const {
  double share = 1;
  for (const auto& condition : conditions) share *= share_of(condition);
  return share;
}

// Each key's values on one side are taken to be among those on the other. Several keys together are
// taken to have no more values than the smaller table has rows.
double estimator::join_rows(join::form is, std::span<const expr> conditions,
                            const column_set& left_columns, double left, double right) const {
  double product = 1;
  double greatest = 1;
  std::array<double, 2> tables{1, 1};
  double passing = 1;
  for (const auto& condition : conditions) {
    const auto sides = sides_of(condition, left_columns);
    if (!sides) {
      passing *= share_of(condition);
      continue;
    }
    const std::array facts{facts_of((*sides)[0]).value_or(column_facts{left, left}),
                           facts_of((*sides)[1]).value_or(column_facts{right, right})};
    const auto values = std::max(facts[0].distinct, facts[1].distinct);
    product *= values;
    greatest = std::max(greatest, values);
    for (const std::size_t side : {0, 1})
      tables.at(side) = std::max(tables.at(side), facts.at(side).table_rows);
  }
  const auto matches =
      right * passing / std::max(greatest, std::min({product, tables[0], tables[1]}));
  switch (is) {
    case join::form::inner: return left * matches;
    case join::form::left: return left * std::max(1.0, matches);
    case join::form::full: return std::max(left * std::max(1.0, matches), right);
    case join::form::semi: return left * std::min(1.0, matches);
    case join::form::anti: return left * std::max(1 - matches, usual_share);
    default: return left;
  }
}

double estimator::estimate_groups(const aggregate& form, double input_rows) {
  double groups = 1;
  for (const auto& [id, tree] : form.keys) {
    copy_facts(tree, id);
    groups =
        std::min(input_rows,
                 groups * facts_of(tree).value_or(column_facts{input_rows * usual_share}).distinct);
  }
  return groups;
}

void estimator::estimate(node& at) {
  const auto input = at.inputs.empty() ? 1 : at.inputs[0].rows;
  const auto rows = std::visit(
      overloaded{
          [&](const scan& form) { return estimate_scan(form, at); },
          [&](const reference& form) {
            for (const auto [from, to] : form.columns) copy_facts(column_expr(from), to);
            return plan_.shared[form.shared].root.rows;
          },
          [&](const working_rows&) { return usual_list_length; },
          [&](const filter& form) { return input * share_passing(form.conditions); },
          [&](const project& form) {
            for (const auto& [id, tree] : form.columns) copy_facts(tree, id);
            return input;
          },
          [&](const expand& form) { return input * static_cast<double>(form.variants.size()); },
          [&](const unnest&) { return input * usual_list_length; },
          [&](const join& form) {
            return join_rows(form.is, form.conditions, columns_given(plan_, at.inputs[0]), input,
                             at.inputs[1].rows);
          },
          [&](const aggregate& form) { return estimate_groups(form, input); },
          [&](const sort& form) {
            return form.limit ? std::min(input, form.rows_wanted()) : input;
          },
          [&](const union_all& form) {
            double total = 0;
            for (const auto& each : at.inputs) total += each.rows;
            return form.working ? total * usual_list_length : total;
          },
          [&](const auto&) { return input; },
      },
      at.form);
  at.rows = std::clamp(rows, 1.0, 1e100);
}

double estimator::table_rows(std::size_t source) const {
  const auto found = samples_.find(source);
  return found == samples_.end() ? 0 : found->second->table_rows;
}

double estimator::largest_table() const {
  double rows = 0;
  for (const auto& [source, sample] : samples_) rows = std::max(rows, sample->table_rows);
  return rows;
}

double estimator::distinct(column_id column) const {
  const auto found = facts_.find(column);
  return found == facts_.end() ? 1 : found->second.distinct;
}

}  // namespace millrace::relational
