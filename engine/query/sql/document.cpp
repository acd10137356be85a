#include "engine/query/sql/document.hpp"

#include <fmt/format.h>

#include "engine/json/writer.hpp"
#include "engine/query/operators/iregexp.hpp"
#include "engine/query/sql/key.hpp"
#include "engine/query/sql/lowering.hpp"
#include "engine/query/sql/vacuous.hpp"
#include "engine/text.hpp"

namespace millrace::select {
namespace {

using query::builtin;

void require_valid_pattern(const query::call& applied) {
  static const std::set<const operator_def*> matchers{&builtin("$match"), &builtin("$search"),
                                                      &query::filter_match, &query::filter_search};
  if (!matchers.contains(applied.op)) return;
  const auto written = literal_text(*applied.args[1]);
  if (written && written->size() <= query::max_pattern_bytes && !query::iregexp_to_re2(*written))
    query::malformed(fmt::format(R"({} is no I-Regexp, in which \d is written [0-9])",
                                 excerpt(json::value(*written))),
                     applied.args[1]->doc_path);
}

// Only `.name` is checked, so that `['name']` can reach what an earlier schema allowed.
void require_members(const query::path& steps, shape schema, const std::string& at) {
  for (const auto& step : steps.segments) {
    if (step.descendants || step.selectors.size() != 1) return;
    const auto* name = std::get_if<std::string>(step.selectors.data());
    if (name != nullptr && schema.is_closed() && !schema.declares(*name) &&
        steps.text.find("." + *name) != std::string::npos)
      query::fail(errc::unknown_member,
                  fmt::format("in {}, the schema allows no member \"{}\"{}", steps.text, *name,
                              did_you_mean(*name, schema.member_names())),
                  at);
    schema = name != nullptr ? schema.member(*name) : schema.element();
  }
}

// The variable of a phrase that is one plain loop over a collection, or else "".
std::string only_variable(const query::phrase& clauses) {
  if (tuple_slots(clauses).size() != 1 || clauses.fors.empty() || clauses.fold ||
      clauses.fors[0].source->as<query::scan>() == nullptr)
    return "";
  const auto& at = clauses.fors[0].source->doc_path;
  auto name = at.substr(at.rfind('/') + 1);
  return is_identifier(name) ? name : "";
}

// A filter such as `$[?@.total > 20]` compiles to a phrase too, and RFC 9535 says what it may be.
bool is_path_filter(const query::phrase& clauses) {
  const auto* current = clauses.result->as<query::variable>();
  return current != nullptr && current->name.empty() && !clauses.group;
}

class document_checker {
public:
  document_checker(query::program& compiled, const query::compile_options& options,
                   const model_lookup& model_of, std::map<query::slot_id, shape> documents)
      : compiled_{compiled},
        options_{options},
        model_of_{model_of},
        documents_{std::move(documents)} {}

  expr check(const expr& what) {
    if (const auto* clauses = what->as<query::phrase>()) return check_phrase(what, *clauses);
    if (const auto* steps = what->as<query::path>())
      require_members(*steps, schema_of(*steps->root), what->doc_path);
    if (const auto* applied = what->as<query::call>()) {
      if (applied->op == &builtin("$if")) require_test(*applied->args.front());
      require_valid_pattern(*applied);
    }
    return check_children(what);
  }

private:
  expr check_children(const expr& what) {
    return map_children(what, [&](const expr& child) { return check(child); });
  }

  shape schema_of(const query::node& what) const {
    if (const auto* documents = what.as<query::scan>()) {
      // Nobody declared the schema of a view or of a join table.
      const auto& model = *model_of_(documents->collection);
      return model.is_view() || model.kind == table_kind::join ? shape{} : shape{model.schema()};
    }
    const auto* used = what.as<query::variable>();
    return used != nullptr && documents_.contains(used->slot) ? documents_.at(used->slot) : shape{};
  }

  expr check_phrase(const expr& what, const query::phrase& clauses) {
    for (const auto& loop : clauses.fors)
      if (loop.source->as<query::scan>() != nullptr)
        documents_.emplace(loop.slot, schema_of(*loop.source));
    for (const auto& spec : clauses.order)
      if (is_constant(*spec.key))
        query::fail(errc::bad_operation,
                    R"(this key sorts nothing, since it names no member; write one such as )"
                    R"("$it.name" or {"$key": "$it.name", "$dir": "desc"})",
                    spec.doc_path);
    // SQL could not name the variables of an enclosing phrase.
    const auto row = nested_ ? "" : only_variable(clauses);
    const setting entered{nested_, true};
    if (!clauses.where || is_path_filter(clauses)) return check_children(what);
    if (const auto sql = literal_text(*clauses.where); sql && !row.empty())
      return with_sql(check_children(what), *sql, row);
    require_test(*clauses.where, row);
    if (!row.empty() && !is_switch(*clauses.where))
      require_row_read(*clauses.where, external_slots(compiled_), row);
    return check_children(what);
  }

  expr with_sql(const expr& what, std::string_view sql, const std::string& row) {
    auto clauses = *what->as<query::phrase>();
    const auto& loop = clauses.fors.front();
    const auto at = clauses.where->doc_path;
    const auto* model = model_of_(loop.source->as<query::scan>()->collection);
    const table documents{.name = row,
                          .row = {loop.slot, row, query::cardinality::one},
                          .schema = shape{model->schema()},
                          .model = model};
    clauses.where = lower_condition(sql, {documents}, {&model, 1}, options_, compiled_, at);
    // The document would show the attached key among its members.
    if (needs_attached_key(compiled_))
      query::fail(errc::bad_sql, "a query document cannot read an allocated _key; use a SELECT",
                  at);
    return make_node(std::move(clauses), what->doc_path);
  }

  query::program& compiled_;
  const query::compile_options& options_;
  const model_lookup& model_of_;
  std::map<query::slot_id, shape> documents_;
  bool nested_ = false;
};

}  // namespace

void check_document(query::program& compiled, const query::compile_options& options,
                    const model_lookup& model_of, std::map<query::slot_id, shape> documents) {
  const auto root = compiled.root;
  compiled.root = document_checker{compiled, options, model_of, std::move(documents)}.check(root);
}

}  // namespace millrace::select
