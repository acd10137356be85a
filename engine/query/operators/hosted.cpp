#include "engine/query/operators/hosted.hpp"

#include <algorithm>

#include <boost/container/small_vector.hpp>
#include <fmt/format.h>

#include "engine/json/writer.hpp"

namespace millrace::query {
namespace {

struct hosted_operator {
  std::string name;
  query_operator entry;
  operator_def definition;
};

struct hosted_function {
  std::string name;
  query_function run;
};

// Whatever the host's code throws is JQ2010, unless it is our own interrupt passing through.
auto guarded(const operands& args, std::string_view name, const auto& action) {
  bool polling = false;
  const auto checkpoint = [&] {
    polling = true;
    args.run.tick(4);
    polling = false;
  };
  args.run.poll();
  try {
    return action(checkpoint);
  } catch (const std::exception& failure) {
    if (polling) throw;
    fail(errc::query_function_threw, fmt::format("{} failed: {}", name, failure.what()),
         args.site.doc_path);
  }
}

item owned(const operands& args, std::optional<json::value> result) {
  return result ? args.run.own(*std::move(result)) : item{};
}

json::array all_items(const operands& args, std::size_t i, bool only_numbers, builder& copies) {
  json::array items;
  each(args[i], args.run, [&](const item& next) {
    if (only_numbers && !next->is_number()) args.refuse(i, "numbers", next);
    items.push_back(copies.adopt(next));
    return true;
  });
  return items;
}

item run_registered(const operands& args) {
  const auto& op = *args.applied.op;
  builder copies{args.run, args.site.doc_path};
  boost::container::small_vector<json::value, 4> values;
  for (std::size_t i = 0; i < args.size(); ++i) {
    const auto kind = op.registered->operands[i];
    if (kind == operand_kind::numbers || kind == operand_kind::values) {
      values.emplace_back(all_items(args, i, kind == operand_kind::numbers, copies));
      continue;
    }
    auto value = kind == operand_kind::number ? args.number(i) : args.any(i);
    if (!value) return {};
    values.push_back(copies.adopt(std::move(value)));
  }
  return owned(args, guarded(args, op.name, [&](const auto& checkpoint) {
                 auto result = op.registered->run({{values.data(), values.size()}, checkpoint});
                 if (result && op.registered->returns_sequence && !result->is_array())
                   throw std::invalid_argument{"it must return an array"};
                 return result;
               }));
}

bool stream_registered(const operands& args, sink out) {
  const auto results = run_registered(args);
  return !results || std::ranges::all_of(results->get_array(), [&](const json::value& next) {
    args.run.tick();
    return out(results.part(next));
  });
}

item run_function(const operands& args) {
  const auto& function = std::any_cast<const hosted_function&>(args.applied.prepared);
  builder copies{args.run, args.site.doc_path};
  std::vector<std::optional<json::value>> values(args.size());
  for (std::size_t i = 0; i < args.size(); ++i) {
    auto items = all_items(args, i, false, copies);
    if (items.size() == 1)
      values[i].emplace(std::move(items.front()));
    else if (!items.empty())
      values[i].emplace(std::move(items));
  }
  return owned(args,
               guarded(args, function.name, [&](const auto&) { return function.run(values); }));
}

json::array findings(const operands& args, const item& tested) {
  const auto& check = std::any_cast<const validator&>(args.applied.prepared);
  return guarded(args, "the validator", [&](const auto&) { return check(*tested); });
}

item valid(const operands& args) {
  return item::boolean(
      each(args[0], args.run, [&](const item& next) { return findings(args, next).empty(); }));
}

// Every item is checked before any is passed on, so that a consumer that stops early hides nothing.
bool asserted(const operands& args, sink out) {
  const auto held = bound_value(args[0], args.run);
  each_held(held, args.run, [&](const item& next) {
    const auto found = findings(args, next);
    if (found.empty()) return true;
    throw error{errc::query_assertion,
                fmt::format("the schema rejects {0}, a value of {1}; to skip such values, test "
                            "{{\"$valid\": [{1}, ...]}} in $where",
                            excerpt(*next), spelling(args[0])),
                {.doc_path = args.site.doc_path, .errors = found}};
  });
  return each_held(held, args.run, out);
}

constexpr operator_def call_operator{"$call", {0, any_number}, cardinality::optional, run_function};
constexpr operator_def valid_operator{"$valid", bare_operand, cardinality::one, valid};
constexpr operator_def assert_operator{
    .name = "$assert", .takes = bare_operand, .stream = asserted, .forwards = true};

}  // namespace

call registered_call(const std::string& name, const query_operator& entry) {
  const auto hosted = std::make_shared<hosted_operator>(hosted_operator{name, entry, {}});
  const auto count = entry.operands.size();
  hosted->definition = {.name = hosted->name,
                        .takes = count == 1 ? bare_operand : arity{count},
                        .count = entry.returns_sequence ? cardinality::many : cardinality::optional,
                        .value = entry.returns_sequence ? nullptr : run_registered,
                        .stream = entry.returns_sequence ? stream_registered : nullptr,
                        .registered = &hosted->entry};
  return {&hosted->definition, {}, hosted};
}

call function_call(const std::string& name, const query_function& function,
                   std::vector<expr> args) {
  return {&call_operator, std::move(args), hosted_function{name, function}};
}

call valid_call(expr tested, validator check) {
  return {&valid_operator, {std::move(tested)}, std::move(check)};
}

call assert_call(expr tested, validator check) {
  return {&assert_operator, {std::move(tested)}, std::move(check)};
}

}  // namespace millrace::query
