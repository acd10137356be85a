#include "engine/query/plan/describe.hpp"

#include <fmt/format.h>

#include "engine/json/writer.hpp"
#include "engine/query/values/json_form.hpp"
#include "engine/text.hpp"

namespace millrace::relational {
namespace {

using words = std::pair<std::string, std::string>;

template <class Items>
std::string listed(const Items& items,
                   const std::invocable<typename Items::value_type> auto& text_of,
                   std::string_view separator = ", ") {
  constexpr std::size_t most = 20;
  std::vector<std::string> texts;
  for (const auto& item : items) {
    texts.push_back(texts.size() < most ? text_of(item) : "...");
    if (texts.size() > most) break;
  }
  return fmt::to_string(fmt::join(texts, separator));
}

std::string listed(std::span<const expr> trees, std::string_view separator = ", ") {
  return listed(trees, [](const expr& one) { return describe(one); }, separator);
}

std::string clause(std::string_view opening, const std::string& rest) {
  return rest.empty() ? "" : fmt::format("{}{}", opening, rest);
}

std::string describe_call(const expression& tree) {
  auto name = tree.callee->name;
  if (name.starts_with("#as ") || name == "#boolean as number") return describe(tree.args[0]);
  if (name.size() > 1 && name[0] == '#' && name[1] != '>') name.remove_prefix(1);
  if (is_identifier(name) && name != "like") return fmt::format("{}({})", name, listed(tree.args));
  if (tree.args.size() == 1 && name.starts_with("is "))
    return fmt::format("{} {}", describe(tree.args[0]), name);
  if (tree.args.size() != 2) return fmt::format("{}({})", name, listed(tree.args));
  const auto operand = [&](std::size_t i) {
    const auto& inner = tree.args[i];
    const bool is_infix = inner->is == expression::form::call && inner->args.size() == 2 &&
                          !is_identifier(inner->callee->name) && inner->callee->name[0] != '#';
    return is_infix && tree.callee->orders == 0 ? fmt::format("({})", describe(inner))
                                                : describe(inner);
  };
  return fmt::format("{} {} {}", operand(0), name == "/ exactly" ? "/" : name, operand(1));
}

std::string keys_text(std::vector<sort_key> keys) {
  // Such a key only keeps a group of `true` before one of 1.
  std::erase_if(keys, [](const sort_key& key) { return key.key->calls("#is not boolean"); });
  return listed(keys, [](const sort_key& key) {
    return describe(key.key) + (key.descending ? " desc" : "");
  });
}

std::string definitions_text(std::span<const definition> columns) {
  return listed(columns, [](const definition& each) {
    return fmt::format("#{} = {}", each.id, describe(each.tree));
  });
}

std::string call_text(const aggregate_call& call, std::string_view name) {
  return fmt::format("#{} = {}{}", call.id, name,
                     name.ends_with(')') ? ""
                                         : fmt::format("({}{})", call.distinct ? "distinct " : "",
                                                       listed(call.args)));
}

struct operator_words {
  const plan& within;

  words operator()(const one_row& /*form*/) const { return {"one row", ""}; }
  words operator()(const working_rows& /*form*/) const { return {"last round", ""}; }
  words operator()(const reference& form) const {
    return {"read", fmt::format("subplan {}", form.shared + 1)};
  }
  words operator()(const filter& form) const {
    return {"filter", listed(form.conditions, " and ")};
  }
  words operator()(const project& form) const {
    return {"project", definitions_text(form.columns)};
  }
  words operator()(const expand& form) const {
    return {"expand", fmt::format("{} rows for each", form.variants.size())};
  }
  words operator()(const union_all& form) const {
    return {form.working ? "recursion" : "union all", ""};
  }

  words operator()(const scan& form) const {
    const auto& from = within.sources[form.source];
    return {"scan", from.model->name +
                        clause(" ", from.alias == from.model->name ? "" : from.alias) +
                        clause(" where ", listed(form.filters, " and ")) +
                        clause(" in order of ", keys_text(form.order))};
  }

  words operator()(const unnest& form) const {
    return {"unnest", listed(form.lists, [](const unnest::list& each) {
              return fmt::format("#{} = {}({})", each.id,
                                 each.is_series ? "generate_series" : "unnest", listed(each.args));
            })};
  }

  words operator()(const join& form) const {
    static constexpr std::array kinds{"inner", "left", "full", "semi", "anti", "mark"};
    std::vector<expr> tests;
    tests.reserve(form.keys.size() + form.conditions.size());
    for (const auto& key : form.keys) tests.push_back(key.test);
    tests.insert(tests.end(), form.conditions.begin(), form.conditions.end());
    const auto* method = form.keys.empty()   ? "loop join"
                         : form.looks_up > 0 ? "lookup join"
                                             : "hash join";
    return {
        method,
        fmt::format("{}{}, holding the {} input", kinds.at(static_cast<std::size_t>(form.is)),
                    clause(" on ", listed(tests, " and ")), form.builds_left ? "first" : "second")};
  }

  words operator()(const aggregate& form) const {
    const auto calls = listed(
        form.calls, [](const aggregate_call& call) { return call_text(call, call.callee->name); });
    return {"aggregate",
            calls + clause(calls.empty() ? "by " : " by ", definitions_text(form.keys))};
  }

  words operator()(const window& form) const {
    static constexpr std::array names{
        "",      "row_number", "rank", "dense_rank",  "percent_rank", "cume_dist",
        "ntile", "lag",        "lead", "first_value", "last_value",   "nth_value"};
    const auto calls = listed(form.calls, [](const window_call& each) {
      return call_text(each.call, each.call.callee != nullptr
                                      ? each.call.callee->name
                                      : names.at(static_cast<std::size_t>(each.is)));
    });
    return {"window", calls + clause(" partition by ", listed(form.partition)) +
                          clause(" order by ", keys_text(form.order))};
  }

  words operator()(const sort& form) const {
    const auto limit = form.limit ? describe(form.limit) : "";
    const auto offset = clause(" offset ", form.offset ? describe(form.offset) : "");
    if (form.keys.empty()) return {"limit", (limit.empty() ? "all" : limit) + offset};
    return {"sort", keys_text(form.keys) + clause(" limit ", limit) + offset};
  }
};

}  // namespace

std::string describe(const expr& tree) {
  using enum expression::form;
  switch (tree->is) {
    case column: return tree->name.empty() ? fmt::format("#{}", tree->index) : tree->name;
    case constant: return excerpt(as_json(tree->constant));
    case parameter: return ":" + tree->name;
    case subquery: return fmt::format("(subplan {})", tree->index + 1);
    case call: return describe_call(*tree);
    case all: return fmt::format("({})", listed(tree->args, " and "));
    case any: return fmt::format("({})", listed(tree->args, " or "));
    case choice: return fmt::format("case({})", listed(tree->args));
    case coalesce: return fmt::format("coalesce({})", listed(tree->args));
    default:
      return fmt::format("{} in ({})", describe(tree->args[0]),
                         listed(std::span{tree->args}.subspan(1)));
  }
}

std::pair<std::string, std::string> describe(const plan& within, const node& at) {
  return std::visit(operator_words{within}, at.form);
}

}  // namespace millrace::relational
