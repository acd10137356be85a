// Moves a phrase's clauses into plans. Neighbouring loops over collections that equalities tie
// together share one plan. Any other loop starts again for each tuple of those before it.
#include <fmt/format.h>

#include "engine/query/document/hashed_loop.hpp"
#include "engine/query/document/row_planner.hpp"

namespace millrace::document {
namespace {

using namespace query;

/// How much of a phrase its plans take. See `phrase_forms`.
enum class extent : std::uint8_t { all, comparisons, nothing };

class phrase_lowering {
public:
  phrase_lowering(lowering& within, const expr& what, const expr& window, item_use use,
                  extent takes, std::size_t number)
      : within_{within},
        what_{*what},
        window_{window},
        use_{use},
        takes_{takes},
        number_{number},
        reads_{planner::free_slots(window ? *window : *what)} {
    planner::each_bound_slot(what_, [&](slot_id slot) { unbound_.insert(slot); });
    for (const auto& let : written_.lets)
      if (is_alias(let)) aliases_.emplace(let.slot, inlined(let.value));
    for (const auto& test : planner::conjuncts(written_.where))
      pending_.push_back({test, inlined(test)});
    clauses_.fors.clear();
  }

  expr lower() {
    for (std::span loops = written_.fors; !loops.empty();) {
      const auto taken = loops.first(std::max<std::size_t>(1, joined_loops(loops)));
      loops = loops.subspan(taken.size());
      can_plan(taken.front()) ? add_plan(taken, loops.empty()) : add_loop(taken.front());
      for (const auto& each : taken) {
        unbound_.erase(each.slot);
        if (each.position) unbound_.erase(*each.position);
      }
    }
    if (std::ranges::any_of(written_.fors,
                            [](const auto& one) { return reads_input(*one.source); }))
      report_the_rest();
    std::vector<expr> tests;
    tests.reserve(pending_.size());
    for (const auto& one : pending_) tests.push_back(one.test);
    clauses_.where = planner::conjunction(std::move(tests));
    auto tuples = map_children(make_node(clauses_, what_.doc_path),
                               [&](const expr& child) { return within_.visit(child); });
    if (!window_) return tuples;
    auto applied = *window_->as<call>();
    applied.args.front() = std::move(tuples);
    return make_node(std::move(applied), window_->doc_path);
  }

private:
  struct conjunct {
    expr test;
    expr shape;           // With aliases replaced by what they stand for.
    bool hashed = false;  // Whether a loop looks its items up by it.
  };

  bool is_alias(const binding& let) const {
    constexpr std::size_t most = 32;  // Keeps lowering quick.
    const auto* steps = let.value->as<path>();
    const auto& root = steps != nullptr && steps->singular ? *steps->root : *let.value;
    return (root.as<variable>() != nullptr || root.as<literal>() != nullptr) &&
           let.value->count != cardinality::many && aliases_.size() < most;
  }

  expr inlined(const expr& what) const {
    if (aliases_.empty() || reads_input(*what)) return what;
    if (const auto* used = what->as<variable>(); used != nullptr && aliases_.contains(used->slot))
      return aliases_.at(used->slot);
    return map_children(what, [&](const expr& child) { return inlined(child); });
  }

  // `$as` checks every document, so no test may come before it.
  bool can_plan(const for_binding& loop) const {
    return takes_ != extent::nothing && written_.assertions.empty() && is_table_loop(loop);
  }

  // How many of the first loops equalities tie together.
  std::size_t joined_loops(std::span<const for_binding> loops) const {
    const auto end =
        std::ranges::find_if_not(loops, [&](const auto& one) { return can_plan(one); });
    std::vector<std::size_t> sets;  // For each loop, the first that it is tied to.
    std::size_t most = 0;
    for (const auto& loop : std::span{loops.begin(), end}) {
      sets.push_back(sets.size());
      for (std::size_t i = 0; i + 1 < sets.size(); ++i)
        if (std::ranges::any_of(pending_, [&](const conjunct& one) {
              return equates_members(*one.shape, loops[i].slot, loop.slot);
            })) {
          const auto [kept, merged] = std::minmax({sets[i], sets.back()});
          std::ranges::replace(sets, merged, kept);
        }
      if (std::ranges::max(sets) == 0) most = sets.size();
    }
    return most;
  }

  // The equalities between the loop's item and what is bound before it.
  std::vector<planner::comparison> outer_keys(const for_binding& loop) {
    std::vector<planner::comparison> keys;
    for (auto& one : pending_)
      for (const auto& way : planner::comparisons_in(*one.shape)) {
        if (way.holds != planner::relation::equal || way.spreads) continue;
        auto own = planner::free_slots(*way.left);
        const auto& other = *way.right.front();
        if (own.erase(loop.slot) == 0 || planner::intersects(own, within_.varying) ||
            planner::intersects(own, unbound_) || !within_.varies(other) ||
            planner::intersects(planner::free_slots(other), unbound_))
          continue;
        one.hashed = true;
        keys.push_back(way);
      }
    return keys;
  }

  expr hashed(for_binding loop, std::vector<planner::comparison> keys) const {
    for (auto& key : keys) {
      key.left = within_.visit(key.left);
      key.right.front() = within_.visit(key.right.front());
    }
    return hashed_source(std::move(loop), std::move(keys), reads_);
  }

  void add_loop(for_binding loop) {
    const auto& source = *loop.source;
    const bool can_hash =
        planner::can_narrow(loop) && written_.assertions.empty() && !within_.varies(source);
    auto keys = can_hash ? outer_keys(loop) : std::vector<planner::comparison>{};
    if (loop.position || loop.windows)
      notes_.push_back({true, "positions and windows count every item", &source});
    else if (!reads_input(source))
      notes_.push_back({true, "it loops over values that are not rows", &source});
    else if (!keys.empty())
      notes_.push_back({false, "a hash join, over items that are read once", &source});
    else if (!clauses_.fors.empty())
      notes_.push_back({false, "a join: it runs for each outer tuple", &source});
    loop.source = within_.visit(loop.source);
    if (!keys.empty()) loop = {loop.slot, hashed(loop, std::move(keys)), false};
    clauses_.fors.push_back(std::move(loop));
  }

  void add_plan(std::span<const for_binding> loops, bool are_last) {
    const auto place = std::ssize(within_.made.plans);
    const auto& source = *loops.front().source;
    const bool are_first = clauses_.fors.empty();
    row_planner rows{within_, unbound_, takes_ == extent::all};
    for (const auto& loop : loops) rows.add_loop(loop);
    const auto join = follow_outer_tuple(rows, loops);
    if (!are_first)
      notes_.push_back({join.is_null(),
                        join.is_null()
                            ? "no equality joins it, so it is read again for each outer tuple"
                            : "a join: its plan runs for each outer tuple",
                        &source});
    std::erase_if(pending_, [&](const conjunct& one) { return rows.add_test(one.shape); });
    const bool is_whole = are_first && are_last && pending_.empty() && !written_.fold;
    if (written_.group) {
      if (is_whole) add_groups(rows);
    } else if (are_first && !written_.fold) {
      add_order(rows);
      if (is_whole && window_ && clauses_.order.empty() && !written_.counter) add_window(rows);
    }
    const bool shows_order = (use_ != item_use::counted && use_ != item_use::tested) ||
                             written_.fold || written_.group || written_.counter;
    auto planned = rows.finish(shows_order);
    planned.phrase = number_;
    planned.join = join;
    planned.may_stop_early = use_ == item_use::tested || (window_ && clauses_.order.empty());
    planned.counts_as_rows = planned.counts_as_rows && !is_aggregated_;
    planned.goes_to_caller = use_ == item_use::returned && is_whole && !written_.group &&
                             clauses_.order.empty() && written_.lets.empty() &&
                             written_.result->as<variable>() != nullptr;
    // The plan sets the other variables itself. As `$let`s, they count as the phrase's own.
    for (const auto& output : std::span{planned.outputs}.subspan(1))
      clauses_.lets.insert(clauses_.lets.begin(), {output.slot, variable_at(output.slot, what_)});
    const auto shared = std::make_shared<const row_plan>(std::move(planned));
    within_.made.plans.insert(within_.made.plans.begin() + place, shared);
    clauses_.fors.push_back(
        {shared->outputs.front().slot, stand_in(rows_of_plan, shared, reads_, source), false});
  }

  // Where no index finds the rows for an outer tuple, a hash of their rowids does. Returns the
  // sides of the first such equality.
  json::value follow_outer_tuple(row_planner& rows, std::span<const for_binding> loops) {
    for (const auto& loop : loops) {
      auto keys = outer_keys(loop);
      if (keys.empty()) continue;
      const auto side = [](const expr& one) {
        return one->as<path>() != nullptr ? one->as<path>()->text : one->doc_path;
      };
      json::value join{{"left", side(keys[0].right[0])}, {"right", side(keys[0].left)}};
      const auto& stored = within_.table_of(*loop.source->as<scan>());
      json::array paths;
      for (const auto& key : keys) {
        const auto member = planner::member_of(*key.left, loop.slot);
        const auto column = member ? stored.column_at(*member) : std::nullopt;
        if (column && column->leads && column->epoch == nullptr) return join;
        paths.emplace_back(member ? planner::spell(*member) : key.left->doc_path);
      }
      if (within_.inputs.bounds && within_.inputs.bounds->refuse_full_scan) return join;
      row_planner all{within_, unbound_, false};
      all.add_loop(loop);
      const auto rowids = std::make_shared<const row_plan>(all.finish_for_hash(keys));
      const for_binding each_rowid{within_.made.program.new_slot(),
                                   stand_in(rows_of_plan, rowids, reads_, *loop.source), false};
      rows.keep_rowids(loop.slot, hashed(each_rowid, std::move(keys)));
      rows.notes["hashed"] = std::move(paths);
      return join;
    }
    return nullptr;
  }

  void add_order(row_planner& rows) {
    auto order = written_.order;
    for (auto& spec : order) spec.key = inlined(spec.key);
    if (!order.empty() && rows.add_order(order)) clauses_.order.clear();
  }

  // A tuple with no result must not take a place in the window.
  void add_window(row_planner& rows) {
    const auto result = inlined(written_.result);
    if (result->count != cardinality::one &&
        (result->count == cardinality::many || !planner::is_projection(*result) ||
         !rows.add_test(make_call(builtin("$exists"), {result}, result->doc_path))))
      return;
    rows.add_window(std::exchange(window_, nullptr));
  }

  void add_groups(row_planner& rows) {
    auto group = *written_.group;
    if (!group.collected.empty() || aliases_.size() < written_.lets.size()) return;
    is_aggregated_ = true;
    const auto inline_in = [&](expr& part) {
      part = inlined(part);
      is_aggregated_ = is_aggregated_ && rows.can_evaluate(*part);
    };
    for (auto& key : group.keys) inline_in(key.value);
    for (auto& one : group.aggregates) inline_in(one.argument);
    if (!rows.add_groups(group)) return;
    clauses_.group.reset();
    clauses_.lets.clear();
  }

  void report_the_rest() {
    for (const auto& [is_residual, reason, at] : notes_)
      is_residual ? within_.residual("$for", reason, *at) : within_.follows("$for", reason, *at);
    for (const auto& let : written_.lets)
      if (!planner::is_projection(*let.value)) report("$let", *let.value);
    for (const auto& assertion : written_.assertions)
      within_.residual("$as", "it checks every document, so no test can come before it",
                       *assertion);
    for (const auto& one : pending_)
      if (!one.hashed) report("$where", *one.test);
    if (written_.fold) within_.residual("$fold", "it has no relational form", what_);
    const bool joins = written_.fors.size() > 1;
    if (const auto& group = clauses_.group) {
      const auto* construct = group->keys.empty() ? "aggregate" : "$groupby";
      if (is_aggregated_ || (joins && group->collected.empty()))
        within_.follows(construct, "it takes the tuples as they are found", what_);
      else
        within_.residual(construct, "it keeps documents, or follows a test outside the plan",
                         what_);
    }
    if (!clauses_.order.empty() && (joins || written_.group))
      within_.follows("$orderby", "it sorts groups or joined tuples", *clauses_.order[0].key);
    else if (!clauses_.order.empty())
      within_.residual("$orderby", "a plan sorts only by what its rows hold, with no collation",
                       *clauses_.order[0].key);
    if (!written_.group && !planner::is_projection(*written_.result))
      report("$return", *written_.result);
    else if (written_.result->as<variable>() == nullptr)
      within_.follows("$return", "it arranges the values that were read", *written_.result);
    if (window_)
      within_.follows(std::string{window_->as<call>()->op->name},
                      "it stops the plans once it has its items", *window_);
  }

  void report(const std::string& clause, const node& at) {
    const bool untrusted = within_.is_untrusted();
    const auto* culprit = planner::unpushable(at, untrusted);
    if (const auto* applied = culprit != nullptr ? culprit->as<call>() : nullptr)
      return within_.residual(
          std::string{applied->op->name},
          fmt::format("{} is the host's code, which {}", applied->op->name,
                      untrusted ? "a plan never calls under a profile" : "is not pushable"),
          *culprit);
    within_.residual(clause,
                     culprit != nullptr   ? "it holds a subquery or a loop"
                     : clause != "$where" ? "it computes values, which the evaluator does"
                     : untrusted ? "under a profile, a plan only compares members and searches text"
                                 : "it depends on a clause that the evaluator runs",
                     at);
  }

  struct loop_note {
    bool is_residual;
    const char* reason;
    const node* at;
  };

  lowering& within_;
  const node& what_;
  const phrase& written_ = *what_.as<phrase>();
  expr window_;  // Null once a plan has taken it.
  item_use use_;
  extent takes_;
  std::size_t number_;
  planner::slot_set reads_;    // From outside the phrase.
  phrase clauses_ = written_;  // What is left for the evaluator.
  std::vector<conjunct> pending_;
  std::map<slot_id, expr> aliases_;
  planner::slot_set unbound_;
  std::vector<loop_note> notes_;
  bool is_aggregated_ = false;  // Whether its rows only feed aggregates.
};

}  // namespace

expr lower_phrase(lowering& within, const expr& what, const expr& window, item_use use) {
  phrase_forms made{within.phrases++};
  const auto form = [&](extent takes) {
    return phrase_lowering{within, what, window, use, takes, made.phrase}.lower();
  };
  auto first = form(extent::all);
  if (std::ranges::none_of(what->as<phrase>()->fors, is_table_loop)) return first;
  auto& query = within.made;
  const auto shown = std::tuple{query.plans, query.residuals, query.later_steps};
  made.forms = {first, form(extent::comparisons), form(extent::nothing)};
  std::tie(query.plans, query.residuals, query.later_steps) = shown;
  const auto& whole = window ? *window : *what;
  return stand_in(first_that_runs, std::move(made), planner::free_slots(whole), whole);
}

}  // namespace millrace::document
