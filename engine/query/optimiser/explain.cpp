#include "engine/query/optimiser/explain.hpp"

#include <cmath>

#include <fmt/format.h>

#include "engine/query/executor/scan_statement.hpp"
#include "engine/query/optimiser/passes.hpp"
#include "engine/query/plan/describe.hpp"
#include "engine/query/sql/key.hpp"

namespace millrace::relational {
namespace {

void each_operator(const plan& planned, function_ref<void(const node&)> visit) {
  each_node(planned.root, visit);
  for (const auto shared : shared_in_order(planned)) each_node(planned.shared[shared].root, visit);
}

bool has_groups(const node& root) {
  return root.as<aggregate>() != nullptr || std::ranges::any_of(root.inputs, has_groups);
}

// The first key of a sort of stored rows that is worked out, so that no index could have it.
expr computed_key(const node& at) {
  const auto* order = at.as<sort>();
  if (order == nullptr || has_groups(at)) return nullptr;
  for (const auto& each : order->keys)
    if (each.key->varies && !as_column(each.key)) return each.key;
  return nullptr;
}

std::vector<planner::evaluator_step> residuals_of(const plan& planned) {
  std::vector<planner::evaluator_step> found;
  const auto add_registered = [&](const expr& test) {
    each_part(test, [&](const expression& part) {
      if (part.is == expression::form::call && part.owned)
        found.push_back(
            {std::string{part.callee->name}, "it is the program's own function", part.place});
    });
  };
  each_operator(planned, [&](const node& at) {
    const auto* how = at.as<join>();
    if (how != nullptr && how->keys.empty() && std::ranges::none_of(at.inputs, gives_one_row))
      found.push_back({"join", "it has no equality between its two sides",
                       how->conditions.empty() ? "line 1, column 1" : how->conditions[0]->place});
    if (const auto key = computed_key(at))
      found.push_back({"ORDER BY", "its key is not a member",
                       key->place.empty() ? "line 1, column 1" : key->place});
    if (how != nullptr || at.as<scan>() != nullptr || at.as<filter>() != nullptr)
      each_expression(at, add_registered);
  });
  return found;
}

void add_once(json::array& names, std::string_view name) {
  if (std::ranges::find(names, json::value(name)) == names.end()) names.emplace_back(name);
}

std::string path_text(const stored_column& column) {
  if (column.how == stored_column::reading::key) return std::string{select::key_column};
  return planner::spell(column.path);
}

class explainer {
public:
  explainer(lane& in, bool shows_rows)
      : in_{in}, plan_{in.owner.planned}, shows_rows_{shows_rows} {}

  json::object run() {
    auto tree = tree_of(plan_.root, 0);
    json::array subplans;
    for (const auto shared : shared_in_order(plan_)) {
      lines_.emplace_back(fmt::format("subplan {}", shared + 1));
      subplans.push_back(
          json::object{{"number", shared + 1}, {"plan", tree_of(plan_.shared[shared].root, 1)}});
    }
    json::array reasons;
    for (const auto& step : residuals_of(plan_)) reasons.push_back(step.described());
    return {{"tree", std::move(lines_)},
            {"plan", std::move(tree)},
            {"subplans", std::move(subplans)},
            {"sql", scans_.empty() ? json::value() : scans_.front().at("sql")},
            {"indexes", std::move(indexes_)},
            {"residual", reasons.empty() ? json::value() : json::object{{"reasons", reasons}}},
            {"join", std::move(first_join_)},
            {"scans", scans_},
            {"evaluator", json::array{}}};
  }

private:
  json::object tree_of(const node& at, std::size_t depth) {
    auto [name, detail] = describe(plan_, at);
    if (const auto* how = at.as<join>()) note_join(*how);
    if (const auto* form = at.as<scan>()) detail += add_scan(*form);
    json::object made{{"operator", name}, {"detail", detail}};
    const auto figures = add_figures(at, made);
    lines_.emplace_back(
        fmt::format("{:{}}{}{}{}", "", 2 * depth, name, detail.empty() ? "" : " " + detail,
                    figures.empty() ? "" : fmt::format("  ({})", fmt::join(figures, ", "))));
    json::array inputs;
    for (const auto& input : at.inputs) inputs.push_back(tree_of(input, depth + 1));
    made["inputs"] = std::move(inputs);
    return made;
  }

  std::vector<std::string> add_figures(const node& at, json::object& to) const {
    std::vector<std::string> texts;
    const auto add = [&](std::string_view name, auto figure, std::string_view unit) {
      to[name] = figure;
      texts.push_back(fmt::format("{} {}", figure, unit));
    };
    if (shows_rows_ && at.rows > 0) add("estimatedRows", std::round(at.rows), "expected");
    const auto* measured = in_.owner.measured(at);
    if (measured == nullptr) return texts;
    add("rows", measured->rows, "rows");
    add("milliseconds", std::round(static_cast<double>(measured->time.count()) / 1e3) / 1e3, "ms");
    if (measured->cached_rows > 0) add("cachedRows", measured->cached_rows, "cached");
    if (measured->spilled_bytes > 0) add("spilledBytes", measured->spilled_bytes, "bytes spilled");
    return texts;
  }

  void note_join(const join& how) {
    for (const auto& key : how.keys) {
      if (first_join_.is_null())
        first_join_ = {{"left", describe(key.left)}, {"right", describe(key.right)}};
      add_columns(how.builds_left ? key.left : key.right, hashed_);
    }
  }

  // Returns the words that name its indexes.
  std::string add_scan(const scan& form) {
    const auto& access = *form.access;
    const auto lookup = std::ranges::find(access.lookups, true, &key_lookup::is_expected);
    const bool looks_up = lookup != access.lookups.end();
    scan_statement statement{access, looks_up ? &*lookup : nullptr, nullptr, in_, true};
    auto& sql = statement.sql();
    const auto narrative = sql.narrative(in_.owner.db);
    json::array indexes;
    const auto used = sql::indexes_used(narrative, sql.text());
    for (const auto& name : used) {
      add_once(indexes, name);
      add_once(indexes_, name);
    }
    json::array decoded;
    json::array hashed;
    for (const auto& column : access.layout.columns()) {
      if (column.how == stored_column::reading::rowid) continue;
      add_once(decoded, path_text(column));
      if (!looks_up && hashed_.contains(column.id)) add_once(hashed, path_text(column));
    }
    json::array pushed;
    if (access.searches || access.is_restricted || looks_up) pushed.emplace_back("filter");
    if (!form.order.empty()) pushed.emplace_back("order");
    if (access.statement.only_counts) pushed.emplace_back("aggregate");
    scans_.push_back(json::object{{"collection", access.statement.from->name()},
                                  {"sql", sql.text()},
                                  {"parameters", sql.bound().take_shown()},
                                  {"indexes", indexes},
                                  {"scanNarrative", fmt::to_string(fmt::join(narrative, "; "))},
                                  {"pushed", std::move(pushed)},
                                  {"udfs", json::array{}},
                                  {"hashed", std::move(hashed)},
                                  {"decodes", std::move(decoded)}});
    return used.empty() ? "" : fmt::format(" using {}", used.front());
  }

  lane& in_;
  const plan& plan_;
  bool shows_rows_;
  json::array lines_;
  json::array scans_;
  json::array indexes_;
  json::value first_join_;
  column_set hashed_;  // The keys of hash tables.
};

}  // namespace

json::object describe_run(lane& in, bool shows_rows) {
  return explainer{in, shows_rows}.run();
}

void require_no_residual(const plan& planned) {
  if (const auto steps = residuals_of(planned); !steps.empty())
    planner::refuse_residual(steps.front());
}

}  // namespace millrace::relational
