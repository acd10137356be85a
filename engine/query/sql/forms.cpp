#include <algorithm>

#include <boost/unordered/unordered_flat_set.hpp>
#include <fmt/format.h>

#include "engine/json/number.hpp"
#include "engine/json/sort_key.hpp"
#include "engine/json/writer.hpp"
#include "engine/query/aggregate.hpp"
#include "engine/query/plan/column_name.hpp"
#include "engine/query/sql/key.hpp"
#include "engine/query/sql/scalar.hpp"
#include "engine/query/values/json_form.hpp"

namespace millrace::select {
namespace {

using query::any_number;
using query::arity;
using query::cardinality;
using query::frame;
using query::item;
using query::operands;

bool is_numeric(const json::value& value) {
  return value.is_number() || value.is_bool();
}

// A boolean as 0 or 1, and anything else as it is.
item without_boolean(const item& value) {
  return value->is_bool() ? item::integer(value->get_bool() ? 1 : 0) : value;
}

// Operand `i`, or nothing if it is NULL.
item value_at(const operands& args, std::size_t i) {
  auto value = args.any(i);
  if (!value || value->is_null()) return {};
  args.run.tick_over(*value);
  return value;
}

std::weak_ordering compare(const json::value& a, const json::value& b) {
  if (a.is_bool() || b.is_bool())
    return compare(*without_boolean(item::borrow(a)), *without_boolean(item::borrow(b)));
  if (const auto order = query::compare_items(a, b); order != std::partial_ordering::unordered)
    return order < 0 ? -1 <=> 0 : order > 0 ? 1 <=> 0 : 0 <=> 0;
  std::string left;
  std::string right;
  append_sort_key(left, &a);
  append_sort_key(right, &b);
  return left <=> right;
}

// A stored 7.0 is just 7.
item canonical(item value) {
  return value && value->is_double() ? item::number(value->get_double()) : std::move(value);
}

std::optional<bool> truth_at(const operands& args, std::size_t i) {
  auto value = value_at(args, i);
  if (!value) return std::nullopt;
  return value->is_bool() ? value->get_bool() : is_truthy(*value);
}

template <bool (*Holds)(std::partial_ordering)>
item comparison(const operands& args) {
  const auto a = value_at(args, 0);
  const auto b = a ? value_at(args, 1) : item{};
  return b ? item::boolean(Holds(compare(*a, *b))) : item{};
}

item same(const operands& args) {
  const auto a = value_at(args, 0);
  const auto b = value_at(args, 1);
  return item::boolean(a && b ? compare(*a, *b) == 0 : !a && !b);
}

template <bool Decisive>
item connect(const operands& args) {
  bool unknown = false;
  for (std::size_t i = 0; i < args.size(); ++i) {
    const auto holds = truth_at(args, i);
    if (holds == Decisive) return item::boolean(Decisive);
    unknown = unknown || !holds;
  }
  return unknown ? item{} : item::boolean(!Decisive);
}

item negate(const operands& args) {
  const auto holds = truth_at(args, 0);
  return holds ? item::boolean(!*holds) : item{};
}

// Values that are not NULL, by SQL's equality.
class value_set {
public:
  explicit value_set(frame& run) : cost_{run.memory()} {}

  bool insert(const item& value, frame& run) {
    constexpr std::size_t bytes_per_entry = 96;
    const auto [entry, added] = keys_.insert(key_of(value, run));
    if (added) cost_.add(entry->size() + bytes_per_entry);
    return added;
  }

  bool contains(const item& value, frame& run) const { return keys_.contains(key_of(value, run)); }
  bool empty() const { return keys_.empty(); }

private:
  static std::string key_of(const item& value, frame& run) {
    std::string key;
    append_group_key(key, without_boolean(value), run);
    return key;
  }

  boost::unordered_flat_set<std::string, std::hash<std::string>> keys_;
  query::lease cost_;
};

// Feeds `out` what IN looks among, with a JSON null for NULL. Returns false if `out` stopped it.
bool each_candidate(const operands& args, query::sink out) {
  const auto unpacked = [&](const item& next) {
    if (!next->is_array()) return out(next);
    return std::ranges::all_of(next->get_array(),
                               [&](const json::value& element) { return out(next.part(element)); });
  };
  for (std::size_t i = 1; i < args.size(); ++i) {
    if (args[i].count == cardinality::many) {
      if (!each(args[i], args.run, out)) return false;
    } else if (const auto only = args.any(i); !unpacked(only ? only : item::null())) {
      return false;
    }
  }
  return true;
}

item among_fixed(const operands& args) {
  struct candidates {
    value_set values;
    bool has_null = false;
  };
  auto& memo = args.run.memo(args.site);
  if (!memo.has_value()) {
    auto gathered = std::make_shared<candidates>(value_set{args.run});
    each_candidate(args, [&](const item& next) {
      if (next->is_null())
        gathered->has_null = true;
      else
        gathered->values.insert(next, args.run);
      return true;
    });
    memo = std::move(gathered);
  }
  const auto& [values, has_null] = *std::any_cast<const std::shared_ptr<candidates>&>(memo);
  if (values.empty() && !has_null) return item::boolean(false);
  const auto wanted = value_at(args, 0);
  if (wanted && values.contains(wanted, args.run)) return item::boolean(true);
  return !wanted || has_null ? item{} : item::boolean(false);
}

item among_varying(const operands& args) {
  const auto wanted = value_at(args, 0);
  bool unknown = false;
  const bool found = !each_candidate(args, [&](const item& next) {
    args.run.tick_over(*next);
    if (wanted && !next->is_null()) return compare(*wanted, *next) != 0;
    unknown = true;
    return true;
  });
  return found || !unknown ? item::boolean(found) : item{};
}

item remembered(const operands& args) {
  auto& memo = args.run.memo(args.site);
  if (!memo.has_value()) memo = args.any(0);
  return std::any_cast<const item&>(memo);
}

item add_rest(const operands& args) {
  query::builder made{args.run, args.site.doc_path};
  auto row = made.adopt(args.any(0));
  auto& members = row.as_object();
  for (std::size_t i = 1; i < args.size(); i += 2) {
    const auto document = args.any(i);
    if (!document || !document->is_object()) continue;
    const auto& shown = args[i + 1].as<query::literal>()->value.as_object();
    for (const auto& [name, value] : document->get_object())
      if (!shown.contains(name) && name != attached_key)
        members.emplace(relational::unused_name(name, members),
                        made.adopt(document.part(value), name));
  }
  return made.finish(std::move(row));
}

// As in SQLite, a negative limit is none and a negative offset is 0.
template <std::int64_t IfNegative>
item row_count(const operands& args) {
  const auto given = args.any(0);
  const auto count = given ? to_int64(*given) : std::nullopt;
  if (!count)
    query::fail(errc::query_type,
                fmt::format("{} takes a whole number, but got {}", args.applied.op->name,
                            given ? excerpt(*given) : "null"),
                args[0].doc_path);
  return item::integer(*count < 0 ? IfNegative : *count);
}

class deduplicating final : public query::accumulator {
public:
  deduplicating(std::string_view function, const query::node& argument)
      : inner_{query::builtin(function).start(argument)} {}

  void add(const item& next, frame& run) override {
    if (!seen_) seen_.emplace(run);
    if (seen_->insert(next, run)) inner_->add(next, run);
  }

  item result(frame& run) const override { return inner_->result(run); }

private:
  std::unique_ptr<accumulator> inner_;
  std::optional<value_set> seen_;
};

using started = std::unique_ptr<query::accumulator>;

constexpr operator_def aggregate(std::string_view name, started (*start)(const query::node&)) {
  return {name, {1}, cardinality::optional, query::aggregate_value, nullptr, false, start};
}

constexpr operator_def single_valued(std::string_view name, arity takes,
                                     item (*value)(const operands&)) {
  return {name, takes, cardinality::optional, value};
}

template <bool Expected>
item null_test(const operands& args) {
  return item::boolean(!value_at(args, 0) == Expected);
}

template <bool Wanted>
item if_numeric(const operands& args) {
  const auto value = value_at(args, 0);
  return value && is_numeric(*value) == Wanted ? canonical(without_boolean(value)) : item{};
}

item as_number(const operands& args) {
  auto value = value_at(args, 0);
  if (!value || value->is_number()) return canonical(std::move(value));
  relational::arena memory;
  try {
    return item::copy_number(
        as_json(to_number(relational::from_json(*value, memory), "an aggregate", memory)));
  } catch (const error& failure) {
    query::fail(failure.code(), std::string{failure.reason()}, args[0].doc_path);
  }
}

}  // namespace

constexpr operator_def equal = single_valued("=", {2}, comparison<std::is_eq>);
constexpr operator_def not_equal = single_valued("<>", {2}, comparison<std::is_neq>);
constexpr operator_def less = single_valued("<", {2}, comparison<std::is_lt>);
constexpr operator_def at_most = single_valued("<=", {2}, comparison<std::is_lteq>);
constexpr operator_def greater = single_valued(">", {2}, comparison<std::is_gt>);
constexpr operator_def at_least = single_valued(">=", {2}, comparison<std::is_gteq>);
constexpr operator_def is_null = single_valued("IS NULL", {1}, null_test<true>);
constexpr operator_def is_not_null = single_valued("IS NOT NULL", {1}, null_test<false>);
constexpr operator_def is_same = single_valued("IS NOT DISTINCT FROM", {2}, same);
constexpr operator_def in_fixed = single_valued("IN", {2, any_number}, among_fixed);
constexpr operator_def in_varying = single_valued("IN", {2, any_number}, among_varying);
constexpr operator_def all_of = single_valued("AND", {2, any_number}, connect<false>);
constexpr operator_def any_of = single_valued("OR", {2, any_number}, connect<true>);
constexpr operator_def negation = single_valued("NOT", {1}, negate);
constexpr operator_def once = single_valued("a subquery", {1}, remembered);
constexpr operator_def row_limit = single_valued("LIMIT", {1}, row_count<INT64_MAX>);
constexpr operator_def row_offset = single_valued("OFFSET", {1}, row_count<0>);
constexpr operator_def if_number = single_valued("a number", {1}, if_numeric<true>);
constexpr operator_def if_text = single_valued("text", {1}, if_numeric<false>);
constexpr operator_def with_rest{"*", {3, any_number}, cardinality::one, add_rest};

constexpr operator_def is_true = single_valued(
    "IS TRUE", {1}, [](const operands& args) { return item::boolean(truth_at(args, 0) == true); });

constexpr operator_def or_null{"a column", {1}, cardinality::one, [](const operands& args) {
                                 auto value = args.any(0);
                                 return value ? canonical(std::move(value)) : item::null();
                               }};

constexpr operator_def present =
    single_valued("a value", {1}, [](const operands& args) { return value_at(args, 0); });

constexpr operator_def numeric = single_valued("an aggregate", {1}, as_number);

constexpr operator_def if_fraction = single_valued("an aggregate", {1}, [](const operands& args) {
  auto value = as_number(args);
  return value && value->is_double() ? std::move(value) : item{};
});

constexpr operator_def text_affinity = single_valued("text", {1}, [](const operands& args) {
  return converted(relational::builtin("#as text"), args);
});

constexpr operator_def number_affinity = single_valued("a number", {1}, [](const operands& args) {
  return converted(relational::builtin("#as number"), args);
});

constexpr operator_def distinct_count = aggregate("count(DISTINCT)", [](const query::node& of) {
  return started{std::make_unique<deduplicating>("$count", of)};
});

constexpr operator_def distinct_sum = aggregate("sum(DISTINCT)", [](const query::node& of) {
  return started{std::make_unique<deduplicating>("$sum", of)};
});

constexpr operator_def distinct_avg = aggregate("avg(DISTINCT)", [](const query::node& of) {
  return started{std::make_unique<deduplicating>("$avg", of)};
});

}  // namespace millrace::select
