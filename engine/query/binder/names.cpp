// What a name stands for: a column, a member within one, or an alias.
#include <charconv>

#include "engine/documents/keys.hpp"
#include "engine/query/binder/binder.hpp"
#include "engine/query/sql/key.hpp"
#include "engine/text.hpp"

namespace millrace::relational {
namespace {

using reading = stored_column::reading;

// A value and what its schema says, while a path is followed into it. Within a stored document it
// has a `source`, and only the end of the path is ever read.
struct place {
  term bound;
  std::optional<std::size_t> source;
  member_path path;
  shape schema;
  std::string written;
};

[[noreturn]] void refuse_member(const token& at, const std::string& name, std::string_view owner,
                                const std::vector<std::string>& known) {
  at.fail(fmt::format("{} has no member {}{}{}", owner, select::in_quotes(name),
                      did_you_mean(name, known),
                      at.is == token::type::quoted ? " A string takes single quotes." : ""),
          errc::unknown_member);
}

expr read_stored(binder& in, const place& from, reading how, type known, const token& at) {
  auto& columns = in.made.sources[*from.source].columns;
  auto found = std::ranges::find_if(
      columns, [&](const stored_column& one) { return one.how == how && one.path == from.path; });
  if (found == columns.end()) found = columns.insert(found, {in.made.new_column(), how, from.path});
  return finish({.is = expression::form::column,
                 .result = known,
                 .index = found->id,
                 .name = from.written,
                 .place = at.place()});
}

term read(binder& in, const place& reached, const token& at) {
  if (!reached.source) return reached.bound;
  const auto items = reached.schema.element();
  term stored{read_stored(in, reached, reading::member, declared_type(reached.schema), at), nullptr,
              true, is_time(declared_time(items)) ? declared_time(items) : declared_type(items)};
  if (const auto time = declared_time(reached.schema); is_time(time))
    stored.spelling = std::exchange(stored.tree, read_stored(in, reached, reading::time, time, at));
  return stored;
}

place step(place from, const member_path::value_type& choice) {
  const auto* name = std::get_if<std::string>(&choice);
  from.schema = name != nullptr ? from.schema.member(*name) : from.schema.element();
  from.written += name != nullptr ? "." + *name : fmt::format("[{}]", std::get<1>(choice));
  from.path.push_back(choice);
  if (from.source) return from;
  const auto key =
      constant_expr(name != nullptr ? value::text(*name) : value::integer(std::get<1>(choice)));
  from.bound = as_element(call_expr("->", {from.bound.as_stored(), key}),
                          name != nullptr ? type::any : from.bound.element);
  from.bound.is_column = true;
  return from;
}

place step_to_member(place from, const std::string& name, const token& at) {
  if (!from.schema.declares(name) && !from.schema.takes_any_name())
    refuse_member(at, name, from.written, from.schema.member_names());
  return step(std::move(from), name);
}

place row_of(const table& from) {
  return {{}, from.source, {}, from.schema, from.name};
}

// In a JSON Pointer, digits may be a member's name or an element's position.
place follow_pointer(binder& in, place reached, const pointer& path, const token& at) {
  for (const auto& name : path) {
    auto next = step(reached, name);
    std::int64_t index = 0;
    const auto [end, failure] = std::from_chars(name.data(), name.data() + name.size(), index);
    if (failure == std::errc{} && end == name.data() + name.size())
      next = {{coalesce_expr({read(in, next, at).tree, read(in, step(reached, index), at).tree})},
              {},
              {},
              {},
              next.written};
    reached = std::move(next);
  }
  return reached;
}

place key_of(binder& in, const table& from, const token& at) {
  auto row = row_of(from);
  const auto& model = *in.made.sources[*from.source].model;
  const auto written = fmt::format("{}.{}", from.name, select::key_column);
  if (!holds_key(model)) {
    row.written = written;
    const auto known = model.is_view()                          ? type::any
                       : model.key_type == column_type::integer ? type::integer
                                                                : type::text;
    return {{read_stored(in, row, reading::key, known, at), nullptr, true}, {}, {}, {}, written};
  }
  if (model.is_collection()) return follow_pointer(in, row, model.key_path, at);
  const auto names = key_members(model);
  if (names.size() == 1) return step(row, names.front());
  std::vector<expr> parts;
  for (const auto& name : names)
    parts.insert(parts.end(),
                 {constant_expr(value::text(name)), read(in, step(row, name), at).as_stored()});
  // The row that a left join lacks has no key.
  const auto key =
      choice_expr({call_expr("is not null", {parts[1]}), call_expr("json_build_object", parts)});
  return {{key}, {}, {}, row.schema, written};
}

bool has_column(const table& from, const std::string& name) {
  return from.declares(name) || (name == select::key_column && from.source);
}

// The error for an ungrouped column names the place where it is read.
term read_at(term column, const std::string& written, const token& at) {
  for (auto* tree : {&column.tree, &column.spelling}) {
    if (!*tree || !as_column(*tree)) continue;
    auto placed = **tree;
    placed.name = written;
    placed.place = at.place();
    *tree = finish(std::move(placed));
  }
  column.is_column = true;
  return column;
}

place place_of(binder& in, const table& from, const std::string& name, const token& at) {
  const auto found = std::ranges::find(from.columns, name, &attribute::name);
  if (from.source && found == from.columns.end())
    return name == select::key_column && !from.declares(name)
               ? key_of(in, from, at)
               : step_to_member(row_of(from), name, at);
  const auto written = from.name.empty() ? name : from.name + "." + name;
  if (found != from.columns.end()) return {read_at(found->bound, written, at), {}, {}, {}, written};
  if (name == select::key_column)
    at.fail(
        fmt::format("{} has no {} here; a subquery has one only if it selects it", from.name, name),
        errc::unknown_member);
  std::vector<expr> candidates;
  for (const auto& rest : from.rests)
    if (rest.takes_any_name)
      candidates.push_back(step({read_at({rest.members}, written, at)}, name).bound.tree);
  if (candidates.empty()) refuse_member(at, name, from.name, from.column_names());
  return {{coalesce_expr(std::move(candidates)), nullptr, true}, {}, {}, {}, written};
}

const table* find_table(const scope& select, const token& name) {
  const auto folded = ascii_lower(name.name());
  const auto found = std::ranges::find_if(
      select.tables, [&](const table& each) { return ascii_lower(each.name) == folded; });
  return found == select.tables.end() || select.hides_tables ? nullptr : &*found;
}

// The one table that declares the name or, if `or_might`, that might have it.
std::optional<std::size_t> find_owner(const scope& select, const token& name, bool or_might,
                                      std::size_t first = 0, std::size_t end = SIZE_MAX) {
  const auto member = name.name();
  std::optional<std::size_t> found;
  for (auto i = first; i < std::min(end, select.tables.size()) && !select.hides_tables; ++i) {
    const auto& each = select.tables[i];
    if (each.merged.contains(member) ||
        !(or_might ? each.takes_any_name() : has_column(each, member)))
      continue;
    if (found)
      name.fail(fmt::format("{0} could be in either of two tables; write {1}.{0} or {2}.{0}",
                            name.text, select.tables[*found].name, each.name));
    found = i;
  }
  return found;
}

[[noreturn]] void refuse_name(const scope* select, const token& name, bool qualifies) {
  std::vector<std::string> tables;
  std::vector<std::string> known;
  for (; select != nullptr; select = select->outer) {
    for (const auto& each : select->tables) {
      if (select->hides_tables && name.folds_to(ascii_lower(each.name)))
        name.fail(fmt::format("a subquery in FROM sees {} only after the word LATERAL", name.text),
                  errc::unknown_member);
      if (select->hides_tables) continue;
      if (!each.name.empty()) tables.push_back(each.name);
      std::ranges::copy(each.column_names(), std::back_inserter(known));
    }
    for (const auto& each : select->items)
      if (each.aliased && select->sees_aliases) known.push_back(each.name);
  }
  if (tables.empty() && known.empty())
    name.fail(fmt::format("{} names nothing here; add FROM, or write a string in single quotes",
                          name.text),
              errc::unknown_member);
  if (qualifies) known.insert(known.end(), tables.begin(), tables.end());
  refuse_member(name, name.name(),
                tables.empty() ? "the result" : fmt::format("{}", fmt::join(tables, " or ")),
                known);
}

bool is_group_key(binder& in, std::size_t owner, const token& name) {
  const auto member = column_of(in, in.current->tables[owner], name.name(), name);
  return std::ranges::any_of(in.current->group_keys,
                             [&](const term& key) { return same(key.tree, member.tree); });
}

// A table's name alone is its whole row, as in `json_agg(t)`.
place whole_row(binder& in, const table& from, const token& at) {
  std::vector<expr> parts;
  for (const auto& name : from.column_names())
    parts.insert(parts.end(),
                 {constant_expr(value::text(name)), column_of(in, from, name, at).as_stored()});
  auto row = call_expr("json_build_object", std::move(parts));
  for (const auto& rest : rests_of(in, from))
    row = coalesce_expr({call_expr("json ||", {row, rest.members}), row});
  return {{row}, {}, {}, {}, from.name};
}

// Resolves the first name, or the first two if one is a table's. Returns how many it took.
std::pair<place, std::size_t> resolve(binder& in, std::span<const token* const> names) {
  const auto& first = *names.front();
  for (auto* select = in.current; select != nullptr && names.size() > 1; select = select->outer)
    if (const auto* named = find_table(*select, first);
        named != nullptr && (!named->is_one_value || named->declares(names[1]->name())))
      return {place_of(in, *named, names[1]->name(), *names[1]), 2};
  for (auto* select = in.current; select != nullptr; select = select->outer) {
    if (const auto* named = find_table(*select, first); named != nullptr && named->is_one_value)
      return {place_of(in, *named, named->columns[0].name, first), 1};
    for (const bool or_might : {false, true})
      if (const auto owner = find_owner(*select, first, or_might))
        return {place_of(in, select->tables[*owner], first.name(), first), 1};
  }
  for (auto* select = in.current; select != nullptr; select = select->outer)
    if (const auto* named = find_table(*select, first)) return {whole_row(in, *named, first), 1};
  refuse_name(in.current, first, names.size() > 1);
}

place subscript(binder& in, const place& from, ast part, ast whole) {
  if (part["is_slice"])
    in.refuse(whole, "a slice", "take an element, as in tags[0], or use unnest");
  const auto index = bind_value(in, part["uidx"]).tree;
  const bool from_one = !from.source && from.bound.result() == type::array;
  if (index->is == expression::form::constant && !from_one) {
    if (index->constant.is_text()) return step(from, std::string{index->constant.bytes()});
    if (index->constant.type() == kind::integer) return step(from, index->constant.bits());
  }
  const auto array = read(in, from, in.at(whole));
  return {as_element(call_expr(from_one ? "#element" : "->", {array.as_stored(), index},
                               in.at(whole).place()),
                     array.element),
          {},
          {},
          {},
          from.written + "[]"};
}

place follow(binder& in, ast node) {
  if (node.kind() == "ColumnRef") {
    const auto names = in.text.names_in(node);
    if (names.back()->spells("*") && names.size() == 2)
      return whole_row(in, table_named(in, *names[0]), *names[0]);
    if (names.back()->spells("*")) in.refuse(node, "* within an expression", "name a member");
    if (names.size() > query::max_height)
      names[0]->fail(fmt::format("a path may have {} names", query::max_height),
                     errc::query_too_deep);
    auto [reached, taken] = resolve(in, names);
    for (const auto* name : std::span{names}.subspan(taken))
      reached = step_to_member(std::move(reached), name->name(), *name);
    return reached;
  }
  if (node.kind() != "A_Indirection") return {bind_value(in, node), {}, {}, {}, "this value"};
  auto reached = follow(in, node["arg"]);
  const auto names = in.text.names_in(node);
  const auto parts = node["indirection"].items();
  if (parts.size() > query::max_height)
    in.at(node).fail(fmt::format("a path may have {} steps", query::max_height),
                     errc::query_too_deep);
  auto name = names.begin();
  for (const auto part : parts) {
    if (part.kind() == "A_Star") in.refuse(node, "* after a member", "select the member itself");
    if (part.kind() == "String") {
      reached = step_to_member(std::move(reached), (*name)->name(), **name);
      ++name;
    } else {
      reached = subscript(in, reached, part, node);
    }
  }
  return reached;
}

}  // namespace

type declared_type(const shape& schema) {
  const auto types = schema.types();
  const bool numeric = types.integer || types.number || types.boolean;
  const bool structured = types.array || types.object;
  if (!schema.is_typed() || int{numeric} + int{structured} + int{types.string} != 1)
    return type::any;
  if (structured) return type::json;
  if (types.string) return type::text;
  return types.number ? type::number : types.integer ? type::integer : type::boolean;
}

type declared_time(const shape& schema) {
  if (schema.has_format("date-time")) return type::timestamptz;
  return schema.has_format("date") ? type::date : type::any;
}

bool table::declares(const std::string& column) const {
  return (source && schema.declares(column)) ||
         std::ranges::count(columns, column, &attribute::name) > 0;
}

bool table::takes_any_name() const {
  return source ? schema.takes_any_name()
                : std::ranges::any_of(rests, &rest_of_row::takes_any_name);
}

std::vector<std::string> table::column_names() const {
  auto names = schema.member_names();
  for (const auto& column : columns) names.push_back(column.name);
  return names;
}

term column_of(binder& in, const table& from, const std::string& name, const token& at) {
  return read(in, place_of(in, from, name, at), at);
}

std::vector<rest_of_row> rests_of(binder& in, const table& from) {
  if (!from.source || from.schema.is_closed()) return from.rests;
  auto row = row_of(from);
  row.written = std::string{"*"};
  return {{read_stored(in, row, reading::rest, type::json, in.at(in.text.root())),
           {},
           from.schema.takes_any_name()}};
}

const table& table_named(const binder& in, const token& name) {
  for (const auto* select = in.current; select != nullptr; select = select->outer)
    if (const auto* found = find_table(*select, name)) return *found;
  std::vector<std::string> known;
  known.reserve(in.current->tables.size());
  for (const auto& each : in.current->tables) known.push_back(each.name);
  name.fail(fmt::format("FROM names no table {}{}", name.text, did_you_mean(name.name(), known)));
}

std::size_t table_with(const binder& in, const token& name, std::size_t first, std::size_t end) {
  for (const bool or_might : {false, true})
    if (const auto owner = find_owner(*in.current, name, or_might, first, end)) return *owner;
  const auto& last = in.current->tables[end - 1];
  refuse_member(name, name.name(), last.name, last.column_names());
}

const select_item* item_named(const scope& select, const std::string& name) {
  auto found = std::ranges::find(select.items, name, &select_item::name);
  if (found == select.items.end())
    found =
        std::ranges::find_if(select.items, [folded = ascii_lower(name)](const select_item& each) {
          return each.aliased && each.name.size() == folded.size() &&
                 ascii_lower(each.name) == folded;
        });
  return found == select.items.end() ? nullptr : &*found;
}

const select_item* alias_for(binder& in, const token& name) {
  const auto& select = *in.current;
  const auto* aliased = select.sees_aliases ? item_named(select, name.name()) : nullptr;
  if (aliased == nullptr || !aliased->aliased) return nullptr;
  const auto owner = find_owner(select, name, false);
  const bool might_be_member = std::ranges::any_of(select.tables, &table::takes_any_name);
  if (aliased->written.contains(is_aggregate_call)) {
    // A member that is no group key would be an error, so the aggregate is what is meant.
    if (select.forbids_aggregates.empty())
      return owner && is_group_key(in, *owner, name) ? nullptr : aliased;
    return owner || might_be_member ? nullptr : aliased;
  }
  const bool mentioned = aliased->written.contains([&](ast node) {
    return node.kind() == "ColumnRef" && in.text.names_in(node).back()->name() == name.name();
  });
  if (owner || mentioned) return nullptr;
  if (select.forbids_aggregates == "WHERE" && might_be_member)
    name.fail(fmt::format(
        "{} may be a member or the alias; put its table's name before it, or repeat the expression",
        name.text));
  return aliased;
}

term bind_reference(binder& in, ast node) {
  if (node.kind() == "ColumnRef" && node["fields"].items().size() == 1)
    if (const auto* aliased = alias_for(in, in.at(node))) return bind_item(in, *aliased);
  return read(in, follow(in, node), in.at(node));
}

term bind_item(binder& in, const select_item& item) {
  if (item.bound.tree) return item.bound;
  const setting members_only{in.current->sees_aliases, false};
  return bind_value(in, item.written);
}

}  // namespace millrace::relational
