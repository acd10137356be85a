#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "millrace/error.hpp"

// A statement as PostgreSQL's parser sees it, beside the text as it was written. The parser folds
// the case of names, shortens them and loses negative integers, so those come from the tokens.
namespace millrace::select {

inline constexpr std::size_t max_sql_bytes = std::size_t{256} << 10;

/// A node of the parse tree. A part that is not there is a node too, which tests false.
class ast {
public:
  ast() = default;
  explicit ast(const json::value* value) : value_{value} {}

  explicit operator bool() const { return value_ != nullptr; }
  bool operator==(const ast&) const = default;

  /// Most nodes are wrapped as `{"Kind": {...}}`. These look through the wrapper.
  std::string_view kind() const;
  ast operator[](std::string_view field) const;

  /// A string, or the text of a `String` node. Otherwise empty.
  std::string_view text() const;

  /// A number, or 0 if this is absent.
  std::int64_t integer() const { return value_ != nullptr ? value_->as_int64() : 0; }

  /// The elements of an array or of a `List` node.
  std::vector<ast> items() const;

  /// Whether `test` holds for this node or one under it, outside subqueries.
  bool contains(const std::function<bool(ast)>& test) const;

  /// Visits this node and every one under it.
  void each(const std::function<void(ast)>& visit) const;

  /// The offset in the text of the node, or of the first under it that has one.
  std::optional<std::size_t> location() const;

private:
  const json::value* value_ = nullptr;
};

struct token {
  enum class type { word, quoted, string, number, parameter, symbol, end };

  type is;
  std::string_view text;
  std::size_t line;
  std::size_t column;

  /// Whether it is this symbol, or this lower-case word in any case.
  bool spells(std::string_view what) const;
  bool spells_any(std::initializer_list<std::string_view> choices) const;

  /// A word, or a name without its quotes or a parameter without its colon.
  std::string name() const;

  /// Whether it is the name that the parser reports as `folded`.
  bool folds_to(std::string_view folded) const;

  /// "line 1, column 8".
  std::string place() const;

  [[noreturn]] void fail(std::string reason, errc code = errc::bad_sql) const;
};

class statement_text {
public:
  /// Throws MR0003, or JQ0011 for a text past the limits. `sql` outlives this.
  explicit statement_text(std::string_view sql, std::size_t first_line = 1);

  ast root() const;

  /// Where a node is. Tokens lie side by side, and the last is an `end`.
  const token& at(ast node) const;

  /// The first token from `from` on that is the name `folded`.
  const token& find_name(const token& from, std::string_view folded) const;

  /// The tokens of the names in a `ColumnRef` or an `A_Indirection`, and of its `*`.
  std::vector<const token*> names_in(ast reference) const;

  /// The names of `list` as they are written, in the first brackets from `from` on that follow the
  /// word `before` and hold them.
  std::vector<std::string> names_after(const token& from, std::string_view before, ast list) const;

  /// The USING that follows a joined table.
  const token& using_after(ast table) const;

  /// The tokens of the item of a select list that starts at `target`, with its alias.
  std::span<const token> item_at(ast target) const;

private:
  const token& at_offset(std::size_t offset) const;
  void parse();

  std::string_view sql_;
  std::vector<token> tokens_;
  json::value tree_;
};

/// `name` as SQL writes it in double quotes.
std::string in_quotes(std::string_view name);

}  // namespace millrace::select
