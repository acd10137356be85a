// Casts, and the conversions that happen where values of two types meet.
#include <boost/json/parse.hpp>

#include "engine/query/binder/binder.hpp"
#include "engine/text.hpp"

namespace millrace::relational {
namespace {

// A number is read as milliseconds, but 2025-03-01, 20250301 and 2025 were meant as dates.
void require_no_bare_date(const term& given, const token& at) {
  auto first = given.tree;
  while (first->calls("-") && !first->varies) first = first->args[0];
  const auto number = first->constant.type() == kind::integer ? first->constant.bits() : 0;
  const auto year = number > 10'000 ? number / 10'000 : number;
  if (year >= 1900 && year <= 2100)
    at.fail("a number beside a time counts milliseconds; write a date in quotes, as '2025-03-01'");
}

expr converted_for(const term& other, const term& given, const token& at) {
  if (is_time(other.result())) require_no_bare_date(given, at);
  const auto* conversion = conversion_for(other, given);
  if (conversion == nullptr) return given.tree;
  return conversion->name == "#array" ? array_like(other, given.tree)
                                      : call_expr(*conversion, {given.tree}, at.place());
}

expr with_type(const expr& tree, type known) {
  auto typed = *tree;
  typed.result = known;
  return finish(std::move(typed));
}

bool is_written_text(const term& given) {
  return given.tree->is == expression::form::constant && given.result() == type::text;
}

bool spells_boolean(std::string_view text) {
  static const std::set<std::string> words{"t", "true",  "y", "yes", "on",
                                           "f", "false", "n", "no",  "off"};
  return words.contains(ascii_lower(text));
}

const function& cast_named(const binder& in, ast written) {
  static const std::map<std::string_view, std::string_view> casts{{"int2", "#integer"},
                                                                  {"int4", "#integer"},
                                                                  {"int8", "#integer"},
                                                                  {"float4", "#real"},
                                                                  {"float8", "#real"},
                                                                  {"double", "#real"},
                                                                  {"numeric", "#numeric"},
                                                                  {"text", "#text"},
                                                                  {"varchar", "#text"},
                                                                  {"bool", "#boolean"},
                                                                  {"date", "#date"},
                                                                  {"timestamp", "#timestamp"},
                                                                  {"timestamptz", "#timestamptz"},
                                                                  {"interval", "#interval"},
                                                                  {"json", "#json"},
                                                                  {"jsonb", "#json"}};
  const auto found = casts.find(written["names"].items().back().text());
  if (found == casts.end())
    in.refuse(written, fmt::format("the type {}", in.at(written).text),
              "cast to INTEGER, NUMERIC, REAL, TEXT, BOOLEAN, DATE, TIMESTAMP, TIMESTAMPTZ, "
              "INTERVAL or JSONB");
  return builtin(found->second);
}

// The parser gives the units after an interval as bits, of which the highest is the finest.
expr interval_unit(binder& in, ast written) {
  static const std::map<std::int64_t, std::string_view> units{
      {4, "year"},      {2, "month"},     {6, "month"},     {8, "day"},       {1024, "hour"},
      {1032, "hour"},   {2048, "minute"}, {2056, "minute"}, {3072, "minute"}, {3080, "minute"},
      {4096, "second"}, {7168, "second"}, {7176, "second"}};
  const auto modifiers = written["typmods"].items();
  const auto found = units.find(modifiers.front()["ival"]["ival"].integer());
  if (found == units.end() || modifiers.size() > 1)
    in.refuse(written, "this kind of interval",
              "put the units in the text, as in interval '2 minutes 30 seconds'");
  return constant_expr(value::text(found->second));
}

std::vector<expr> modifiers_of(binder& in, const function& cast, ast written) {
  if (!written["typmods"]) return {};
  if (cast.name == "#interval") return {interval_unit(in, written)};
  std::vector<expr> numbers;
  for (const auto& given : bind_all(in, written["typmods"].items())) {
    constexpr std::int64_t most = 10'000'000;
    const auto number = given.tree->constant;
    if (number.type() != kind::integer || number.bits() > (cast.name == "#text" ? most : 1000) ||
        number.bits() < (numbers.empty() ? 0 : -1000) || numbers.size() + 1 >= cast.takes.most)
      in.refuse(written, "this size of the type",
                "write small whole numbers, as in numeric(10, 2)");
    numbers.push_back(given.tree);
  }
  return numbers;
}

expr compare_rows(std::string_view op, std::span<const term> a, std::span<const term> b,
                  const token& at) {
  if (a.size() == 1) return compare_terms(op, a[0], b[0], at);
  const auto rest = compare_rows(op, a.subspan(1), b.subspan(1), at);
  if (op == "<>")
    return connect(expression::form::any, std::array{compare_terms(op, a[0], b[0], at), rest});
  if (op == "=" || op.size() > 2)
    return connect(expression::form::all, std::array{compare_terms(op, a[0], b[0], at), rest});
  return choice_expr({compare_terms("=", a[0], b[0], at), rest, compare_terms(op, a[0], b[0], at)});
}

// What a quoted literal stands for among values like `other`, if it spells one. '007' stays text.
expr literal_like(const term& other, const term& literal) {
  const auto text = literal.tree->constant.bytes();
  if (other.result() == type::array)
    return text.starts_with('{') ? array_like(other, literal.tree) : nullptr;
  if (other.result() == type::json || other.result() == type::boolean) {
    const auto* conversion = conversion_for(other, literal);
    return conversion != nullptr && conversion->name != "#as number"
               ? call_expr(*conversion, {literal.tree})
               : nullptr;
  }
  arena memory;
  const auto number = is_numeric(other.result()) ? parse_numeric(text, memory) : std::nullopt;
  return number && number->as_decimal().text() == text ? constant_expr(*number) : nullptr;
}

// As in `coalesce(json_agg(x), '[]')`. Either all of them take the others' type, or none does.
void read_literals(std::span<term> terms) {
  term others{constant_expr({})};
  for (const auto& each : terms)
    if (!is_written_text(each) && each.result() != type::null)
      others = {with_type(each.tree, common_type(std::array{others.result(), each.result()})),
                nullptr, false, each.element};
  std::vector<expr> read;
  for (const auto& each : terms)
    if (is_written_text(each) && !read.emplace_back(literal_like(others, each))) return;
  auto next = read.begin();
  for (auto& each : terms)
    if (is_written_text(each)) each = {*next++, nullptr, false, others.element};
}

}  // namespace

const function* conversion_for(const term& other, const term& given) {
  const auto wanted = other.result();
  const auto own = given.result();
  if (own == type::null) return nullptr;
  if (is_time(wanted)) return is_time(own) ? nullptr : &builtin("#as time");
  if (wanted == type::interval) return own == wanted ? nullptr : &builtin("#interval");
  if (wanted == type::json && is_written_text(given)) {
    json::error_code failure;
    json::parse(given.tree->constant.bytes(), failure);
    return failure ? nullptr : &builtin("#json");
  }
  if (wanted == type::array && is_written_text(given)) return &builtin("#array");
  if (wanted == type::boolean && is_written_text(given) &&
      spells_boolean(given.tree->constant.bytes()))
    return &builtin("#boolean");
  // Text that no member holds has no declared type to defend.
  const bool is_free_text = !given.is_column && (own == type::text || own == type::array ||
                                                 given.tree->is == expression::form::parameter);
  if (wanted == type::boolean && is_free_text && own == type::text && !is_written_text(given))
    return &builtin("#boolean");
  if (is_numeric(wanted) && is_free_text) return &builtin("#as number");
  if (!other.is_column || is_time(own) || own == type::interval) return nullptr;
  if (is_numeric(wanted) && !is_numeric(own))
    return given.is_column && own == type::any ? nullptr : &builtin("#as number");
  return wanted == type::text && own != type::text && !given.is_column ? &builtin("#as text")
                                                                       : nullptr;
}

expr compare_terms(std::string_view op, const term& a, const term& b, const token& at) {
  return call_expr(op, {converted_for(b, a, at), converted_for(a, b, at)}, at.place());
}

expr compare_terms(std::string_view op, std::span<const term> a, std::span<const term> b,
                   const token& at) {
  constexpr std::size_t most = 64;
  if (a.size() != b.size() || a.empty() || a.size() > most)
    at.fail(fmt::format("this compares {} values with {}; give both sides as many, up to {}",
                        a.size(), b.size(), most));
  return compare_rows(op, a, b, at);
}

expr array_like(const term& other, const expr& text) {
  if (!is_numeric(other.element)) return call_expr("#array", {text}, text->place);
  const auto* cast = other.element == type::boolean ? "#boolean" : "#numeric";
  return call_expr("#array", {text, constant_expr(value::text(cast))}, text->place);
}

type unify(std::span<term> terms) {
  read_literals(terms);
  std::vector<type> types;
  for (const auto& each : terms) types.push_back(each.result());
  const auto common = common_type(types);
  for (auto& each : terms) {
    const auto own = each.result();
    if (own == common || own == type::null) continue;
    if (common == type::interval)
      each = {call_expr("#interval", {each.tree}, each.tree->place)};
    else if (is_time(common) && !is_time(own))
      each = {with_type(call_expr("#time if spelled", {each.tree}), common)};
    else if (is_time(common))
      each = {call_expr(common == type::timestamp ? "#timestamp" : "#timestamptz", {each.tree})};
  }
  return common;
}

term as_element(expr tree, type element) {
  if (element == type::interval) return {call_expr("#interval", {std::move(tree)})};
  if (element == type::timestamp) return {call_expr("#timestamp", {std::move(tree)})};
  if (is_time(element)) tree = call_expr("#time if spelled", {std::move(tree)});
  return {with_type(tree, element == type::null ? type::any : element)};
}

term bind_cast(binder& in, ast node) {
  const auto written = node["typeName"];
  const auto& cast = cast_named(in, written);
  const auto given = bind_value(in, node["arg"]);
  const auto& at = in.at(node);
  if (written["arrayBounds"]) {
    if (written["typmods"])
      in.refuse(written, "a size for an array's elements", "cast each after unnest");
    return {call_expr("#array", {given.tree, constant_expr(value::text(cast.name))}, at.place()),
            nullptr, false, cast.result({})};
  }
  // A member's string is a JSON string already, and only SQL's own text is parsed.
  if (cast.name == "#json" &&
      (given.result() == type::json || (given.is_column && given.result() == type::any)))
    return {with_type(given.tree, type::json)};
  if (cast.name == "#text" && given.result() == type::json)
    return {call_expr("#json source", {given.tree})};
  if (is_time(cast.result({}))) require_no_bare_date(given, at);
  std::vector<term> args{given};
  for (auto& modifier : modifiers_of(in, cast, written)) args.push_back({std::move(modifier)});
  auto result = bind_function(cast, std::move(args), at);
  result.is_column = true;
  return result;
}

}  // namespace millrace::relational
