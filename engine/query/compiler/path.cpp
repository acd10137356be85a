#include <algorithm>

#include "engine/query/compiler/context.hpp"
#include "engine/query/compiler/path_lexer.hpp"
#include "engine/query/operators/operator.hpp"

namespace millrace::query {
namespace {

// An operand in a filter, with its type under RFC 9535.
struct term {
  enum type { value, singular_query, query, logical };

  expr tree;
  type is;
};

// Filters become ordinary nodes, and use the language's own operators wherever those agree.
class path_parser {
public:
  path_parser(context& within, std::string_view text, const std::string& at)
      : within_{within}, in_{text, at}, at_{at} {}

  expr whole() {
    const auto text = in_.rest();
    in_.take("$");
    const std::string name{in_.identifier()};
    auto steps = segments();
    if (!in_.rest().empty()) in_.refuse(R"(. or [, as in ['odd name'])");
    if (name.empty()) return input_path(within_, std::move(steps), text, at_);
    return path_on(within_.resolve(name, at_), std::move(steps), text);
  }

private:
  expr path_on(variable root, std::vector<segment> steps, std::string_view text) {
    auto read = within_.make(std::move(root), at_);
    if (steps.empty()) return read;
    return within_.make(path{std::move(read), std::move(steps), std::string{text}}, at_);
  }

  expr apply(const operator_def& op, std::vector<expr> args) {
    return within_.apply(op, std::move(args), at_);
  }

  std::vector<segment> segments() {
    std::vector<segment> steps;
    while (true) {
      if (in_.take_spaced(".."))
        steps.push_back({in_.take("[") ? bracketed() : shorthand(), true});
      else if (in_.take_spaced("."))
        steps.push_back({shorthand()});
      else if (in_.take_spaced("["))
        steps.push_back({bracketed()});
      else
        return steps;
    }
  }

  std::vector<selector> shorthand() {
    if (in_.take("*")) return {wildcard{}};
    const auto name = in_.member_name();
    if (name.empty()) in_.refuse("a member's name or *");
    return {std::string{name}};
  }

  std::vector<selector> bracketed() {
    std::vector<selector> selectors;
    do selectors.push_back(one_selector());
    while (in_.take_spaced(","));
    in_.expect("]");
    return selectors;
  }

  selector one_selector() {
    in_.skip_blanks();
    if (auto name = in_.quoted()) return *std::move(name);
    if (in_.take("*")) return wildcard{};
    if (in_.take("?")) {
      const auto outer = std::exchange(current_, within_.compiled.new_slot());
      auto test = as_logical(disjunction());
      return filter{std::exchange(current_, outer), std::move(test)};
    }
    const auto start = in_.integer();
    if (in_.take_spaced(":")) {
      const auto end = spaced_integer();
      return slice{start, end, in_.take_spaced(":") ? spaced_integer().value_or(1) : 1};
    }
    if (!start) in_.refuse("a quoted name, an index, a slice, * or ?");
    return *start;
  }

  std::optional<std::int64_t> spaced_integer() {
    in_.skip_blanks();
    return in_.integer();
  }

  term joined(std::string_view token, std::string_view op, term (path_parser::*next)()) {
    auto first = (this->*next)();
    if (!in_.take_spaced(token)) return first;
    std::vector parts{as_logical(first)};
    do parts.push_back(as_logical((this->*next)()));
    while (in_.take_spaced(token));
    return {apply(builtin(op), std::move(parts)), term::logical};
  }

  term disjunction() {
    const context::scope level{within_, at_};
    return joined("||", "$or", &path_parser::conjunction);
  }

  term conjunction() { return joined("&&", "$and", &path_parser::basic); }

  term basic() {
    if (in_.take_spaced("!"))
      return {apply(builtin("$not"), {as_logical(primary())}), term::logical};
    auto left = primary();
    for (const auto* token : {"==", "!=", "<=", ">=", "<", ">"})
      if (in_.take_spaced(token)) {
        const auto compared = as_value(left);
        return {comparison(token, compared, as_value(primary())), term::logical};
      }
    return left;
  }

  // Two absent values are equal here, unlike under `$eq`, and `<=` holds for any equal pair.
  expr comparison(std::string_view token, const expr& a, const expr& b) {
    if (token == "<" || token == ">") return apply(builtin(token == "<" ? "$lt" : "$gt"), {a, b});
    if (token == "!=") return apply(builtin("$not"), {comparison("==", a, b)});
    const auto* constant = (a->as<literal>() != nullptr ? a : b)->as<literal>();
    if (token == "==") return apply(constant != nullptr ? builtin("$eq") : filter_equal, {a, b});
    if (constant != nullptr && (constant->value.is_number() || constant->value.is_string()))
      return apply(builtin(token == "<=" ? "$le" : "$ge"), {a, b});
    return token == "<=" ? apply(filter_at_most, {a, b}) : apply(filter_at_most, {b, a});
  }

  term primary() {
    in_.skip_blanks();
    if (in_.take("(")) {
      auto inner = as_logical(disjunction());
      in_.expect(")");
      return {std::move(inner), term::logical};
    }
    const auto start = in_.rest();
    if (in_.take("@") || in_.take("$")) {
      auto steps = segments();
      const auto type =
          std::ranges::all_of(steps, is_singular) ? term::singular_query : term::query;
      if (start[0] == '$') return {input_path(within_, std::move(steps), "", at_), type};
      // Only a singular one keeps its text, which nested filters would each repeat.
      const auto length = type == term::singular_query ? start.size() - in_.rest().size() : 0;
      return {path_on({current_, "", cardinality::one}, std::move(steps), start.substr(0, length)),
              type};
    }
    if (auto constant = in_.constant())
      return {within_.make(literal{*std::move(constant)}, at_), term::value};
    return function();
  }

  term function() {
    if (in_.take("length(")) return {apply(filter_length, {as_value(argument(")"))}), term::value};
    if (in_.take("count("))
      return {apply(builtin("$count"), {as_nodes(argument(")"))}), term::value};
    if (in_.take("value(")) return {apply(filter_value, {as_nodes(argument(")"))}), term::value};
    const bool whole = in_.take("match(");
    if (!whole && !in_.take("search("))
      in_.refuse("@, $, a literal, or one of length, count, value, match and search");
    const auto text = as_value(argument(","));
    return {apply(whole ? filter_match : filter_search, {text, as_value(argument(")"))}),
            term::logical};
  }

  term argument(std::string_view closer) {
    auto read = disjunction();
    in_.expect(closer);
    return read;
  }

  expr as_logical(const term& read) {
    if (read.is == term::value) in_.refuse("a comparison, since a value is not a test");
    return read.is == term::logical ? read.tree : apply(builtin("$exists"), {read.tree});
  }

  expr as_value(const term& read) const {
    if (read.is != term::value && read.is != term::singular_query)
      in_.refuse("after a single value: a literal, or a path of names and indexes");
    return read.tree;
  }

  expr as_nodes(const term& read) const {
    if (read.is != term::query && read.is != term::singular_query) in_.refuse("after a path");
    return read.tree;
  }

  context& within_;
  path_lexer in_;
  const std::string& at_;
  slot_id current_ = 0;  // The slot of `@`.
};

}  // namespace

expr compile_path(context& within, std::string_view text, const std::string& at) {
  within.spend(text.size() * sizeof(selector), at);
  return path_parser{within, text, at}.whole();
}

}  // namespace millrace::query
