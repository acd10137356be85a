#include <algorithm>

#include <fmt/format.h>

#include "engine/json/writer.hpp"
#include "engine/query/compiler/context.hpp"
#include "engine/query/operators/hosted.hpp"
#include "engine/text.hpp"

namespace millrace::query {
namespace {

constexpr auto flwor_keys = std::to_array<std::string_view>(
    {"$fold", "$for", "$let", "$as", "$where", "$groupby", "$orderby", "$count", "$return"});
constexpr auto quantifier_keys = std::to_array<std::string_view>({"$some", "$every", "$satisfies"});

bool has(std::span<const std::string_view> names, std::string_view name) {
  return std::ranges::find(names, name) != names.end();
}

bool is_operator_key(const json::key_value_pair& member) {
  return member.key().starts_with('$');
}

expr constant(context& within, const json::value& value, const std::string& at) {
  return within.make(literal{json::value(value, json::storage_ptr{})}, at);
}

std::vector<expr> compile_list(context& within, const json::array& list, const std::string& at,
                               std::size_t from = 0, std::size_t to = SIZE_MAX) {
  std::vector<expr> compiled;
  for (auto i = from; i < std::min(to, list.size()); ++i)
    compiled.push_back(compile_expression(within, list[i], within.child(at, i)));
  return compiled;
}

const json::array& operand_list(std::string_view name, arity takes, const json::value& source,
                                const std::string& at) {
  const auto* list = source.if_array();
  if (list != nullptr && list->size() >= takes.least && list->size() <= takes.most) return *list;
  const auto count = takes.least == takes.most  ? fmt::format("{}", takes.least)
                     : takes.most == any_number ? fmt::format("{} or more", takes.least)
                                                : fmt::format("{} to {}", takes.least, takes.most);
  malformed(
      fmt::format("{} takes an array of {} operands, but got {}", name, count, excerpt(source)),
      at);
}

// Where a single-key phrase is, and what it holds.
struct site {
  context& within;
  std::string_view name;
  const json::value& operand;
  const std::string& at;
  std::string operand_at;

  const json::array& list(arity takes) const {
    return operand_list(name, takes, operand, operand_at);
  }

  std::vector<expr> operands(arity takes) const {
    if (takes.bare) return {compile_expression(within, operand, operand_at)};
    return compile_list(within, list(takes), operand_at);
  }
};

expr compile_const(const site& here) {
  return constant(here.within, here.operand, here.at);
}

expr compile_map(const site& here) {
  std::vector<expr> parts;
  for (const auto& pair : here.list({0, any_number})) {
    const auto pair_at = here.within.child(here.operand_at, parts.size() / 2);
    for (auto& part :
         compile_list(here.within, operand_list("a $map pair", {2}, pair, pair_at), pair_at))
      parts.push_back(std::move(part));
  }
  return here.within.apply(map_constructor, std::move(parts), here.at);
}

expr compile_call(const site& here) {
  const auto& functions = registry_of(here.within).functions();
  const auto* list = here.operand.if_array();
  if (list == nullptr || list->empty() || !list->front().is_string())
    fail(errc::query_unknown_function, R"($call is written ["name", argument, ...])",
         here.operand_at);
  const std::string name{list->front().get_string()};
  here.within.options.require_admitted(name_kind::function, name, here.operand_at);
  const auto found = functions.find(name);
  if (found == functions.end())
    fail(errc::query_unknown_function,
         fmt::format("no function {} is registered{}", excerpt(list->front()),
                     did_you_mean(name, names_in(functions))),
         here.operand_at);
  return here.within.make(
      function_call(name, found->second, compile_list(here.within, *list, here.operand_at, 1)),
      here.at);
}

expr compile_schema_test(const site& here) {
  const auto& list = here.list({2});
  auto tested = compile_list(here.within, list, here.operand_at, 0, 1).front();
  auto check = compile_schema(here.within, list[1], here.operand_at);
  const auto make = here.name == "$valid" ? valid_call : assert_call;
  return here.within.make(make(std::move(tested), std::move(check)), here.at);
}

// The fourth operand is data, and becomes a literal.
expr compile_time_bucket(const site& here) {
  const auto& op = builtin(here.name);
  const auto& list = here.list(op.takes);
  auto args = compile_list(here.within, list, here.operand_at, 0, 3);
  if (list.size() > 3)
    args.push_back(constant(here.within, list[3], here.within.child(here.operand_at, 3)));
  return here.within.apply(op, std::move(args), here.at);
}

// The phrases whose operands are not all expressions.
const auto& special_forms() {
  static const std::map<std::string, expr (*)(const site&), std::less<>> forms{
      {"$const", compile_const},        {"$map", compile_map},
      {"$call", compile_call},          {"$valid", compile_schema_test},
      {"$assert", compile_schema_test}, {"$time-bucket", compile_time_bucket},
  };
  return forms;
}

void check_known(const context& within, std::string_view key, const std::string& at) {
  const auto& registered = registry_of(within).operators();
  if (is_reserved_name(key) || registered.contains(key)) return;
  auto known = operator_names();
  known.insert(known.end(), flwor_keys.begin(), flwor_keys.end());
  known.insert(known.end(), quantifier_keys.begin(), quantifier_keys.end());
  for (const auto& more : {names_in(special_forms()), names_in(registered)})
    known.insert(known.end(), more.begin(), more.end());
  fail(errc::query_unknown_operator,
       fmt::format("there is no operator or clause {}{}", excerpt(json::value(key)),
                   did_you_mean(key, known)),
       at);
}

expr compile_operator(const site& here) {
  if (here.name != "$const" && here.name != "$call")
    here.within.compiled.operators.emplace(here.name);
  if (const auto special = special_forms().find(here.name); special != special_forms().end())
    return special->second(here);
  if (const auto* op = find_operator(here.name))
    return here.within.apply(*op, here.operands(op->takes), here.at);
  const auto& [name, entry] = *registry_of(here.within).operators().find(here.name);
  auto applied = registered_call(name, entry);
  applied.args = here.operands(applied.op->takes);
  return here.within.make(std::move(applied), here.at);
}

expr compile_phrase(context& within, const json::object& source, const std::string& at) {
  for (const auto& member : source) check_known(within, member.key(), at);
  const auto has_any = [&](std::span<const std::string_view> keys) {
    return std::ranges::any_of(keys, [&](std::string_view key) { return source.contains(key); });
  };
  const auto& first = *source.begin();
  const bool counts = source.size() == 1 && first.key() == "$count";
  if (has_any(quantifier_keys)) {
    allow_only(source, quantifier_keys, at);
    return compile_quantifier(within, source, at);
  }
  if (has_any(flwor_keys) && !counts) {
    allow_only(source, flwor_keys, at);
    return compile_flwor(within, source, at);
  }
  if (source.size() > 1)
    malformed(R"(an object holds one operator; combine several with {"$and": [...]} or by nesting)",
              at);
  return compile_operator({within, first.key(), first.value(), at, within.child(at, first.key())});
}

expr compile_object(context& within, const json::object& source, const std::string& at) {
  if (!source.empty() && std::ranges::all_of(source, is_operator_key))
    return compile_phrase(within, source, at);
  if (std::ranges::any_of(source, is_operator_key))
    fail(errc::query_mixed_keys,
         "an object mixes $ keys with plain ones; move the operator into a member's value, or "
         "build members whose names start with $ with $map or $const",
         at);
  object_of object;
  for (const auto& member : source)
    object.members.emplace_back(
        member.key(), compile_expression(within, member.value(), within.child(at, member.key())));
  return within.make(std::move(object), at);
}

expr compile_root(context& within, const json::value& document) {
  const auto* envelope = document.if_object();
  if (envelope == nullptr || !std::ranges::all_of(*envelope, is_operator_key) ||
      !(envelope->contains("$query") || envelope->contains("$expr")))
    return compile_expression(within, document, "");
  const auto* version = envelope->if_contains("$query");
  if (version != nullptr && *version != "0.1")
    fail(errc::query_bad_version,
         fmt::format(R"(the only version is "0.1", not {})", excerpt(*version)), "/$query");
  if (version == nullptr || !envelope->contains("$expr") || envelope->size() != 2)
    malformed(R"(the envelope is written {"$query": "0.1", "$expr": ...})", "");
  return compile_expression(within, envelope->at("$expr"), "/$expr");
}

}  // namespace

bool is_reserved_name(std::string_view name) {
  return find_operator(name) != nullptr || special_forms().contains(name) ||
         has(flwor_keys, name) || has(quantifier_keys, name);
}

expr compile_expression(context& within, const json::value& source, const std::string& at) {
  const context::scope level{within, at, within.options.limits.depth};
  if (source.is_object()) return compile_object(within, source.get_object(), at);
  if (source.is_array())
    return within.make(array_of{compile_list(within, source.get_array(), at)}, at);
  if (!source.is_string() || !source.get_string().starts_with('$'))
    return constant(within, source, at);
  const std::string_view text = source.get_string();
  if (text.starts_with("$$")) return constant(within, json::value(text.substr(1)), at);
  return compile_path(within, text, at);
}

program compile(const json::value& document, const compile_options& options) {
  context within{options};
  within.compiled.root = compile_root(within, document);
  return std::move(within.compiled);
}

}  // namespace millrace::query
