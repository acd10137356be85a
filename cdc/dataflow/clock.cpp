// A view can follow the clock if each row changes at a moment that is known ahead. That holds for a
// comparison whose sides move only one way as time passes: it turns once, or never.
#include <fmt/format.h>

#include "cdc/dataflow/plan.hpp"
#include "engine/query/optimiser/conditions.hpp"
#include "engine/query/tree.hpp"
#include "engine/query/values/time_text.hpp"
#include "engine/text.hpp"

namespace millrace::relational::dataflow {
namespace {

[[noreturn]] void refuse_clock(const expr& part, std::string_view why) {
  std::string place;
  each_part(part, [&](const expression& one) {
    if (place.empty() && is_clock(one)) place = one.place;
  });
  query::fail(errc::bad_sql,
              fmt::format("a view can only compare the clock, as in at > now() - interval '1 "
                          "hour'; {}",
                          why),
              place);
}

// The value of a literal, or of a cast of one.
std::optional<value> literal_value(const expr& tree, arena& memory) {
  if (tree->is == expression::form::constant) return tree->constant;
  if (!tree->calls("#interval") || tree->args.size() != 1) return std::nullopt;
  const auto text = literal_value(tree->args[0], memory);
  return text && !text->is_null() ? std::optional{to_interval(*text, "a cast")} : std::nullopt;
}

bool is_whole_days(const expr& time) {
  arena memory;
  const auto unit = time->calls("date_trunc") ? literal_value(time->args[0], memory) : std::nullopt;
  const auto length = unit && unit->is_text() ? unit_named(unit->bytes()) : std::nullopt;
  return time->result == type::date || (length && length->micros == 0);
}

// A month before 29 March and a month before 30 March are one day, whose hours then come again.
bool may_have_months(const expr& length) {
  arena memory;
  if (const auto known = literal_value(length, memory))
    return known->type() == kind::interval ? known->as_interval().months != 0 : known->is_text();
  if (length->calls("*")) return std::ranges::any_of(length->args, may_have_months);
  return length->result == type::interval;
}

// Whether `tree` rises (1) or falls (-1) as time passes, or stands still (0).
int direction_of(const expr& tree) {
  if (!reads_clock(tree)) return 0;
  if (tree->calls("now")) return 1;
  const auto& args = tree->args;
  const auto moving = std::ranges::find_if(args, [](const expr& one) { return reads_clock(one); });
  const bool is_call = tree->is == expression::form::call && !tree->owned;
  if (!is_call ||
      std::ranges::count_if(args, [](const expr& one) { return reads_clock(one); }) != 1)
    refuse_clock(tree, "compare it first, and choose or compute afterwards");
  const auto name = tree->callee->name;
  const auto other = args[moving == args.begin() ? args.size() - 1 : 0];
  arena memory;
  const auto literal = literal_value(other, memory).value_or(value{});
  if (name == "+" || name == "-") {
    if (is_time((*moving)->result) && may_have_months(other) && !is_whole_days(*moving))
      refuse_clock(tree, "move this interval to the other side, or write it as so many days");
    return direction_of(*moving) * (name == "-" && moving != args.begin() ? -1 : 1);
  }
  const bool scales = (name == "*" || (name.starts_with("/") && moving == args.begin())) &&
                      literal.is_numeric() && literal.as_decimal().sign() > 0;
  const bool counts_seconds = (name == "extract" || name == "date_part") && literal.is_text() &&
                              ascii_lower(literal.bytes()) == "epoch";
  const bool rounds =
      name == "date" ? moving == args.begin()
                     : (name == "date_trunc" || name == "date_bin") && moving == args.begin() + 1;
  static const std::set<std::string_view> casts{
      "#date", "#timestamp", "#timestamptz", "#as time", "#integer", "#numeric", "#as number"};
  if (!scales && !counts_seconds && !rounds && !casts.contains(name))
    refuse_clock(tree, "add to it, or round it with date, date_trunc or date_bin");
  return direction_of(*moving);
}

// A timer tests every row, but its error counts only where the query would have made the test.
constexpr function truth_or_failure{
    "#timer", {1}, always<type::boolean>, [](const call& in) {
      if (in[0].is_text()) throw error::from_object(parse_json(in[0].bytes()).as_object());
      return in[0];
    }};

class clock_isolator {
public:
  clock_isolator(plan& within, node& at) : plan_{within}, at_{at} {}

  expr replace(const expr& part) {
    if (!reads_clock(part)) return part;
    if (is_clock(*part))
      refuse_clock(part,
                   "compare it right where it is read, or else read it in a query over the view");
    const bool compares = part->is == expression::form::call && part->callee->orders != 0;
    if (!compares || std::ranges::any_of(part->args, has_clock_comparison)) return nullptr;
    if (direction_of(part->args[0]) * direction_of(part->args[1]) > 0)
      refuse_clock(part, "keep it on one side");
    if (!part->calls("=") && !part->calls("<>")) return timer_for(part);
    const auto equals = connect(expression::form::all,
                                std::array{timer_for(call_expr(">=", part->args, part->place)),
                                           timer_for(call_expr("<=", part->args, part->place))});
    return part->calls("=") ? equals : call_expr("#not", {equals});
  }

private:
  static bool has_clock_comparison(const expr& tree) {
    bool found = false;
    each_part(tree, [&](const expression& part) {
      found |= part.is == expression::form::call && part.callee->orders != 0 &&
               std::ranges::any_of(part.args, [](const expr& one) { return reads_clock(one); });
    });
    return found;
  }

  expr timer_for(const expr& test) {
    const auto input = std::ranges::find_if(at_.inputs, [&](const node& one) {
      return std::ranges::includes(columns_given(plan_, one), columns_of(test));
    });
    if (input == at_.inputs.end())
      refuse_clock(test, "in an outer join or a subquery, compare it with one table's row");
    const auto id = plan_.new_column();
    stack(*input, project{{{id, test}}});
    return call_expr(truth_or_failure, {column_expr(id)});
  }

  plan& plan_;
  node& at_;
};

}  // namespace

void isolate_clock(plan& within, node& root) {
  if (auto* how = root.as<join>(); how != nullptr && how->is == join::form::inner)
    stack_filter(root, take_if(how->conditions, [](const expr& one) { return reads_clock(one); }));
  for (auto& input : root.inputs) isolate_clock(within, input);
  clock_isolator isolator{within, root};
  each_expression(root, [&](expr& tree) {
    tree = rewrite(tree, [&](const expr& part) { return isolator.replace(part); });
  });
}

}  // namespace millrace::relational::dataflow
