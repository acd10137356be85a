#include "engine/query/sql/syntax.hpp"

#include <algorithm>

#include <boost/algorithm/string/replace.hpp>
#include <boost/json/parse.hpp>
#include <fmt/format.h>
#include <pg_query.h>
#include <re2/re2.h>

#include "engine/on_exit.hpp"
#include "engine/query/tree.hpp"
#include "engine/text.hpp"
#include "millrace/query_syntax.hpp"

namespace millrace::select {
namespace {

// The parser writes its tree out recursively, and has no check of its own. Each level of the tree
// takes an operator, so these bound its stack to a few hundred kilobytes.
constexpr std::size_t max_operators = 2000;
constexpr std::size_t max_brackets = 64;
constexpr std::size_t max_tree_depth = 512;

// It comes with text copied from a web page, and would pass for a letter of a name.
constexpr std::string_view no_break_space = "\u00A0";

std::size_t match_length(std::string_view text, const RE2& pattern) {
  re2::StringPiece rest{text};
  return RE2::Consume(&rest, pattern) ? text.size() - rest.size() : 0;
}

std::size_t blank_length(std::string_view text) {
  std::size_t length = 0;
  for (;;) {
    length = std::min(text.find_first_not_of(" \t\r\n\f", length), text.size());
    const auto rest = text.substr(length);
    if (rest.starts_with("--")) {
      length += std::min(rest.find_first_of("\r\n"), rest.size());
      continue;
    }
    // The parser would nest a comment within a comment, so such a one is not taken as blank.
    const auto close = rest.starts_with("/*") ? rest.find("*/", 2) : std::string_view::npos;
    if (close == std::string_view::npos || rest.substr(2, close - 1).find("/*") < close)
      return length;
    length += close + 2;
  }
}

std::pair<token::type, std::size_t> first_token(std::string_view text) {
  using enum token::type;
  struct rule {
    token::type is;
    RE2 pattern;
  };
  static const std::array<rule, 6> patterns{{
      {word, {R"([A-Za-z_\x80-\xff][\w$\x80-\xff]*)", RE2::Latin1}},
      {number, {R"((?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)", RE2::Latin1}},
      {string, {R"((?:'[^']*')+)", RE2::Latin1}},
      {quoted, {R"((?:"[^"]*")+)", RE2::Latin1}},
      {parameter, {R"(:[A-Za-z_]\w*)", RE2::Latin1}},
      {symbol, {R"((?s)::|.)", RE2::Latin1}},
  }};
  for (const auto& [is, pattern] : patterns)
    if (const auto length = match_length(text, pattern)) return {is, length};
  return {end, 0};
}

token take_token(std::string_view& text) {
  text.remove_prefix(blank_length(text));
  const auto whole = text.substr(0, first_token(text).second);
  const token taken{.text = whole.substr(0, whole.find(no_break_space))};
  text.remove_prefix(taken.text.size());
  return taken;
}

// Refuses whatever the parser would divide into other tokens than these, and other dialects'
// habits.
void check_token(const token& next, std::string_view rest, bool follows_less) {
  if (next.spells_any({"'", "\""})) next.fail("this quote is never closed");
  if (next.spells("/") && rest.starts_with('*'))
    next.fail("close this comment with */ before any other /*");
  if (next.is == token::type::word && next.text.find(no_break_space) != std::string_view::npos)
    next.fail("a no-break space is in or beside this word; type a plain space in its place");
  if (next.spells("`")) next.fail(R"(write a name in double quotes, as in "order")");
  // The JSON operators that start with ? and @ are followed by more than another dialect's
  // parameter.
  static const RE2 json_operator{R"(^(?:[>|&]|\s*(?:['(]|:[A-Za-z_])))"};
  if (next.spells("$") ||
      (next.spells_any({"?", "@"}) && !follows_less && !RE2::PartialMatch(rest, json_operator)))
    next.fail("write a parameter with a colon, as in :min");
  if ((next.spells_any({"b", "e", "n", "x"}) && rest.starts_with('\'')) ||
      (next.spells("u") && rest.starts_with('&')))
    next.fail("a string takes no prefix; write it in plain single quotes, with '' for a quote");
}

std::vector<token> tokenize(std::string_view sql, std::size_t first_line) {
  std::vector<token> tokens;
  token next{.line = first_line, .column = 1};
  const auto take = [&](std::size_t length) {
    for (auto taken = sql.substr(0, length); !taken.empty();) {
      const auto width = utf8_width(taken);
      if (width == 0 || taken[0] == '\0') next.fail("SQL must be UTF-8 text with no NUL in it");
      next.column = taken[0] == '\n' ? 1 : next.column + 1;
      next.line += taken[0] == '\n' ? 1 : 0;
      taken.remove_prefix(width);
    }
    sql.remove_prefix(length);
  };
  do {
    take(blank_length(sql));
    const auto [is, length] = first_token(sql);
    next.is = is;
    next.text = sql.substr(0, length);
    const bool follows_less =
        !tokens.empty() && tokens.back().spells("<") && tokens.back().text.end() == sql.begin();
    check_token(tokens.emplace_back(next), sql.substr(length), follows_less);
    take(length);
  } while (next.is != token::type::end);
  return tokens;
}

bool is_operator(const token& next, const token& previous) {
  if (next.spells("-") && previous.spells(",")) return false;
  if (next.is == token::type::symbol) return !next.spells_any({",", ".", ")", "]"});
  return next.spells_any({"at", "between", "case", "collate", "except", "ilike", "in", "intersect",
                          "is", "isnull", "join", "like", "not", "notnull", "similar", "union"});
}

void check_shape(std::span<const token> tokens) {
  if (!tokens[0].spells_any({"select", "with", "values", "("}))
    tokens[0].fail(fmt::format("a query starts with SELECT, and not {}; it can only read",
                               tokens[0].text.substr(0, 64)));
  std::size_t operators = 0;
  std::size_t brackets = tokens[0].spells("(") ? 1 : 0;
  for (std::size_t i = 1; i < tokens.size(); ++i) {
    const auto& next = tokens[i];
    if (tokens[i - 1].spells(";") && next.is != token::type::end)
      next.fail("a query is one statement; run each by itself");
    if (next.spells_any({")", "]"}) && brackets > 0) --brackets;
    if (next.spells_any({"(", "["}) && ++brackets > max_brackets)
      next.fail(fmt::format("brackets may nest {} deep; simplify the expression", max_brackets),
                errc::query_too_deep);
    if (is_operator(next, tokens[i - 1]) && ++operators > max_operators)
      next.fail(fmt::format("a query may have {} operators; test a list with IN", max_operators),
                errc::query_too_deep);
  }
}

// Words that SQL reserves, and that data often uses as names.
bool is_likely_name(const token& word) {
  return word.spells_any(
      {"all",        "analyze",    "any",      "array",     "asc",   "authorization",
       "binary",     "both",       "case",     "cast",      "check", "column",
       "constraint", "create",     "cross",    "default",   "desc",  "do",
       "end",        "for",        "foreign",  "from",      "full",  "grant",
       "group",      "in",         "inner",    "leading",   "left",  "like",
       "limit",      "natural",    "offset",   "only",      "order", "outer",
       "primary",    "right",      "similar",  "table",     "to",    "union",
       "unique",     "user",       "verbose",  "returning", "when",  "window",
       "where",      "references", "collation"});
}

// What would work, if the parser stopped at a slip or at another dialect's form.
std::string_view remedy_for(const token& before, const token& near) {
  const bool is_value = near.is == token::type::string || near.is == token::type::number ||
                        near.is == token::type::parameter;
  if (before.spells("top")) return "in place of TOP, end the query with LIMIT";
  if ((is_value ? before : near).spells_any({"glob", "regexp", "rlike"})) return "use LIKE";
  if (near.spells("[")) return R"(write a name in double quotes, as in "unit price")";
  if (near.spells("not")) return "NOT goes before a test, or in IS NOT NULL, NOT IN or NOT LIKE";
  if (before.spells_any({"is", "not"}) && is_value) return "use = or IS NOT DISTINCT FROM";
  if (before.spells("in")) return "put the list in brackets, as in x IN (:list)";
  if (before.spells("(") && near.spells(")")) return "pass a list that may be empty as a parameter";
  if (before.spells(",") && near.spells("from"))
    return R"(remove the comma before it or, if it is a name, write "from")";
  if (before.spells_any({"order", "group"}) && near.is == token::type::word &&
      !is_likely_name(near))
    return "add BY before it or, if the word before it is a name, write that in double quotes";
  if (near.spells_any({"year", "month", "day", "hour", "minute", "second"}))
    return "write AS before this name";
  return {};
}

[[noreturn]] void refuse_syntax(std::string reason, const token& near) {
  if (reason.starts_with("LIMIT #,#")) reason += "; write LIMIT count OFFSET skipped";
  if (!reason.starts_with("syntax error")) near.fail(std::move(reason));
  if (near.is == token::type::end) near.fail("the query ends too soon; finish its last clause");
  reason = fmt::format("syntax error at {}", near.text.substr(0, 64));
  const auto& before = (&near)[-1];  // SELECT comes first, and is never the error.
  if (const auto remedy = remedy_for(before, near); !remedy.empty())
    near.fail(fmt::format("{}; {}", reason, remedy));
  // A name such as `order` may start a clause, and then the parser stops one token later.
  const bool stopped_late = is_likely_name(before) && !before.spells_any({"from", "where"}) &&
                            (!is_likely_name(near) || near.spells("from"));
  if (const auto& suspect = stopped_late ? before : near; is_likely_name(suspect))
    near.fail(fmt::format("{}; if {} is a name, write it in double quotes: {}", reason,
                          suspect.text, in_quotes(suspect.text)));
  if (near.is == token::type::word && !before.spells_any({",", "(", "select"}))
    reason += "; check for a missing comma, or write AS before a column's name";
  near.fail(std::move(reason));
}

const json::object* fields_of(const json::value* value) {
  return value != nullptr ? value->if_object() : nullptr;
}

}  // namespace

std::string_view ast::kind() const {
  const auto* fields = fields_of(value_);
  if (fields == nullptr || fields->size() != 1) return {};
  const std::string_view name = fields->begin()->key();
  return name[0] >= 'A' && name[0] <= 'Z' ? name : std::string_view{};
}

ast ast::operator[](std::string_view field) const {
  const auto* fields = fields_of(value_);
  if (!kind().empty()) fields = fields->begin()->value().if_object();
  return ast{fields != nullptr ? fields->if_contains(field) : nullptr};
}

std::string_view ast::text() const {
  if (value_ == nullptr) return {};
  return value_->is_string() ? std::string_view{value_->get_string()} : (*this)["sval"].text();
}

std::vector<ast> ast::items() const {
  if (kind() == "List") return (*this)["items"].items();
  std::vector<ast> elements;
  if (value_ != nullptr && value_->is_array())
    for (const auto& element : value_->get_array()) elements.emplace_back(&element);
  return elements;
}

bool ast::contains(const std::function<bool(ast)>& test) const {
  if (test(*this)) return true;
  if (const auto* fields = fields_of(value_))
    return std::ranges::any_of(*fields, [&](const json::key_value_pair& field) {
      return field.key() != "subselect" && ast{&field.value()}.contains(test);
    });
  return std::ranges::any_of(items(), [&](ast element) { return element.contains(test); });
}

void ast::each(const std::function<void(ast)>& visit) const {
  visit(*this);
  if (const auto* fields = fields_of(value_)) {
    for (const auto& field : *fields) ast{&field.value()}.each(visit);
    return;
  }
  for (const auto element : items()) element.each(visit);
}

std::optional<std::size_t> ast::location() const {
  std::optional<std::size_t> found;
  contains([&](ast node) {
    const auto* offset = node["location"].value_;
    if (offset != nullptr && offset->as_int64() >= 0) found = offset->to_number<std::size_t>();
    return found.has_value();
  });
  return found;
}

bool token::spells(std::string_view what) const {
  return text.size() == what.size() && ascii_lower(text) == what;
}

bool token::spells_any(std::initializer_list<std::string_view> choices) const {
  return std::ranges::any_of(choices, [&](std::string_view what) { return spells(what); });
}

std::string token::name() const {
  if (is != type::quoted) return std::string{text.substr(is == type::parameter ? 1 : 0)};
  return boost::replace_all_copy(std::string{text.substr(1, text.size() - 2)}, "\"\"", "\"");
}

bool token::folds_to(std::string_view folded) const {
  constexpr std::size_t longest_kept = 63;
  if (is != type::word && is != type::quoted) return false;
  const auto whole = is == type::word ? ascii_lower(text) : name();
  return whole.size() > longest_kept ? whole.starts_with(folded) : whole == folded;
}

std::string token::place() const {
  return fmt::format("line {}, column {}", line, column);
}

void token::fail(std::string reason, errc code) const {
  query::fail(code, std::move(reason), place());
}

statement_text::statement_text(std::string_view sql, std::size_t first_line) : sql_{sql} {
  if (sql.size() > max_sql_bytes)
    query::fail(errc::query_too_deep,
                fmt::format("a SELECT may take {} KiB; pass long lists and strings as parameters",
                            max_sql_bytes >> 10),
                "");
  tokens_ = tokenize(sql, first_line);
  check_shape(tokens_);
  parse();
}

void statement_text::parse() {
  // The parser knows only numbered parameters. Each keeps its length, and so every offset holds.
  std::string numbered{sql_};
  for (const auto& next : tokens_) {
    const auto offset = static_cast<std::size_t>(next.text.data() - sql_.data());
    // The parser would take the sign in `!=-1` as part of the operator, but not that in `<>-1`.
    if (sql_.substr(offset).starts_with("!=")) numbered.replace(offset, 2, "<>");
    // To the parser, == would be some other operator, which binds more tightly than = does.
    if (numbered.compare(offset, 2, "==") == 0) numbered[offset + 1] = ' ';
    if (next.is == token::type::parameter) {
      if ((&next)[-1].text.end() == next.text.begin() && (&next)[-1].is == token::type::word)
        next.fail("put a space before the parameter");
      numbered.replace(offset, next.text.size(), fmt::format("{:{}}", "$1", next.text.size()));
    }
  }

  const auto parsed = pg_query_parse(numbered.c_str());
  const on_exit release{[&] { pg_query_free_parse_result(parsed); }};
  if (parsed.error != nullptr) {
    std::size_t offset = 0;  // The parser counts characters, from 1.
    for (int i = 1; i < parsed.error->cursorpos && offset < sql_.size(); ++i)
      offset += utf8_width(sql_.substr(offset));
    refuse_syntax(parsed.error->message, at_offset(offset));
  }
  json::error_code failure;
  json::parse_options options;
  options.max_depth = max_tree_depth;
  tree_ = json::parse(parsed.parse_tree, failure, {}, options);
  if (failure)
    tokens_[0].fail("the expressions nest too deep; name the inner ones in a subquery in FROM",
                    errc::query_too_deep);
}

ast statement_text::root() const {
  return ast{&tree_}["stmts"].items().front()["stmt"];
}

const token& statement_text::at_offset(std::size_t offset) const {
  return *std::ranges::partition_point(tokens_.begin(), tokens_.end() - 1, [&](const token& next) {
    return next.text.data() + next.text.size() <= sql_.data() + offset;
  });
}

const token& statement_text::at(ast node) const {
  return at_offset(node.location().value_or(0));
}

const token& statement_text::find_name(const token& from, std::string_view folded) const {
  return *std::find_if(&from, &tokens_.back(),
                       [&](const token& next) { return next.folds_to(folded); });
}

std::vector<const token*> statement_text::names_in(ast reference) const {
  const bool is_column = reference.kind() == "ColumnRef";
  const auto* next = &at(reference);
  if (!is_column && reference["arg"].kind() == "ColumnRef")
    next = names_in(reference["arg"]).back() + 1;
  std::vector<const token*> names;
  for (const auto part : reference[is_column ? "fields" : "indirection"].items()) {
    if (part.kind() == "A_Indices") continue;
    if (!is_column) next = &find_name(*next, part.text());
    names.push_back(next);
    // A column's names are a dot apart. An `end` token stays the last.
    for (int i = 0; i < 2 && next->is != token::type::end; ++i) ++next;
  }
  return names;
}

std::vector<std::string> statement_text::names_after(const token& from, std::string_view before,
                                                     ast list) const {
  const auto wanted = list.items();
  for (const auto* start = &from; !wanted.empty() && start + 2 * wanted.size() < &tokens_.back();
       ++start) {
    if (!start->folds_to(before) || !start[1].spells("(")) continue;
    std::vector<std::string> names;
    for (const auto* next = start + 2;
         names.size() < wanted.size() && next->folds_to(wanted[names.size()].text()); next += 2)
      names.push_back(next->name());
    if (names.size() == wanted.size()) return names;
  }
  return {};
}

const token& statement_text::using_after(ast table) const {
  // Any USING within a subquery comes before that subquery's closing bracket.
  const auto* next = &at(table);
  if (table.kind() == "RangeSubselect") {
    next = &at(table["subquery"]["targetList"]);
    for (int depth = 1; depth > 0 && next->is != token::type::end; ++next)
      depth += next->spells("(") ? 1 : next->spells(")") ? -1 : 0;
  }
  return find_name(*next, "using");
}

std::span<const token> statement_text::item_at(ast target) const {
  const auto* first = &at(target);
  const auto* last = first;
  for (int depth = 0; last->is != token::type::end; ++last) {
    depth += last->spells_any({"(", "["}) ? 1 : last->spells_any({")", "]"}) ? -1 : 0;
    if (depth < 0 || (depth == 0 && last->spells_any({",", ";"}))) break;
    // After a dot or AS a keyword is a name, and FROM also ends IS DISTINCT FROM.
    const bool is_name = last[-1].spells(".") || (last[-1].spells("as") && !last[-2].spells("."));
    const bool compares = last[-1].spells("distinct") && last[-2].spells_any({"is", "not"});
    if (depth == 0 && !is_name && !compares &&
        !(last->spells("group") && last[-1].spells("within")) &&
        last->spells_any({"from", "where", "group", "having", "window", "order", "limit", "offset",
                          "fetch", "union", "intersect", "except"}))
      break;
  }
  return {first, last};
}

std::string in_quotes(std::string_view name) {
  return '"' + boost::replace_all_copy(std::string{name}, "\"", "\"\"") + '"';
}

}  // namespace millrace::select

namespace millrace {

bool is_select(std::string_view text) {
  return select::take_token(text).spells("select");
}

bool is_sql_statement(std::string_view text) {
  auto first = select::take_token(text);
  while (first.spells("(")) first = select::take_token(text);
  if (first.spells("values")) return select::take_token(text).spells("(");
  return first.spells("select") ||
         (select::blank_length(text) > 0 &&
          first.spells_any({"with", "insert", "update", "delete", "create", "drop", "alter",
                            "explain", "pragma"}));
}

}  // namespace millrace
