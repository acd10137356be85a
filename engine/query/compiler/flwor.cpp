#include <set>

#include <fmt/format.h>

#include "engine/json/number.hpp"
#include "engine/json/writer.hpp"
#include "engine/query/compiler/context.hpp"
#include "engine/query/hoist.hpp"
#include "engine/query/operators/hosted.hpp"
#include "engine/text.hpp"

namespace millrace::query {
namespace {

constexpr auto loop_keys =
    std::to_array<std::string_view>({"$in", "$at", "$allowing-empty", "$window", "$size", "$step"});
constexpr auto order_keys =
    std::to_array<std::string_view>({"$key", "$dir", "$empty", "$collation"});

bool has_member(const json::value& value, std::initializer_list<std::string_view> names) {
  return value.is_object() && std::ranges::any_of(names, [&](std::string_view name) {
           return value.get_object().contains(name);
         });
}

// Whether an option that is one of two words is the second.
bool is_second(const json::value& word, std::string_view first, std::string_view second,
               const std::string& at) {
  if (!word.is_string() || (word.get_string() != first && word.get_string() != second))
    malformed(fmt::format(R"(write "{}" or "{}", not {})", first, second, excerpt(word)), at);
  return word.get_string() == second;
}

std::size_t positive(const json::value& value, const std::string& at) {
  const auto whole = to_int64(value);
  if (!whole || *whole < 1) malformed("write a positive whole number, not " + excerpt(value), at);
  return static_cast<std::size_t>(*whole);
}

class phrase_compiler {
public:
  phrase_compiler(context& within, const json::object& source, const std::string& at)
      : within_{within}, source_{source}, at_{at} {}

  expr flwor() {
    if (!source_.contains("$for") && !source_.contains("$let") && !source_.contains("$fold"))
      malformed("a phrase starts with $for, $let or $fold", at_);
    if (!source_.contains("$return")) malformed("a phrase ends with $return", at_);
    const auto accumulator = fold();
    each_binding("$for", &phrase_compiler::add_for);
    if (accumulator) within_.declare(*accumulator);
    each_binding("$let", &phrase_compiler::add_let);
    each_binding("$as", &phrase_compiler::add_assertion);
    if (source_.contains("$where")) clauses_.where = member(source_, "$where", at_);
    if (source_.contains("$groupby")) group();
    if (source_.contains("$orderby")) order();
    if (source_.contains("$count")) clauses_.counter = bind_named(source_, "$count", at_);
    clauses_.result = member(source_, "$return", at_);
    if (clauses_.group) hoist_aggregates(clauses_, within_.compiled);
    return within_.make(std::move(clauses_), at_);
  }

  expr quantifier() {
    if (source_.size() != 2 || !source_.contains("$satisfies"))
      malformed("write $some or $every, together with $satisfies", at_);
    const bool some = source_.contains("$some");
    each_binding(some ? "$some" : "$every", &phrase_compiler::add_plain_for);
    const auto test = member(source_, "$satisfies", at_);
    clauses_.where = some ? test : within_.apply(builtin("$not"), {test}, test->doc_path);
    clauses_.result = within_.make(literal{true}, at_);
    return within_.apply(builtin(some ? "$exists" : "$empty"),
                         {within_.make(std::move(clauses_), at_)}, at_);
  }

private:
  using adder = void (phrase_compiler::*)(const std::string&, const json::value&,
                                          const std::string&);

  void each_binding(std::string_view clause, adder add) {
    const auto* bindings = source_.if_contains(clause);
    if (bindings == nullptr) return;
    const auto at = within_.child(at_, clause);
    if (!bindings->is_object() || bindings->get_object().empty())
      malformed(fmt::format(R"({} is written {{"name": ...}}, with at least one name)", clause),
                at);
    for (const auto& entry : bindings->get_object())
      (this->*add)(entry.key(), entry.value(), within_.child(at, entry.key()));
  }

  expr member(const json::object& of, std::string_view name, const std::string& at) {
    return compile_expression(within_, of.at(name), within_.child(at, name));
  }

  expr plain(const json::value& value, const std::string& at) {
    if (has_member(value, {"$in", "$at"}))
      malformed("$in and $at belong only in a $for binding", at);
    return compile_expression(within_, value, at);
  }

  variable introduce(const std::string& name, cardinality count, const std::string& at) {
    if (!is_identifier(name))
      malformed(fmt::format("{} is no variable name; use letters, digits and _, with no $",
                            excerpt(json::value(name))),
                at);
    if (!names_.insert(name).second)
      fail(errc::query_duplicate_variable,
           fmt::format("this phrase binds \"{}\" twice; rename one", name), at);
    return {within_.compiled.new_slot(), name, count};
  }

  slot_id bind(const std::string& name, cardinality count, const std::string& at) {
    const auto& bound = tuple_.emplace(name, introduce(name, count, at)).first->second;
    within_.declare(bound);
    return bound.slot;
  }

  slot_id bind_named(const json::object& of, std::string_view key, const std::string& at) {
    const auto* name = of.at(key).if_string();
    const auto name_at = within_.child(at, key);
    if (name == nullptr) malformed(fmt::format("{} here takes a variable's name", key), name_at);
    return bind(std::string{*name}, cardinality::one, name_at);
  }

  std::optional<variable> fold() {
    each_binding("$fold", &phrase_compiler::add_accumulator);
    if (pending_.empty()) return std::nullopt;
    if (pending_.size() > 1) malformed("$fold binds one name", within_.child(at_, "$fold"));
    return std::exchange(pending_, {}).front();
  }

  void add_accumulator(const std::string& name, const json::value& value, const std::string& at) {
    pending_.push_back(introduce(name, cardinality::many, at));
    clauses_.fold = binding{pending_.back().slot, plain(value, at)};
  }

  for_binding loop_over(expr source) {
    const auto* whole = source->as<input>();
    if (whole != nullptr && within_.options.input != input_kind::value)
      return {.source =
                  within_.make(scan{whole->collection, within_.compiled.scans++}, source->doc_path),
              .unpacks = false};
    if (const auto* applied = source->as<call>(); applied && applied->op == &builtin("$range"))
      return {.source = within_.apply(counting_range, applied->args, source->doc_path)};
    return {.source = std::move(source)};
  }

  void add_plain_for(const std::string& name, const json::value& value, const std::string& at) {
    auto& loop = clauses_.fors.emplace_back(loop_over(plain(value, at)));
    loop.slot = bind(name, cardinality::one, at);
  }

  void add_for(const std::string& name, const json::value& value, const std::string& at) {
    if (!has_member(value, {"$in", "$at"})) return add_plain_for(name, value, at);
    const auto& options = value.get_object();
    allow_only(options, loop_keys, at);
    if (!options.contains("$in")) malformed("$at needs $in beside it", at);
    auto& loop = clauses_.fors.emplace_back(loop_over(member(options, "$in", at)));
    if (const auto* allowing = options.if_contains("$allowing-empty")) {
      if (!allowing->is_bool())
        malformed("write true or false", within_.child(at, "$allowing-empty"));
      loop.allowing_empty = allowing->get_bool();
    }
    loop.windows = window_of(options, at);
    const auto count = loop.allowing_empty ? cardinality::optional : cardinality::one;
    loop.slot = bind(name, loop.windows ? cardinality::many : count, at);
    if (options.contains("$at")) loop.position = bind_named(options, "$at", at);
  }

  std::optional<window> window_of(const json::object& options, const std::string& at) {
    const auto* kind = options.if_contains("$window");
    const auto* size = options.if_contains("$size");
    const auto* step = options.if_contains("$step");
    if (kind == nullptr && size == nullptr && step == nullptr) return std::nullopt;
    if (kind == nullptr || size == nullptr) malformed("a window needs both $window and $size", at);
    window shape{is_second(*kind, "tumbling", "sliding", within_.child(at, "$window")),
                 positive(*size, within_.child(at, "$size")), 1};
    if (step != nullptr)
      shape.step = positive(*step, within_.child(at, "$step"));
    else if (!shape.sliding)
      shape.step = shape.size;
    return shape;
  }

  void add_let(const std::string& name, const json::value& value, const std::string& at) {
    const auto bound = plain(value, at);
    clauses_.lets.push_back({bind(name, bound->count, at), bound});
  }

  void add_assertion(const std::string& name, const json::value& schema, const std::string& at) {
    const auto found = tuple_.find(name);
    if (found == tuple_.end())
      fail(errc::query_unknown_variable,
           fmt::format("$as names {}, which this phrase's $for and $let do not bind{}",
                       excerpt(json::value(name)), did_you_mean(name, names_in(tuple_))),
           at);
    clauses_.assertions.push_back(within_.make(
        assert_call(within_.make(found->second, at), compile_schema(within_, schema, at)), at));
  }

  void group() {
    clauses_.group.emplace();
    each_binding("$groupby", &phrase_compiler::add_key);
    for (const auto& [name, bound] : tuple_) within_.declare({bound.slot, name, cardinality::many});
    for (const auto& key : pending_) within_.declare(key);
  }

  void add_key(const std::string& name, const json::value& value, const std::string& at) {
    const auto key = plain(value, at);
    pending_.push_back(introduce(name, std::min(key->count, cardinality::optional), at));
    clauses_.group->keys.push_back({pending_.back().slot, key});
  }

  void order() {
    const auto& specs = source_.at("$orderby");
    const auto at = within_.child(at_, "$orderby");
    if (!specs.is_array()) return add_order(specs, at);
    if (specs.get_array().empty()) malformed("$orderby needs at least one key", at);
    for (const auto& spec : specs.get_array())
      add_order(spec, within_.child(at, clauses_.order.size()));
  }

  void add_order(const json::value& value, const std::string& at) {
    auto& spec = clauses_.order.emplace_back(order_spec{.doc_path = at});
    if (!has_member(value, {"$key", "$dir", "$collation"})) {
      spec.key = compile_expression(within_, value, at);
      return;
    }
    const auto& options = value.get_object();
    allow_only(options, order_keys, at);
    if (!options.contains("$key")) malformed("say what to order by with $key", at);
    spec.key = member(options, "$key", at);
    if (const auto* word = options.if_contains("$dir"))
      spec.descending = is_second(*word, "asc", "desc", within_.child(at, "$dir"));
    if (const auto* word = options.if_contains("$empty"))
      spec.empty_greatest = is_second(*word, "least", "greatest", within_.child(at, "$empty"));
    if (const auto* name = options.if_contains("$collation"))
      spec.collation = collation(*name, within_.child(at, "$collation"));
  }

  query_collation collation(const json::value& value, const std::string& at) {
    if (!value.is_string()) malformed("$collation takes the name of a registered collation", at);
    const std::string name{value.get_string()};
    within_.options.require_admitted(name_kind::collation, name, at);
    const auto& known = registry_of(within_).collations();
    if (!known.contains(name))
      fail(errc::query_unknown_function,
           fmt::format("no collation {} is registered{}", excerpt(value),
                       did_you_mean(name, names_in(known))),
           at);
    return known.at(name);
  }

  context& within_;
  const json::object& source_;
  const std::string& at_;
  phrase clauses_;
  std::set<std::string> names_;
  std::map<std::string, variable> tuple_;
  std::vector<variable> pending_;  // Bound, but not in scope until their clause ends.
};

}  // namespace

bool is_option_name(std::string_view name) {
  return name == "$query" || name == "$expr" || std::ranges::count(loop_keys, name) > 0 ||
         std::ranges::count(order_keys, name) > 0;
}

expr compile_flwor(context& within, const json::object& source, const std::string& at) {
  return phrase_compiler{within, source, at}.flwor();
}

expr compile_quantifier(context& within, const json::object& source, const std::string& at) {
  return phrase_compiler{within, source, at}.quantifier();
}

}  // namespace millrace::query
