// The keys of each join, and the scans to which it can pass them.
#include "engine/query/optimiser/conditions.hpp"
#include "engine/query/optimiser/passes.hpp"

namespace millrace::relational {
namespace {

struct narrowed_scan {
  const scan* form;
  column_id column;
};

const definition* definition_in(const node& at, column_id column) {
  const auto* computed = at.as<project>();
  const auto* grouped = at.as<aggregate>();
  if (computed == nullptr && grouped == nullptr) return nullptr;
  const auto& columns = computed != nullptr ? computed->columns : grouped->keys;
  const auto found = std::ranges::find(columns, column, &definition::id);
  return found == columns.end() ? nullptr : &*found;
}

// The scan that `key` comes from, if leaving out its rows with some value of that column leaves out
// only the rows of `at` that have that value.
std::optional<narrowed_scan> scan_under(const plan& within, const node& at, const expr& key) {
  const auto column = as_equal_column(key);
  if (!column) return std::nullopt;
  if (const auto* form = at.as<scan>())
    return within.sources[form->source].find(*column) != nullptr
               ? std::optional{narrowed_scan{form, *column}}
               : std::nullopt;
  if (const auto* defined = definition_in(at, *column))
    return scan_under(within, at.inputs[0], defined->tree);
  const auto* over = at.as<window>();
  const auto* order = at.as<sort>();
  const auto* how = at.as<join>();
  if (at.inputs.empty() || at.as<aggregate>() != nullptr || at.as<union_all>() != nullptr ||
      (order != nullptr && order->cuts()) ||
      (over != nullptr && std::ranges::count(over->partition, column, as_column) == 0) ||
      (how != nullptr && how->is == join::form::full))
    return std::nullopt;
  const auto found = scan_under(within, at.inputs[0], key);
  return found || how == nullptr || how->is != join::form::inner
             ? found
             : scan_under(within, at.inputs[1], key);
}

void choose_keys(const plan& within, node& at, const estimator& sizes) {
  // For this few left rows, looking up their matches costs no more, and keeps their order.
  constexpr double few = 256;
  auto& how = *at.as<join>();
  const auto left_columns = columns_given(within, at.inputs[0]);
  const std::array may_narrow{how.is == join::form::inner || how.is == join::form::semi,
                              how.is != join::form::full};
  double indexed_rows = 0;
  for (auto& test : take_if(how.conditions, [&](const expr& one) {
         return sides_of(one, left_columns).has_value();
       })) {
    const auto sides = *sides_of(test, left_columns);  // NOLINT(bugprone-unchecked-optional-access)
    auto& key = how.keys.emplace_back(join::key{sides[0], sides[1], std::move(test)});
    for (const std::size_t side : {0, 1}) {
      const auto target = may_narrow.at(side) && !key.nulls_match()
                              ? scan_under(within, at.inputs[side], sides.at(side))
                              : std::nullopt;
      if (!target) continue;
      key.narrows.at(side) = target->column;
      if (side == 1 && sizes.tests_for(*target->form).lookup_by(target->column))
        indexed_rows = std::max(1.0, sizes.table_rows(target->form->source));
    }
  }
  const bool follows_left = how.keeps_order || (how.is != join::form::inner && how.builds_left &&
                                                at.inputs[0].rows <= few);
  if (indexed_rows == 0 || !follows_left) return;
  how.looks_up = indexed_rows;
  how.builds_left = false;
}

}  // namespace

void choose_join_keys(const plan& within, node& root, const estimator& sizes) {
  each_node(root, [&](node& at) {
    if (at.as<join>() != nullptr) choose_keys(within, at, sizes);
  });
}

}  // namespace millrace::relational
