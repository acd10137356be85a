#include "engine/query/document/row_planner.hpp"

#include "engine/documents/keys.hpp"
#include "engine/query/sql/key.hpp"

namespace millrace::document {
namespace {

using namespace query;
using reading = rel::stored_column::reading;

// The top-level members that `tree` reads of the document in `slot`.
void add_members(const node& tree, slot_id slot, planner::member_set& to) {
  const auto* steps = tree.as<path>();
  const auto* name = steps != nullptr && planner::member_of(*steps->root, slot) == member_path{} &&
                             !steps->segments.empty() && is_singular(steps->segments.front())
                         ? std::get_if<std::string>(steps->segments.front().selectors.data())
                         : nullptr;
  if (name != nullptr && to && std::ranges::count(*to, *name) == 0) to->push_back(*name);
  if (const auto* used = tree.as<variable>(); used != nullptr && used->slot == slot) to.reset();
  each_child(tree, [&](const expr& child) {
    if (name == nullptr || child != steps->root) add_members(*child, slot, to);
  });
}

std::string name_of(const node& what) {
  if (const auto* used = what.as<variable>()) return "$" + used->name;
  const auto* steps = what.as<path>();
  return steps != nullptr ? steps->text : what.doc_path;
}

}  // namespace

row_planner::row_planner(lowering& within, planner::slot_set unbound, bool may_evaluate)
    : within_{within}, unbound_{std::move(unbound)}, may_evaluate_{may_evaluate} {}

void row_planner::add_loop(const for_binding& loop) {
  const auto& documents = *loop.source->as<scan>();
  const auto& model = within_.model_of(documents);
  loops_.push_back({loop.slot, documents, loop.unpacks, plan_.sources.size()});
  plan_.sources.push_back({&model, model.name});
  if (const auto& stored = within_.table_of(documents); loop.unpacks && !stored.is_array().empty())
    within_.made.unpacked.insert(&stored);
}

bool row_planner::add_test(const expr& test) {
  const auto lowered = lower_test(*test);
  if (lowered) comparisons_.push_back(lowered->tree);
  if (!lowered || !lowered->decides) {
    if (!may_evaluate_ || !can_evaluate(*test) ||
        (within_.is_untrusted() && !planner::is_plain_test(*test))) {
      add_semi_join(*test);
      return false;
    }
    evaluated_tests_.push_back(evaluate(test, true));
    each_node(*test, [&](const node& each) {
      if (const auto* applied = each.as<call>()) note("udfs", applied->op->name);
    });
  }
  note("pushed", "filter");
  return true;
}

void row_planner::keep_rowids(slot_id slot, const expr& listed) {
  comparisons_.push_back(is_among(rowid_of(*std::ranges::find(loops_, slot, &loop::slot)),
                                  {.right = {listed}, .sql = true}));
  made_.parameters.back().is_known_ahead = false;
}

bool row_planner::add_order(std::span<const order_spec> order) {
  const auto has_form = [&](const order_spec& spec) {
    return spec.mode == order_mode::strict && !spec.collation &&
           (member_at(*spec.key) || (!within_.is_untrusted() && can_evaluate(*spec.key)));
  };
  if (!may_evaluate_ || !std::ranges::all_of(order, has_form)) return false;
  for (const auto& spec : order)
    order_.keys.push_back(
        {key_of(spec.key), spec.descending, spec.descending == spec.empty_greatest});
  note("pushed", "order");
  return true;
}

std::optional<rel::aggregate_call> row_planner::lower_aggregate(const hoisted_aggregate& one) {
  const auto name = one.function->name;
  const auto& share = one.argument;
  if (one.function != find_operator(name) || share->count == cardinality::many ||
      !can_evaluate(*share))
    return std::nullopt;
  const auto called = [](std::string_view function, std::vector<rel::expr> args) {
    return rel::aggregate_call{rel::find_aggregate(function), std::move(args)};
  };
  const auto is_document = [&](const loop& each) {
    return planner::member_of(*share, each.slot) == member_path{};
  };
  if (name == "$count")
    return share->as<literal>() != nullptr || std::ranges::any_of(loops_, is_document)
               ? called("count(*)", {})
               : called("count", {item_of(share)});
  if (name == "$min" || name == "$max") return called(name.substr(1), {key_of(share)});
  return called(name == "$sum" ? "total" : "avg", {call_expr(checked_number, {item_of(share)})});
}

// Groups come in order of first appearance, which for one table is that of their least rowids.
bool row_planner::add_groups(const grouping& group) {
  const bool has_order = loops_.size() == 1 && !within_.inputs.groups_by_key;
  if (!may_evaluate_ || !group.collected.empty() || (!group.keys.empty() && !has_order))
    return false;
  rel::aggregate made;
  std::vector<column_binding> outputs{{.slot = within_.made.program.new_slot()}};
  const auto output = [&](slot_id slot) {
    const auto id = plan_.new_column();
    outputs.push_back({.slot = slot, .columns = {rel::column_expr(id)}});
    return id;
  };
  for (const auto& key : group.keys) {
    if (!can_evaluate(*key.value)) return false;
    made.keys.push_back({output(key.slot), item_of(key.value)});
  }
  for (const auto& one : group.aggregates) {
    const auto lowered = lower_aggregate(one);
    if (!lowered) return false;
    made.calls.emplace_back(*lowered).id = output(one.slot);
  }
  if (!group.keys.empty()) {
    const auto first = plan_.new_column();
    made.calls.push_back(
        {.callee = rel::find_aggregate("min"), .args = {rowid_of(loops_.front())}, .id = first});
    order_.keys = {{rel::column_expr(first)}};
    note("pushed", "group");
  }
  note("pushed", "aggregate");
  groups_ = std::move(made);
  made_.outputs = std::move(outputs);
  return true;
}

void row_planner::add_window(const expr& window) {
  order_.limit = new_parameter(*window);
  order_.offset = new_parameter(*window);
  const auto set = [window, limit = order_.limit->index, offset = order_.offset->index](
                       frame& run, rel::run& into, rel::arena&) {
    constexpr std::size_t most = INT64_MAX / 2;
    const auto& applied = *window->as<call>();
    const auto [first, end] =
        applied.args.size() == 1 ? positions{0, 1} : selected_positions({*window, applied, run});
    const auto count = [&](std::size_t rows) {
      return rel::value::integer(static_cast<std::int64_t>(std::min(rows, most)));
    };
    into.set_parameter(limit, count(end - std::min(first, end)));
    into.set_parameter(offset, count(first));
  };
  made_.parameters.push_back({set, false});
  note("pushed", "window");
}

bool row_planner::can_evaluate(const node& tree) const {
  auto reads = planner::free_slots(tree);
  for (const auto& each : loops_) reads.erase(each.slot);
  return !planner::intersects(reads, unbound_) &&
         planner::unpushable(tree, within_.is_untrusted()) == nullptr;
}

row_plan row_planner::finish(bool keeps_order) {
  made_.counts_as_rows = loops_.size() == 1;
  if (groups_) return assemble();
  // One scan gives its rows by rowid, and a sort keeps the order of those that tie.
  if (keeps_order && loops_.size() + semi_joins_.size() > 1)
    for (const auto& each : loops_) order_.keys.push_back({rowid_of(each)});
  for (const auto& each : loops_) {
    // An array has no members, but a later loop may take it apart.
    const bool may_be_array = !each.unpacks && !within_.table_of(each.documents).is_array().empty();
    made_.outputs.push_back(
        bind(each, may_be_array ? std::nullopt : within_.members_of(each.documents)));
  }
  return assemble();
}

row_plan row_planner::finish_for_hash(std::span<const planner::comparison> keys) {
  const auto& only = loops_.front();
  planner::member_set members{std::in_place};
  for (const auto& key : keys) add_members(*key.left, only.slot, members);
  made_.counts_as_rows = false;
  made_.outputs = {{.columns = {rowid_of(only)}}, bind(only, members)};
  return assemble();
}

row_plan row_planner::assemble() {
  auto& root = plan_.root;
  root = {rel::scan{loops_.front().source}};
  for (std::size_t i = 1; i < loops_.size(); ++i)
    root = joined({}, std::move(root), {rel::scan{loops_[i].source}});
  stack_filter(root, std::move(comparisons_));
  stack_filter(root, std::move(evaluated_tests_));
  for (auto& [source, tests] : semi_joins_)
    root = joined({rel::join::form::semi, std::move(tests)}, std::move(root), {rel::scan{source}});
  if (groups_) stack(root, *std::move(groups_));
  if (!order_.keys.empty() || order_.cuts()) stack(root, std::move(order_));
  for (const auto& output : made_.outputs)
    for (const auto& each : output.columns) plan_.result.push_back({each->name, each->index});
  if (loops_.size() == 1) made_.scan_notes = std::move(notes);
  made_.plan = std::make_unique<rel::adaptive_plan>(std::move(plan_));
  return std::move(made_);
}

std::optional<row_planner::member> row_planner::member_at(const node& what) const {
  for (const auto& each : loops_) {
    auto found = planner::member_of(what, each.slot);
    // No one column holds all of an entity.
    if (found && (!found->empty() || within_.model_of(each.documents).is_collection()))
      return member{&each, *std::move(found), name_of(what)};
  }
  return std::nullopt;
}

std::optional<planner::index_column> row_planner::index_of(const member& read) const {
  return within_.table_of(read.of->documents).column_at(read.path);
}

bool row_planner::is_known(const expr& what) const {
  return !planner::intersects(planner::free_slots(*what), unbound_);
}

rel::expr row_planner::column(const member& read, reading how) {
  auto& from = plan_.sources[read.of->source];
  const bool is_key =
      read.path == member_path{std::string{select::attached_key}} && !holds_key(*from.model);
  const rel::stored_column wanted{plan_.columns, is_key ? reading::key : how,
                                  is_key ? member_path{} : read.path};
  auto found =
      std::ranges::find_if(from.columns, [&](const auto& each) { return each.reads_as(wanted); });
  if (found == from.columns.end()) {
    found = from.columns.insert(found, wanted);
    plan_.new_column();
  }
  return rel::column_expr(found->id, rel::type::any, read.name);
}

rel::expr row_planner::rowid_of(const loop& of) {
  return column({&of, {}, plan_.sources[of.source].alias + ".rowid"}, reading::rowid);
}

rel::expr row_planner::new_parameter(const node& standing_for) {
  return plan_.parameters.emplace_back(
      rel::finish({.is = rel::expression::form::parameter,
                   .index = static_cast<std::uint32_t>(plan_.parameters.size()),
                   .name = name_of(standing_for),
                   .place = standing_for.doc_path}));
}

column_binding row_planner::bind(const loop& of, const planner::member_set& members) {
  const auto& model = within_.model_of(of.documents);
  column_binding bound{of.slot, members.value_or(std::vector<std::string>{}), {}, !members};
  if (!members && select::needs_attached_key(within_.made.original) && !holds_key(model))
    bound.members.emplace_back(select::attached_key);
  for (const auto& own : model.columns)
    if (!members && own.source == column_source::member) bound.members.push_back(own.name);
  const auto add = [&](const member_path& at) {
    bound.columns.push_back(column({&of, at, planner::spell(at)}, reading::item));
  };
  for (const auto& name : bound.members) add({name});
  if (!members && model.has_doc_column()) add({});
  return bound;
}

rel::expr row_planner::evaluate(const expr& tree, bool as_truth) {
  const auto reads = planner::free_slots(*tree);
  std::vector<column_binding> variables;
  for (const auto& each : loops_) {
    planner::member_set members{std::in_place};
    add_members(*tree, each.slot, members);
    if (reads.contains(each.slot)) variables.push_back(bind(each, members));
  }
  return evaluated(tree, std::move(variables), as_truth, evaluations_++);
}

rel::expr row_planner::item_of(const expr& tree) {
  const auto read = member_at(*tree);
  return read ? column(*read, reading::item) : evaluate(tree, false);
}

// A member whose schema proves its kind needs no check, so its index can give the order.
rel::expr row_planner::key_of(const expr& tree) {
  const auto read = member_at(*tree);
  const auto indexed = read ? index_of(*read) : std::nullopt;
  return indexed && indexed->sortable ? item_of(tree) : call_expr(checked_key, {item_of(tree)});
}

void row_planner::note(std::string_view member, std::string_view entry) {
  auto& entries = notes.emplace(member, json::array_kind).first->value().get_array();
  if (std::ranges::count(entries, json::value(entry)) == 0) entries.emplace_back(entry);
}

}  // namespace millrace::document
