#include "engine/query/sql/scalar.hpp"

#include "engine/query/values/json_form.hpp"
#include "engine/query/values/time_text.hpp"

namespace millrace::select {
namespace {

namespace rel = relational;
using query::item;
using query::operands;

item evaluate_scalar(const operands& args);

const rel::expression& part_of(const query::call& applied) {
  return *std::any_cast<const rel::expr&>(applied.prepared);
}

bool is_scalar(const query::call* applied) {
  return applied != nullptr && applied->op->value == evaluate_scalar;
}

// Runs `action`, and gives a value's error the place of `site`.
item at_place_of(const query::node& site, query::function_ref<item()> action) {
  try {
    return action();
  } catch (const error& failure) {
    const auto code = failure.code();
    if (failure.details().doc_path ||
        (code != errc::query_type && code != errc::query_function_threw))
      throw;
    query::fail(code, std::string{failure.reason()}, site.doc_path);
  }
}

class scalar_evaluator {
public:
  explicit scalar_evaluator(query::frame& run) : run_{run} {
    context_.interrupt = [&run] { run.poll(); };
    context_.time_left = run.options().time_left;
    if (run.limits().steps) context_.pattern_work = query::bounded_pattern_work;
  }

  item as_item(rel::value result) {
    return result.is_null() ? item{} : run_.own(rel::as_json(result));
  }

  // JSON has no times, so what is known to be one is read from its text again.
  rel::value from_item(const item& given, rel::type known) {
    if (!given) return {};
    run_.tick_over(*given);
    const auto read = rel::from_json(*given, memory_);
    if (known == rel::type::interval && read.is_text())
      return rel::to_interval(read, "an interval");
    const auto time =
        is_time(known) && read.is_text() ? rel::parse_time(read.bytes()) : std::nullopt;
    if (!time) return read;
    return known == rel::type::timestamp ? rel::value::time(rel::kind::timestamp, time->reading)
                                         : time->as_value();
  }

  rel::value apply(const rel::function& callee, std::span<const rel::value> args,
                   const query::node& site) {
    if (!callee.has(rel::takes_nulls) && std::ranges::any_of(args, &rel::value::is_null)) return {};
    return callee.apply({callee, args, memory_, context_, run_.memo(site)});
  }

  rel::value evaluate(const query::node& site) {
    using enum rel::expression::form;
    const auto& applied = *site.as<query::call>();
    const auto& part = part_of(applied);
    const auto count = part.args.size();
    const auto operand = [&](std::size_t i) {
      const auto& tree = *applied.args[i];
      return is_scalar(tree.as<query::call>())
                 ? evaluate(tree)
                 : from_item(single(tree, run_), part.args[i]->result);
    };
    if (part.is == constant) return part.constant;
    if (part.is == choice) {
      std::size_t i = 0;
      while (i + 1 < count && !rel::is_true(operand(i))) i += 2;
      return i < count ? operand(std::min(i + 1, count - 1)) : rel::value{};
    }
    const std::span values{memory_.allocate<rel::value>(count), count};
    for (std::size_t i = 0; i < count; ++i) {
      values[i] = operand(i);
      if (!values[i].is_null() && part.is == coalesce) return values[i];
    }
    rel::value result{};
    if (part.is == call)
      at_place_of(site, [&] {
        result = apply(*part.callee, values, site);
        return item{};
      });
    return result;
  }

  rel::arena& memory() { return memory_; }

private:
  query::frame& run_;
  rel::run_context context_;
  rel::arena memory_;
};

item evaluate_scalar(const operands& args) {
  scalar_evaluator with{args.run};
  return with.as_item(with.evaluate(args.site));
}

template <rel::kind To>
rel::value from_micros(const rel::call& in) {
  return in[0].type() == rel::kind::integer ? rel::value::time(To, in[0].bits()) : in[0];
}

rel::value to_micros(const rel::call& in) {
  if (in[0].type() == rel::kind::interval)
    return in.give(rel::decimal{in[0].as_interval().length()});
  return in[0].is_time() ? rel::value::integer(in[0].bits()) : in[0];
}

constexpr rel::function to_instant{"an instant", {1}, rel::always<rel::type::any>, to_micros};

template <int Days>
item date_beside(const operands& args) {
  const auto micros = args.any(0);
  if (!micros || !micros->is_int64()) args.refuse(0, "a time", micros);
  // That spelling is itself a day earlier.
  return args.run.own_text(
      rel::earliest_spelling(micros->get_int64() + (Days + 1) * rel::micros_per_day, false) +
      std::string{text_of(args.string(1))});
}

constexpr operator_def scalar_operator(std::string_view name) {
  return {name, {0, query::any_number}, query::cardinality::optional, evaluate_scalar};
}

}  // namespace

constexpr operator_def scalar = scalar_operator("a function");
constexpr operator_def like = scalar_operator("LIKE");
constexpr operator_def join_text = scalar_operator("||");
constexpr operator_def instant = scalar_operator("an instant");
constexpr operator_def member_time = scalar_operator("a time");

constexpr operator_def days_before{"a time", {2}, query::cardinality::optional, date_beside<-2>};
constexpr operator_def days_after{"a time", {2}, query::cardinality::optional, date_beside<2>};

constexpr operator_def listed_instants{
    "instants", {1}, query::cardinality::optional, [](const operands& args) {
      static constexpr rel::function each{
          "IN", {1}, rel::always<rel::type::any>, [](const rel::call& in) {
            return rel::value::integer(in.time(0).bits());
          }};
      return converted(each, args);
    }};

query::node_form scalar_call(const operator_def& op, const relational::expr& part,
                             std::vector<query::expr> args) {
  return query::call{&op, std::move(args), &op == &instant ? call_expr(to_instant, {part}) : part};
}

bool same_function(const query::call& a, const query::call& b) {
  if (!is_scalar(&a)) return true;
  const auto& x = part_of(a);
  const auto& y = part_of(b);
  const auto name_of = [](const rel::expression& one) {
    return one.callee != nullptr ? one.callee->name : "";
  };
  return x.is == y.is && name_of(x) == name_of(y) && x.constant.type() == y.constant.type() &&
         rel::equal(x.constant, y.constant);
}

const rel::function& from_instant(rel::type known) {
  using enum rel::type;
  static constexpr std::array<rel::function, 3> by_type{{
      {"to a date", {1}, rel::always<date>, from_micros<rel::kind::date>},
      {"to a timestamp", {1}, rel::always<timestamp>, from_micros<rel::kind::timestamp>},
      {"to a timestamptz", {1}, rel::always<timestamptz>, from_micros<rel::kind::timestamptz>},
  }};
  return by_type.at(known == date ? 0 : known == timestamp ? 1 : 2);
}

item converted(const rel::function& conversion, const operands& args) {
  scalar_evaluator with{args.run};
  const auto given = with.from_item(args.any(0), rel::type::any);
  const auto convert = [&](rel::value one) { return with.apply(conversion, {&one, 1}, args.site); };
  return at_place_of(args.site, [&] {
    if (given.type() != rel::kind::array) return with.as_item(convert(given));
    rel::json_builder elements;
    each_element(given, with.memory(), [&](rel::value next) { elements.add(convert(next)); });
    return with.as_item(elements.finish(rel::kind::array, with.memory()));
  });
}

bool is_truthy(const json::value& value) {
  rel::arena memory;
  return rel::is_true(rel::from_json(value, memory));
}

}  // namespace millrace::select
