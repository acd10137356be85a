#include "engine/query/planner/semi_join.hpp"

#include <algorithm>

#include "engine/query/planner/joins.hpp"

namespace millrace::planner {
namespace {

using namespace query;

// This bounds what is wasted on a filter that turns out to pick most rows.
bool run_few(const operands& args, sink out) {
  constexpr std::size_t most = 2000;
  std::size_t count = 0;
  return each(args[0], args.run, [&](const item& next) {
    if (++count > most) fail(errc::query_too_large, "too many values to narrow by", "");
    return out(next);
  });
}

constexpr operator_def few{
    .name = "few", .takes = {1, 1}, .count = cardinality::many, .stream = run_few};

// The phrase of which `test` wants a tuple, if it is a plain one.
const phrase* required_by(const node& test) {
  const auto* applied = test.as<call>();
  const auto* inner = applied != nullptr && applied->op == &builtin("$exists")
                          ? applied->args.front()->as<phrase>()
                          : nullptr;
  return inner != nullptr && !inner->group && !inner->fold ? inner : nullptr;
}

// Loops that indexes lead through, one after another, and what their rows must pass.
struct route {
  std::vector<for_binding> loops;
  std::vector<expr> tests;
};

class route_finder {
public:
  route_finder(planning& within, const phrase& clauses, std::span<const expr> tests,
               slot_set unbound)
      : within_{within}, tests_{tests.begin(), tests.end()}, unbound_{std::move(unbound)} {
    add_loops(clauses);
    for (const auto& test : tests)
      if (const auto* inner = required_by(*test)) {
        add_loops(*inner);
        std::ranges::copy(conjuncts(inner->where), back_inserter(tests_));
      }
  }

  /// An equality between an indexed member of `loop` and the last loop of `way`, which it extends.
  std::optional<std::pair<comparison, expr>> link_to(const for_binding& loop, route& way) {
    unvisited_.erase(loop.slot);
    for (const auto& test : tests_)
      for (const auto& sides : comparisons_in(*test)) {
        if (sides.holds != relation::equal || sides.spreads || !is_indexed(*sides.left, loop))
          continue;
        const auto other = std::ranges::find_if(unvisited_, [&](const auto& entry) {
          return member_of(*sides.right.front(), entry.first).has_value();
        });
        if (other != unvisited_.end() && reach(for_binding{other->second}, way))
          return std::pair{sides, test};
      }
    return std::nullopt;
  }

private:
  void add_loops(const phrase& clauses) {
    for (const auto slot : tuple_slots(clauses)) unbound_.insert(slot);
    for (const auto& loop : clauses.fors)
      if (can_narrow(loop) && loop.source->as<scan>() != nullptr)
        unvisited_.emplace(loop.slot, loop);
  }

  const table& table_of(const for_binding& loop) const {
    return *within_.plain(*loop.source->as<scan>())->from;
  }

  bool is_indexed(const node& member, const for_binding& loop) const {
    const auto path = member_of(member, loop.slot);
    const auto column = path ? table_of(loop).column_at(*path) : std::nullopt;
    return column && column->leads && column->epoch == nullptr;
  }

  // Extends `way` up to `loop`, if an index finds its rows: by a filter of its own, or by a link.
  bool reach(const for_binding& loop, route& way) {
    loop_scope scope{table_of(loop), loop.slot, unbound_, within_.varying, within_.failing};
    std::vector<expr> own;
    bool indexed = false;
    for (const auto& test : tests_)
      if (const auto found = translate(*test, scope); found && found->decides && !found->varies) {
        own.push_back(test);
        indexed = indexed || found->uses_index();
      }
    if (!indexed) {
      const auto link = link_to(loop, way);
      if (!link) return false;
      own.push_back(link->second);
    }
    way.loops.push_back(loop);
    std::ranges::move(own, back_inserter(way.tests));
    return true;
  }

  planning& within_;
  std::vector<expr> tests_;
  slot_set unbound_;
  std::map<slot_id, for_binding> unvisited_;
};

}  // namespace

std::optional<comparison> semi_join(planning& within, const phrase& clauses,
                                    std::span<const expr> tests, const slot_set& unbound) {
  route way;
  auto link = route_finder{within, clauses, tests, unbound}.link_to(clauses.fors.front(), way);
  if (!link) return std::nullopt;
  auto& values = link->first.right.front();
  const auto& at = link->second->doc_path;
  const phrase subquery{
      .fors = std::move(way.loops), .where = conjunction(std::move(way.tests)), .result = values};
  values = within.visit(make_node(subquery, at));
  // Under a profile there is no scan to fall back on, and its own bounds hold.
  if (!within.untrusted()) values = make_call(few, {values}, at);
  return link->first;
}

}  // namespace millrace::planner
