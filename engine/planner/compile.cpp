#include "engine/planner/compile.hpp"

#include "engine/select/compile.hpp"

namespace millrace::planner {

bool is_sql(const json::value& written) {
  return written.is_string() && select::is_statement(written.get_string());
}

query::program compile(const json::value& written, const table_set& tables,
                       const compile_settings& settings) {
  query::compile_options options{.input = query::input_kind::store,
                                 .collections = tables.names(),
                                 .externals = settings.externals,
                                 .registry = &tables.operators(),
                                 .schemas = json_schema(),
                                 .limits = settings.limits,
                                 .admits = settings.admits};
  for (const auto& table : tables)
    if (table.model().is_view()) options.views.push_back(table.name());
  if (is_sql(written))
    return select::compile(written.get_string(), options, [&](const std::string& name) {
      const auto* table = tables.find(name);
      return table == nullptr ? nullptr : &table->model().schema();
    });
  if (settings.one_collection) options.input = query::input_kind::collection;
  return query::compile(written, options);
}

}  // namespace millrace::planner
