#include "engine/entities/load/selection.hpp"

#include <fmt/format.h>
#include <sqlite3.h>

#include "engine/query/planner/conditions.hpp"

namespace millrace::load {
namespace {

// `what`, reading from slots that it adds to `row` in place of the document in `document`.
query::expr read_from_slots(const query::expr& what, query::slot_id document,
                            const planner::table& from, row_slots& row, query::program& compiled) {
  const auto member = planner::member_of(*what, document);
  if (!member) {
    const auto* steps = what->as<query::path>();
    if (steps != nullptr && planner::member_of(*steps->root, document) &&
        query::is_singular(steps->segments[0])) {
      auto rest = *steps;
      rest.root = query::make_node(query::path{steps->root, {steps->segments[0]}}, what->doc_path);
      rest.segments.erase(rest.segments.begin());
      return read_from_slots(query::make_node(std::move(rest), what->doc_path), document, from, row,
                             compiled);
    }
    return query::map_children(what, [&](const query::expr& child) {
      return read_from_slots(child, document, from, row, compiled);
    });
  }
  auto entry = std::ranges::find(row.entries, *member, &row_slots::entry::path);
  if (entry == row.entries.end()) {
    auto value = from.value_at(*member);
    const auto first =
        std::ranges::search(row.columns, value.columns).begin() - row.columns.begin();
    if (first == std::ssize(row.columns))
      row.columns.insert(row.columns.end(), value.columns.begin(), value.columns.end());
    entry = row.entries.insert(
        entry, {compiled.new_slot(), *member, std::move(value), static_cast<std::size_t>(first)});
  }
  // Named so that a message spells it as the query does.
  const auto* steps = what->as<query::path>();
  const auto name = steps == nullptr               ? what->as<query::variable>()->name
                    : steps->text.starts_with('$') ? steps->text.substr(1)
                                                   : "";
  return query::make_node(query::variable{entry->slot, name, query::cardinality::optional},
                          what->doc_path);
}

// What keeps SQLite from calling `test` for each row.
std::optional<planner::evaluator_step> obstacle_in(const query::node& test, bool untrusted) {
  const auto* culprit = planner::unpushable(test, untrusted);
  if (const auto* applied = culprit != nullptr ? culprit->as<query::call>() : nullptr)
    return {{std::string{applied->op->name},
             fmt::format("{} is the host's code, which {}", applied->op->name,
                         untrusted ? "SQL never calls under a profile" : "is not pushable"),
             culprit->doc_path}};
  if (culprit != nullptr) return {{"$where", "it holds a subquery or a loop", test.doc_path}};
  if (!untrusted || planner::is_plain_test(test)) return std::nullopt;
  return {
      {"$where", "under a profile, SQL only compares members and searches text", test.doc_path}};
}

}  // namespace

sqlite::parameters::action selection::callback_in(query::frame& run) const {
  return [this, &run](sqlite3_context* result, planner::column_values row) {
    for (const auto& entry : tested.entries) {
      auto value = entry.value.read(row.subspan(entry.first_column, entry.value.columns.size()));
      run.set(entry.slot, !value               ? query::item{}
                          : value->is_number() ? query::item::copy_number(*value)
                                               : run.own(*std::move(value)));
    }
    sqlite3_result_int(result, truth(*callback, run) ? 1 : 0);
  };
}

selection select_rows(const collection_model& model, const planner::table& stored,
                      planner::checked_query query, std::vector<planner::condition> predicates,
                      query::function_ref<void(const planner::evaluator_step&)> refuse) {
  selection rows{&model, std::move(query), {.from = &stored, .conditions = std::move(predicates)}};
  auto& compiled = rows.query.program;
  const auto& clauses = *compiled.root->as<query::phrase>();
  const auto slot = clauses.fors.front().slot;
  planner::loop_scope scope{stored, slot};
  std::vector<query::expr> called;
  for (const auto& test : planner::conjuncts(clauses.where)) {
    if (reads_input(*test)) refuse({"$where", "it can read only $it", test->doc_path});
    auto found = planner::translate(*test, scope);
    const bool decides = found && found->decides;
    if (found) rows.scan.conditions.push_back(*std::move(found));
    if (decides) continue;
    if (const auto obstacle = obstacle_in(*test, rows.query.bounds.has_value())) refuse(*obstacle);
    called.push_back(read_from_slots(test, slot, stored, rows.tested, compiled));
  }
  rows.callback = planner::conjunction(std::move(called));
  rows.scan.order = planner::sort_terms(clauses.order, slot, stored);
  if (rows.scan.order.size() < clauses.order.size())
    refuse({"$orderby", "SQL sorts only by members, with no collation",
            clauses.order.front().key->doc_path});
  return rows;
}

}  // namespace millrace::load
