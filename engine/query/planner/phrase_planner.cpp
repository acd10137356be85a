// Moves a phrase's clauses into the statements of its loops, one clause after another, for as long
// as the answer provably stays the same.
#include <algorithm>

#include <fmt/format.h>

#include "engine/query/planner/columns.hpp"
#include "engine/query/planner/execution.hpp"
#include "engine/query/planner/joins.hpp"
#include "engine/query/planner/planning.hpp"
#include "engine/query/planner/semi_join.hpp"

namespace millrace::planner {
namespace {

using namespace query;

// They keep planning quick.
constexpr std::size_t most_conjuncts = 200;
constexpr std::size_t most_aliases = 32;

// `what`, reading from slots that it adds to `row` in place of the document in `document`.
expr read_from_slots(const expr& what, slot_id document, const table& from, row_slots& row,
                     program& compiled) {
  const auto member = member_of(*what, document);
  if (!member) {
    const auto* steps = what->as<path>();
    if (steps != nullptr && member_of(*steps->root, document) && is_singular(steps->segments[0])) {
      auto rest = *steps;
      rest.root = make_node(path{steps->root, {steps->segments[0]}}, what->doc_path);
      rest.segments.erase(rest.segments.begin());
      return read_from_slots(make_node(std::move(rest), what->doc_path), document, from, row,
                             compiled);
    }
    return map_children(what, [&](const expr& child) {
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
  const auto* steps = what->as<path>();
  const auto name = steps == nullptr               ? what->as<variable>()->name
                    : steps->text.starts_with('$') ? steps->text.substr(1)
                                                   : "";
  return make_node(variable{entry->slot, name, cardinality::optional}, what->doc_path);
}

class phrase_planner {
public:
  phrase_planner(planning& within, const expr& what, const expr& window)
      : within_{within},
        what_{*what},
        window_{window},
        clauses_{*what->as<phrase>()},
        reads_{free_slots(window ? *window : *what)},
        scans_(clauses_.fors.size()),
        keys_(clauses_.fors.size()) {
    for (const auto slot : tuple_slots(clauses_)) unbound_.insert(slot);
    if (clauses_.fold) unbound_.insert(clauses_.fold->slot);
    for (const auto& let : clauses_.lets)
      if (is_alias(let)) aliases_.emplace(let.slot, inlined(let.value));
    for (const auto& test : conjuncts(clauses_.where)) pending_.push_back({test, inlined(test)});
    over_rows_ = std::ranges::any_of(
        clauses_.fors, [](const for_binding& one) { return reads_input(*one.source); });
  }

  expr plan(bool is_root) {
    if (clauses_.assertions.empty()) plan_loops();
    const auto unsorted = clauses_.order;
    if (!scans_.empty() && scans_[0] && !keys_[0] && !clauses_.fold) {
      clauses_.group ? push_aggregates() : push_order();
      if (window_ && is_whole_statement()) push_window();
      if (is_root && is_whole_statement() && clauses_.lets.empty()) push_result();
    }
    if (over_rows_) report_the_rest();
    plan_children();
    auto planned = assemble(clauses_, window_pushed() ? nullptr : window_);
    if (!may_divert()) return planned;

    auto fallback = clauses_;
    fallback.order = unsorted;
    auto rows = *within_.made.scans[first_scan_];
    rows.order.clear();
    rows.window = nullptr;
    rows.yields = scan_plan::output::documents;
    fallback.fors[0].source = stand_in(fetch, std::make_shared<const scan_plan>(std::move(rows)),
                                       reads_, *clauses_.fors[0].source);
    return stand_in(first_that_sorts, std::pair{planned, assemble(fallback, window_)}, reads_,
                    what_);
  }

private:
  struct conjunct {
    expr test;
    expr shape;           // With aliases replaced by what they stand for.
    bool joined = false;  // Whether a loop looks its rows up by it.
  };

  bool is_alias(const binding& let) const {
    const auto* steps = let.value->as<path>();
    const auto& root = steps != nullptr && steps->singular ? *steps->root : *let.value;
    return (root.as<variable>() != nullptr || root.as<literal>() != nullptr) &&
           let.value->count != cardinality::many && aliases_.size() < most_aliases;
  }

  expr inlined(const expr& what) const {
    if (aliases_.empty() || reads_input(*what)) return what;
    if (const auto* used = what->as<variable>(); used != nullptr && aliases_.contains(used->slot))
      return aliases_.at(used->slot);
    return map_children(what, [&](const expr& child) { return inlined(child); });
  }

  loop_scope scope_of(std::size_t loop) const {
    return {*scans_[loop]->from, clauses_.fors[loop].slot, unbound_, within_.varying,
            within_.failing};
  }

  void plan_loops() {
    std::vector<expr> tests;
    std::vector<conjunct*> sources;
    for (auto& one : pending_)
      if (tests.size() < most_conjuncts) tests.push_back(sources.emplace_back(&one)->shape);
    const join_graph joins{clauses_, tests, within_.varying, unbound_};
    for (std::size_t i = 0; i < clauses_.fors.size(); ++i) {
      const auto& loop = clauses_.fors[i];
      if (can_narrow(loop)) {
        const auto* link = joins.direct(i);
        if (link != nullptr) sources[link->from]->joined = true;
        plan_loop(i, link != nullptr ? link->test : joins.implied(i), link == nullptr);
        if (i == 0 && scans_[0]) narrow_by_joins(tests);
      }
      unbound_.erase(loop.slot);
      if (loop.position) unbound_.erase(*loop.position);
    }
  }

  void plan_loop(std::size_t i, std::optional<comparison> key, bool implied) {
    const auto& loop = clauses_.fors[i];
    const auto* documents = loop.source->as<scan>();
    const bool by_member = key && documents != nullptr && member_of(*key->left, loop.slot);
    if (key && !by_member && !intersects(free_slots(*loop.source), within_.varying)) keys_[i] = key;
    if (documents == nullptr) return;

    auto& rows = scans_[i].emplace(*within_.plain(*documents));
    if (loop.unpacks && !rows.from->is_array().empty()) within_.made.unpacked.push_back(rows.from);
    push_conditions(i);
    if (auto scope = scope_of(i); by_member && implied)
      if (auto hint = translate(*key, scope)) add_condition(rows, *std::move(hint));
    choose_hashed(rows);
    push_callback(i);
  }

  // Under a profile the extra statements count against its bounds, which pays only if it would
  // refuse the scan. In a correlated subquery they would run for each outer row.
  void narrow_by_joins(std::span<const expr> tests) {
    auto& rows = *scans_[0];
    const auto& bounds = within_.made.bounds;
    if ((bounds && !bounds->refuse_full_scan) || intersects(reads_, within_.varying) ||
        std::ranges::any_of(rows.conditions, &condition::uses_index))
      return;
    auto scope = scope_of(0);
    if (const auto key = semi_join(within_, clauses_, tests, unbound_))
      if (auto hint = translate(*key, scope)) rows.conditions.push_back(*std::move(hint));
  }

  void push_conditions(std::size_t loop) {
    auto scope = scope_of(loop);
    for (auto& one : pending_) {
      auto found = one.test ? translate(*one.shape, scope) : std::nullopt;
      if (!found || (keys_[loop] && found->varies)) continue;
      if (found->decides) one.test = nullptr;
      add_condition(*scans_[loop], *std::move(found));
    }
  }

  void add_condition(scan_plan& rows, condition added) {
    plan_operands(added);
    rows.conditions.push_back(std::move(added));
  }

  void plan_operands(condition& test) {
    for (auto& operand : test.test.right) operand = within_.visit(operand);
    for (auto& part : test.parts) plan_operands(part);
  }

  // Every equality with one value goes into the hash's key. One with several must stand alone.
  static void choose_hashed(scan_plan& rows) {
    std::optional<std::size_t> several;
    for (std::size_t i = 0; i < rows.conditions.size(); ++i) {
      const auto& one = rows.conditions[i];
      if (!one.joins()) continue;
      if (one.column && one.column->leads) return rows.hashed.clear();
      if (one.test.spreads || one.test.right.front()->count == cardinality::many)
        several = i;
      else
        rows.hashed.push_back(i);
    }
    if (rows.hashed.empty() && several) rows.hashed = {*several};
  }

  // A test that can fail must meet only the tuples that it would have met: it moves only into the
  // last loop, and only together with all the tests before it.
  void push_callback(std::size_t loop) {
    const auto slot = clauses_.fors[loop].slot;
    auto& rows = *scans_[loop];
    bool in_order = loop + 1 == clauses_.fors.size() && !keys_[loop];
    std::vector<expr> tests;
    for (auto& one : pending_) {
      if (!one.test) continue;
      auto reads = free_slots(*one.shape);
      reads.erase(slot);
      const bool movable = !intersects(reads, unbound_) &&
                           !(keys_[loop] && intersects(reads, within_.varying)) &&
                           unpushable(*one.shape, within_.untrusted()) == nullptr &&
                           (!within_.untrusted() || is_plain_test(*one.shape));
      in_order = in_order && movable;
      if (!in_order && !(movable && cannot_fail(*one.shape, within_.failing))) continue;
      tests.push_back(read_from_slots(one.shape, slot, *rows.from, rows.tested, compiled()));
      one.test = nullptr;
    }
    rows.callback = conjunction(std::move(tests));
  }

  void push_order() {
    auto order = clauses_.order;
    for (auto& spec : order) spec.key = inlined(spec.key);
    scans_[0]->order = sort_terms(order, clauses_.fors[0].slot, *scans_[0]->from);
    if (!scans_[0]->order.empty()) clauses_.order.clear();
  }

  void push_window() {
    auto& rows = *scans_[0];
    if (clauses_.result->count != cardinality::one) {
      auto scope = scope_of(0);
      auto has_result = translate({inlined(clauses_.result), relation::exists}, scope);
      if (!has_result) return;
      rows.conditions.push_back(*std::move(has_result));
    }
    rows.window = window_;
  }

  void push_aggregates() {
    auto group = *clauses_.group;
    if (!is_filtered_in_sql() || !clauses_.lets.empty() || !group.collected.empty()) return;
    auto& loop = clauses_.fors[0];
    auto& rows = *scans_[0];
    row_slots row;
    bool pushable = true;
    bool only_counts = group.keys.empty();
    const auto push = [&](expr& what) {
      pushable = pushable && unpushable(*what, within_.untrusted()) == nullptr;
      if (pushable) what = read_from_slots(what, loop.slot, *rows.from, row, compiled());
    };
    for (auto& key : group.keys) push(key.value);
    for (auto& one : group.aggregates) {
      const bool counts_rows = one.function == &builtin("$count") &&
                               (one.argument->as<literal>() != nullptr ||
                                member_of(*one.argument, loop.slot) == member_path{});
      if (counts_rows) one.argument = make_node(literal{1}, one.argument->doc_path);
      only_counts = only_counts && counts_rows;
      push(one.argument);
    }
    if (!pushable) return;
    rows.yields = only_counts ? scan_plan::output::count : scan_plan::output::aggregates;
    rows.aggregated = std::move(row);
    if (!rows.callback && rows.hashed.empty())
      rows.ends = ends_of(*clauses_.group, loop.slot, *rows.from);
    rows.grouped = !group.keys.empty();
    clauses_.group = std::move(group);
    if (!only_counts) return;
    for (const auto& one : clauses_.group->aggregates)
      clauses_.lets.push_back({one.slot, variable_at(loop.slot, what_)});
    clauses_.group.reset();
  }

  bool is_filtered_in_sql() const {
    return scans_.size() == 1 &&
           std::ranges::none_of(pending_, [](const conjunct& one) { return one.test != nullptr; });
  }

  // Whether each row of the statement is one tuple that reaches `$return`.
  bool is_whole_statement() const {
    return is_filtered_in_sql() && !what_.as<phrase>()->group && clauses_.order.empty() &&
           !clauses_.counter;
  }

  void push_result() {
    auto& rows = *scans_[0];
    const auto slot = clauses_.fors[0].slot;
    if (auto row =
            may_divert() ? std::nullopt : read_as_row(*clauses_.result, slot, rows.documents)) {
      rows.documents = *std::move(row);
      clauses_.result = variable_at(slot, what_);
    }
    if (member_of(*clauses_.result, slot) == member_path{})
      rows.yields = scan_plan::output::results;
  }

  bool window_pushed() const { return !scans_.empty() && scans_[0] && scans_[0]->window; }

  bool may_divert() const {
    return !scans_.empty() && scans_[0] &&
           std::ranges::any_of(scans_[0]->order, [](const sort_term& term) {
             return term.spec.mode == order_mode::strict && !term.column;
           });
  }

  void report_the_rest() {
    for (std::size_t i = 0; i < clauses_.fors.size(); ++i) report_loop(i);
    for (const auto& let : what_.as<phrase>()->lets)
      if (!is_projection(*let.value)) report("$let", *let.value);
    for (const auto& assertion : clauses_.assertions)
      within_.residual("$as", "it checks every document, so no test can come before it",
                       *assertion);
    for (const auto& one : pending_)
      if (one.test && !one.joined) report("$where", *one.test);
    report_later_clauses();
    if (window_ && !window_pushed())
      within_.follows(std::string{window_->as<call>()->op->name},
                      "it stops the statements once it has its items", *window_);
  }

  void report_loop(std::size_t i) {
    const auto& loop = clauses_.fors[i];
    if (loop.position || loop.windows)
      within_.residual("$for", "positions and windows count every item", *loop.source);
    else if (!reads_input(*loop.source))
      within_.residual("$for", "it loops over values that are not rows", *loop.source);
    else if (keys_[i])
      within_.follows("$for", "a hash join, over items that are read once", *loop.source);
    else if (i > 0 && scans_[i] && std::ranges::none_of(scans_[i]->conditions, &condition::joins))
      within_.residual("$for", "no equality joins it, so it is read again for each outer tuple",
                       *loop.source);
    else if (i > 0)
      within_.follows("$for", "a join: its statement runs for each outer tuple", *loop.source);
  }

  void report_later_clauses() {
    const auto& written = *what_.as<phrase>();
    const bool joins = clauses_.fors.size() > 1;
    const bool aggregated = scans_[0] && (scans_[0]->yields == scan_plan::output::aggregates ||
                                          scans_[0]->yields == scan_plan::output::count);
    if (written.fold) within_.residual("$fold", "it has no SQL form", what_);
    if (written.group && !aggregated) {
      const auto* construct = written.group->keys.empty() ? "aggregate" : "$groupby";
      if (joins && written.group->collected.empty())
        within_.follows(construct, "it takes the joined tuples as they are found", what_);
      else
        within_.residual(construct,
                         "SQL aggregates only the members of rows that it has filtered itself, and "
                         "keeps no documents",
                         what_);
    }
    if (!clauses_.order.empty() && (joins || written.group))
      within_.follows("$orderby", "it sorts groups or joined tuples", *clauses_.order[0].key);
    else if (!clauses_.order.empty())
      within_.residual("$orderby", "SQL sorts only by members, with no collation",
                       *clauses_.order[0].key);
    if (!written.group && !is_projection(*clauses_.result))
      report("$return", *clauses_.result);
    else if (clauses_.result->as<variable>() == nullptr)
      within_.follows("$return", "it arranges the values that were read", *clauses_.result);
  }

  void report(const std::string& clause, const node& at) {
    const auto* culprit = unpushable(at, within_.untrusted());
    if (const auto* applied = culprit != nullptr ? culprit->as<call>() : nullptr)
      return within_.residual(
          std::string{applied->op->name},
          fmt::format("{} is the host's code, which {}", applied->op->name,
                      within_.untrusted() ? "SQL never calls under a profile" : "is not pushable"),
          *culprit);
    within_.residual(clause,
                     culprit != nullptr   ? "it holds a subquery or a loop"
                     : clause != "$where" ? "it computes values, which the evaluator does"
                     : within_.untrusted()
                         ? "under a profile, SQL only compares members and searches text"
                         : "it depends on a clause or a test that the evaluator runs",
                     at);
  }

  void plan_children() {
    std::vector<expr> tests;
    for (const auto& one : pending_)
      if (one.test) tests.push_back(one.test);
    clauses_.where = conjunction(std::move(tests));
    for (std::size_t i = 0; i < clauses_.fors.size(); ++i) {
      auto& loop = clauses_.fors[i];
      if (i == 0) first_scan_ = within_.made.scans.size();
      loop.source = scans_[i] ? within_.add_scan(*scans_[i], reads_, *loop.source)
                              : within_.visit(loop.source);
      if (!keys_[i]) continue;
      keys_[i]->left = within_.visit(keys_[i]->left);
      keys_[i]->right.front() = within_.visit(keys_[i]->right.front());
      loop = {loop.slot, hashed_source(loop, *keys_[i], reads_), false};
    }
    const auto planned = map_children(make_node(clauses_, what_.doc_path),
                                      [&](const expr& child) { return within_.visit(child); });
    clauses_ = *planned->as<phrase>();
  }

  expr assemble(phrase clauses, const expr& window) const {
    auto tuples = make_node(std::move(clauses), what_.doc_path);
    if (!window) return tuples;
    auto applied = *window->as<call>();
    applied.args.front() = std::move(tuples);
    return make_node(std::move(applied), window->doc_path);
  }

  program& compiled() const { return within_.made.program; }

  planning& within_;
  const node& what_;
  expr window_;
  phrase clauses_;                               // What is left for the evaluator.
  slot_set reads_;                               // From outside the phrase.
  std::vector<std::optional<scan_plan>> scans_;  // By loop, as is `keys_`.
  std::vector<std::optional<comparison>> keys_;  // Set for a loop whose items are hashed.
  std::vector<conjunct> pending_;                // One that a statement has taken has no `test`.
  std::map<slot_id, expr> aliases_;
  slot_set unbound_;
  bool over_rows_ = false;
  std::size_t first_scan_ = 0;
};

}  // namespace

expr plan_phrase(planning& within, const expr& what, const expr& window, bool is_root) {
  return phrase_planner{within, what, window}.plan(is_root);
}

}  // namespace millrace::planner
