#include <algorithm>
#include <charconv>

#include <fmt/format.h>

#include "engine/documents/keys.hpp"
#include "engine/json/number.hpp"
#include "engine/query/sql/key.hpp"
#include "engine/query/sql/lowering.hpp"
#include "engine/text.hpp"

namespace millrace::select {
namespace {

// A value and what its schema says, while a path is followed into it.
struct place {
  expr tree;
  shape schema;
  std::string written;
};

[[noreturn]] void refuse_member(const token& at, const std::string& name, std::string_view owner,
                                const std::vector<std::string>& known) {
  at.fail(fmt::format("{} has no member {}{}{}", owner, in_quotes(name), did_you_mean(name, known),
                      at.is == token::type::quoted ? " A string takes single quotes." : ""),
          errc::unknown_member);
}

place step(lowering& within, const place& from, query::selector choice) {
  place next;
  if (const auto* name = std::get_if<std::string>(&choice)) {
    next = {nullptr, from.schema.member(*name), from.written + "." + *name};
  } else {
    next = {nullptr, from.schema.element(),
            fmt::format("{}[{}]", from.written, std::get<std::int64_t>(choice))};
  }
  const auto* before = from.tree->as<query::path>();
  auto steps = before != nullptr ? *before : query::path{from.tree};
  steps.segments.push_back({{std::move(choice)}});
  steps.text = next.written;
  within.context.spend(steps.text.size() + steps.segments.size() * sizeof(query::selector),
                       from.tree->doc_path);
  next.tree = within.context.make(std::move(steps), from.tree->doc_path);
  return next;
}

place step_to_member(lowering& within, const place& from, const std::string& name,
                     const token& at) {
  if (!from.schema.declares(name) && !from.schema.takes_any_name())
    refuse_member(at, name, from.written, from.schema.member_names());
  return step(within, from, name);
}

place row_of(lowering& within, const table& from, const token& at) {
  return {within.make(from.row, at), from.schema, from.name};
}

// In a JSON Pointer, digits may be a member's name or an element's position.
place follow_pointer(lowering& within, place reached, const pointer& path, const token& at) {
  for (const auto& name : path) {
    auto next = step(within, reached, name);
    std::int64_t index = 0;
    const auto [end, failure] = std::from_chars(name.data(), name.data() + name.size(), index);
    if (failure == std::errc{} && end == name.data() + name.size())
      next.tree = within.apply(query::builtin("$coalesce"),
                               {next.tree, step(within, reached, index).tree}, at);
    reached = std::move(next);
  }
  return reached;
}

place allocated_key(lowering& within, const place& row, const collection_model& model,
                    const token& at) {
  static const json::value integer{{"type", "integer"}};
  static const json::value text{{"type", "string"}};
  note_attached_key(within.context.compiled);
  auto steps = *step(within, row, std::string{attached_key}).tree->as<query::path>();
  const auto written = steps.text = fmt::format("{}.{}", row.written, key_column);
  const auto key = within.make(std::move(steps), at);
  // A view's key may have parts, and the call keeps a path to one from passing for a stored member.
  if (model.is_view()) return {within.wrap(present, key), shape{}, written};
  return {key, shape{model.key_type == column_type::integer ? integer : text}, written};
}

place key_of(lowering& within, const table& from, const token& at) {
  const auto row = row_of(within, from, at);
  const auto written = fmt::format("{}.{}", from.name, key_column);
  if (from.key) return {from.key, shape{}, written};
  if (from.model == nullptr)
    at.fail(fmt::format("{} has no {} here; a subquery has one only if it selects it", from.name,
                        key_column),
            errc::unknown_member);
  const auto& model = *from.model;
  if (!holds_key(model)) return allocated_key(within, row, model, at);
  if (model.is_collection()) return follow_pointer(within, row, model.key_path, at);
  query::object_of parts;
  for (const auto& name : key_members(model))
    parts.members.emplace_back(name, step(within, row, name).tree);
  if (parts.members.size() == 1) return step(within, row, parts.members.front().first);
  // The row that a left join lacks has no key.
  const auto exists = within.wrap(is_not_null, parts.members.front().second);
  return {within.apply(query::builtin("$if"), {exists, within.make(std::move(parts), at)}, at),
          row.schema, written};
}

bool has_column(const table& from, const std::string& name) {
  return from.schema.declares(name) || (name == key_column && (from.model != nullptr || from.key));
}

place column_of(lowering& within, const table& from, const std::string& name, const token& at) {
  if (name == key_column && !from.schema.declares(name)) return key_of(within, from, at);
  return step_to_member(within, row_of(within, from, at), name, at);
}

term as_term(lowering& within, const place& reached) {
  const auto& schema = reached.schema;
  auto time =
      within.context.options.times_as_text ? value_kind::any : relational::declared_time(schema);
  if (schema.has_format(timestamp_format)) time = value_kind::timestamp;
  if (schema.has_format(interval_format)) return {reached.tree, value_kind::interval, true};
  if (!is_time(time)) return {reached.tree, relational::declared_type(schema), true};
  const auto as_time =
      relational::call_expr("#time if spelled", {relational::column_expr(0, time)});
  return {within.context.make(scalar_call(member_time, as_time, {reached.tree}),
                              reached.tree->doc_path),
          time, true, reached.tree};
}

const table* find_table(const level& select, const token& name) {
  const auto folded = ascii_lower(name.name());
  const auto found = std::ranges::find_if(
      select.tables, [&](const table& each) { return ascii_lower(each.name) == folded; });
  return found == select.tables.end() ? nullptr : &*found;
}

// The one table that declares the name or, if `or_might`, that might have it.
const table* find_owner(const level& select, const token& name, bool or_might,
                        std::size_t count = SIZE_MAX) {
  const auto member = name.name();
  const table* found = nullptr;
  for (std::size_t i = 0; i < std::min(count, select.tables.size()); ++i) {
    const auto& each = select.tables[i];
    if (each.needs_name || each.merged.contains(member) ||
        !(or_might ? each.schema.takes_any_name() : has_column(each, member)))
      continue;
    if (found != nullptr)
      name.fail(fmt::format("{0} could be in either of two tables; write {1}.{0} or {2}.{0}",
                            name.text, found->name, each.name));
    found = &each;
  }
  return found;
}

[[noreturn]] void refuse_name(const level* select, const token& name, bool qualifies) {
  std::vector<std::string> tables;
  std::vector<std::string> known;
  for (; select != nullptr; select = select->outer) {
    for (const auto& each : select->tables) {
      if (each.needs_name) {
        if (qualifies) known.push_back(each.name);
        continue;
      }
      tables.push_back(each.name);
      std::ranges::copy(each.schema.member_names(), std::back_inserter(known));
    }
    for (const auto& each : select->columns)
      if (each.aliased && select->sees_aliases) known.push_back(each.name);
  }
  if (tables.empty())
    name.fail(fmt::format("{} names nothing here; add FROM, or write a string in single quotes",
                          name.text),
              errc::unknown_member);
  if (qualifies) known.insert(known.end(), tables.begin(), tables.end());
  refuse_member(name, name.name(), fmt::format("{}", fmt::join(tables, " or ")), known);
}

bool is_group_key(lowering& within, const table& owner, const token& name) {
  const auto member = member_of(within, owner, name.name(), name).tree;
  return std::ranges::any_of(within.current->group->keys, [&](const query::binding& key) {
    return same_tree(*key.value->as<query::call>()->args.front(), *member);
  });
}

// The column that a bare name stands for. As in SQLite a member comes first, where one is known.
const column* alias_for(lowering& within, const token& name) {
  const auto& select = *within.current;
  const auto* aliased = select.sees_aliases ? column_named(select, name.name()) : nullptr;
  if (aliased == nullptr || !aliased->aliased) return nullptr;
  const auto* owner = find_owner(select, name, false);
  const auto might_have = [](const table& each) { return each.schema.takes_any_name(); };
  if (aliased->source.contains(is_aggregate_call)) {
    // A member that is no group key would be an error, so the aggregate is what is meant.
    if (select.forbids_aggregates.empty())
      return owner != nullptr && is_group_key(within, *owner, name) ? nullptr : aliased;
    return owner != nullptr || std::ranges::any_of(select.tables, might_have) ? nullptr : aliased;
  }
  const bool mentioned = aliased->source.contains([&](ast node) {
    return node.kind() == "ColumnRef" && within.text.names_in(node).back()->name() == name.name();
  });
  if (owner != nullptr || mentioned) return nullptr;
  if (select.forbids_aggregates == "WHERE" && std::ranges::any_of(select.tables, might_have))
    name.fail(fmt::format(
        "{} may be a member or the alias; put its table's name before it, or repeat the "
        "expression",
        name.text));
  return aliased;
}

// Resolves the first name, or the first two if one is a table's. Returns how many it took.
std::pair<place, std::size_t> resolve(lowering& within, std::span<const token* const> names) {
  const auto& first = *names.front();
  const auto member = [&](level& select, const table& owner, std::size_t index) {
    for (auto* inner = within.current; inner != &select; inner = inner->outer)
      inner->reads_outer = true;
    const auto& name = *names[index];
    return std::pair{column_of(within, owner, name.name(), name), index + 1};
  };
  for (auto* select = within.current; select != nullptr && names.size() > 1; select = select->outer)
    if (const auto* named = find_table(*select, first)) return member(*select, *named, 1);
  // As in `old IS NULL`.
  if (const auto* named = find_table(*within.current, first);
      named != nullptr && named->needs_name && !named->schema.declares(first.name()))
    return {row_of(within, *named, first), 1};
  for (auto* select = within.current; select != nullptr; select = select->outer)
    for (const bool or_might : {false, true})
      if (const auto* owner = find_owner(*select, first, or_might))
        return member(*select, *owner, 0);
  refuse_name(within.current, first, names.size() > 1);
}

place follow(lowering& within, ast node) {
  if (node.kind() == "ColumnRef") {
    const auto names = within.text.names_in(node);
    if (names.back()->spells("*")) within.refuse(node, "* within an expression", "name a member");
    auto [reached, taken] = resolve(within, names);
    for (const auto* name : std::span{names}.subspan(taken))
      reached = step_to_member(within, reached, name->name(), *name);
    return reached;
  }
  auto reached = follow(within, node["arg"]);
  const auto names = within.text.names_in(node);
  auto name = names.begin();
  for (const auto part : node["indirection"].items()) {
    if (part.kind() == "String") {
      reached = step_to_member(within, reached, (*name)->name(), **name);
      ++name;
      continue;
    }
    const bool is_index = part["uidx"].kind() == "A_Const" && !part["is_slice"];
    const auto index = is_index
                           ? to_int64(lower(within, part["uidx"]).tree->as<query::literal>()->value)
                           : std::nullopt;
    if (!index)
      within.refuse(node, "this selector", "take an element with a whole number, as in tags[0]");
    reached = step(within, reached, *index);
  }
  return reached;
}

}  // namespace

term member_of(lowering& within, const table& from, const std::string& name, const token& at) {
  return as_term(within, column_of(within, from, name, at));
}

const table& table_named(const lowering& within, const token& name) {
  if (const auto* found = find_table(*within.current, name)) return *found;
  std::vector<std::string> known;
  known.reserve(within.current->tables.size());
  for (const auto& each : within.current->tables) known.push_back(each.name);
  name.fail(fmt::format("FROM names no table {}{}", name.text, did_you_mean(name.name(), known)));
}

const table& table_with(const lowering& within, const token& name, std::size_t count) {
  for (const bool or_might : {false, true})
    if (const auto* owner = find_owner(*within.current, name, or_might, count)) return *owner;
  const auto& last = within.current->tables[count - 1];
  refuse_member(name, name.name(), last.name, last.schema.member_names());
}

const column* column_named(const level& select, const std::string& name) {
  auto found = std::ranges::find(select.columns, name, &column::name);
  if (found == select.columns.end())
    found = std::ranges::find_if(select.columns, [folded = ascii_lower(name)](const column& each) {
      return each.aliased && each.name.size() == folded.size() && ascii_lower(each.name) == folded;
    });
  return found == select.columns.end() ? nullptr : &*found;
}

term lower_reference(lowering& within, ast node) {
  if (node.kind() == "ColumnRef" && node["fields"].items().size() == 1)
    if (const auto* aliased = alias_for(within, within.text.at(node)))
      return lower_column(within, *aliased);
  return as_term(within, follow(within, node));
}

term lower_column(lowering& within, const column& which) {
  if (which.from != nullptr) return member_of(within, *which.from, which.name, *which.at);
  const setting members_only{within.current->sees_aliases, false};
  return lower(within, which.source);
}

}  // namespace millrace::select
