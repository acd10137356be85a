#include "engine/query/planner/compile.hpp"

#include "engine/query/sql/compile.hpp"
#include "engine/query/sql/document.hpp"
#include "millrace/query_syntax.hpp"

namespace millrace::planner {

bool is_sql(const json::value& written) {
  return written.is_string() && is_sql_statement(written.get_string());
}

query::compile_options options_for(const table_set& tables, const compile_settings& settings) {
  query::compile_options options{.input = query::input_kind::store,
                                 .collections = tables.names(),
                                 .externals = settings.externals,
                                 .registry = &tables.operators(),
                                 .schemas = json_schema(),
                                 .limits = settings.limits,
                                 .admits = settings.admits};
  options.times_as_text = settings.times_as_text;
  for (const auto& table : tables)
    if (table.model().is_view()) options.views.push_back(table.name());
  return options;
}

query::program compile(const json::value& written, const table_set& tables,
                       const compile_settings& settings) {
  auto options = options_for(tables, settings);
  const auto model_of = [&](const std::string& name) {
    return &tables.at(name.empty() ? settings.collection : name).model();
  };
  const auto schema_of = [&](const std::string& name) { return &model_of(name)->schema(); };
  if (is_sql(written)) return select::compile(written.get_string(), options, schema_of, model_of);
  if (!settings.collection.empty()) options.input = query::input_kind::collection;
  auto compiled = query::compile(written, options);
  select::check_document(compiled, options, model_of);
  return compiled;
}

}  // namespace millrace::planner
