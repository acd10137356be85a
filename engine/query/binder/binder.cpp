#include "engine/query/binder/binder.hpp"

namespace millrace::relational {

void binder::refuse(ast node, std::string_view what, std::string_view remedy) const {
  at(node).fail(fmt::format("{} is not supported; {}", what, remedy));
}

void binder::spend(std::size_t amount, ast node) {
  constexpr std::size_t most = 1'000'000;
  work += amount;
  if (work > most)
    at(node).fail(
        "the query is too large once each alias and BETWEEN is written out; name the "
        "repeated parts in WITH",
        errc::query_too_deep);
}

setting<std::size_t> binder::descend(ast node) {
  const auto most = options.limits.depth.value_or(query::max_height);
  if (depth >= most)
    at(node).fail(fmt::format("expressions may nest {} deep; name the inner ones in WITH", most),
                  errc::query_too_deep);
  return {depth, depth + 1};
}

expr binder::new_column(const expr& like) {
  return column_expr(made.new_column(), like->result, like->name);
}

plan bind_select(std::string_view sql, const query::compile_options& options,
                 const model_lookup& model_of) {
  const select::statement_text text{sql};
  binder in{text, options, model_of};
  if (text.root().kind() != "SelectStmt")
    in.refuse(text.root(), "writing in a query", "a query can only read, so end it with SELECT");
  auto bound = bind_statement(in, text.root());
  in.made.root = std::move(bound.rows);
  for (const auto& [name, column] : bound.columns)
    in.made.result.push_back({name, column.as_stored()->index, {}, column.result()});
  for (const auto& rest : bound.rests)
    in.made.result.push_back({"", rest.members->index, rest.hidden});
  return std::move(in.made);
}

}  // namespace millrace::relational
