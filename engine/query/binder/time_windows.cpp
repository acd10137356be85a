// tumble, hop and session, as the operators that standard SQL would spell them with.
#include "engine/query/binder/binder.hpp"
#include "engine/query/values/time_text.hpp"

namespace millrace::relational {
namespace {

struct time_span {
  expr start;
  expr end;
};

class window_binder {
public:
  window_binder(binder& in, ast call, node& rows)
      : in_{in}, call_{call}, args_{call["args"].items()}, rows_{rows} {}

  time_span bind() {
    const auto name = function_name(call_);
    check_arity(in_.at(call_), name,
                name == "tumble" ? arity{3}
                : name == "hop"  ? arity{4}
                                 : arity{3, any_count},
                args_.size());
    const auto given = bind_value(in_, args_[1]);
    const auto keys = bind_all(in_, std::span{args_}.subspan(name == "session" ? 3 : args_.size()));
    const auto first = length(2);
    const auto second = name == "hop" ? length(3) : first;
    satisfy(in_.current->before_groups, rows_);
    const auto* cast = given.result() == type::timestamp ? "#timestamp" : "#timestamptz";
    time_ = compute(given.result() == type::timestamptz ? given.tree : call(cast, {given.tree}));
    stack_filter(rows_, {call("is not null", {time_})});
    if (name == "session") return sessions(first, keys);
    const auto start = name == "hop" ? hops(first, second) : compute(bin(first, time_));
    return {start, compute(call("+", {start, second}))};
  }

private:
  expr call(std::string_view name, std::vector<expr> args) const {
    return call_expr(name, std::move(args), in_.at(call_).place());
  }

  expr bin(const expr& size, const expr& time) const { return call("date_bin", {size, time}); }

  expr compute(const expr& tree) {
    auto column = in_.new_column(tree);
    stack(rows_, project{{{column->index, tree}}});
    return column;
  }

  expr length(std::size_t position) {
    const auto tree = bind_value(in_, args_[position]).tree;
    const auto& literal = tree->calls("#interval") ? tree->args[0]->constant : tree->constant;
    // What is no literal is checked when it has a value.
    constexpr interval unknown{.micros = 1};
    const auto written =
        literal.is_text() ? parse_interval(literal.bytes()).value_or(unknown) : unknown;
    if (tree->varies || is_numeric(tree->result) || written.months != 0 || written.length() <= 0)
      in_.at(args_[position])
          .fail(
              "a window takes a fixed, positive length, such as interval '10 seconds'; for "
              "months, group by date_trunc");
    return call_expr("#window length", {tree}, in_.at(args_[position]).place());
  }

  expr hops(const expr& slide, const expr& size) {
    auto start = in_.new_column(time_);
    const auto earliest = call("+", {bin(slide, call("-", {time_, size})), slide});
    stack(rows_, unnest{{{start->index, true, {earliest, time_, slide}, in_.at(call_).place()}}});
    return start;
  }

  expr over_time(window& over, window_call::form is, aggregate_call made,
                 const window_frame& frame = {}) {
    auto column = in_.new_column(time_);
    made.id = column->index;
    over.calls.push_back({is, std::move(made), frame});
    return column;
  }

  // A session starts at the latest row so far that follows a gap, and ends after the next one that
  // a gap follows.
  time_span sessions(const expr& gap, std::span<const term> keys) {
    using enum window_call::form;
    window neighbours{.order = {{time_}}};
    for (const auto& key : keys) neighbours.partition.push_back(key.tree);
    auto edges = neighbours;
    const auto unless_near = [&](const expr& earlier, const expr& later) {
      return choice_expr({call("<", {later, call("+", {earlier, gap})}), constant_expr({}), time_});
    };
    const auto starts = unless_near(over_time(neighbours, lag, {.args = {time_}}), time_);
    const auto ends = unless_near(time_, over_time(neighbours, lead, {.args = {time_}}));
    const auto start = over_time(edges, aggregate, {find_aggregate("max"), {starts}});
    const auto last = over_time(edges, aggregate, {find_aggregate("min"), {ends}},
                                {.start = {}, .end = {.is_unbounded = true}});
    stack(rows_, std::move(neighbours));
    stack(rows_, std::move(edges));
    return {start, compute(call("+", {last, gap}))};
  }

  binder& in_;
  ast call_;
  std::vector<ast> args_;
  node& rows_;
  expr time_;
};

}  // namespace

bool is_time_window(ast call) {
  const auto name = call.kind() == "FuncCall" ? function_name(call) : "";
  return name == "tumble" || name == "hop" || name == "session";
}

void add_time_windows(binder& in, ast call, node& rows) {
  const auto [start, end] = window_binder{in, call, rows}.bind();
  auto& windowed = in.current->tables.back();
  for (const auto& [name, tree] : {std::pair{"window_start", start}, {"window_end", end}}) {
    if (windowed.declares(name))
      in.at(call).fail(fmt::format("this table has a {} already; rename it in a subquery", name));
    windowed.columns.push_back({name, {tree}});
  }
}

}  // namespace millrace::relational
