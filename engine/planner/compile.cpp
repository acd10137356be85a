#include "engine/planner/compile.hpp"

#include <re2/re2.h>

#include "engine/query/compile.hpp"

namespace millrace::planner {

bool is_sql(const json::value& written) {
  static const RE2 opening{R"((?is)^(?:\s|--[^\n]*\n|/\*.*?\*/)*select\b)", RE2::Latin1};
  return written.is_string() && RE2::PartialMatch(std::string_view{written.get_string()}, opening);
}

query::program compile(const json::value& written, const table_set& tables,
                       const compile_settings& settings) {
  query::compile_options options{.input = query::input_kind::store,
                                 .collections = tables.names(),
                                 .externals = settings.externals,
                                 .registry = &tables.operators(),
                                 .schemas = json_schema(),
                                 .limits = settings.limits};
  if (is_sql(written)) query::fail(errc::bad_sql, "this build has no SQL; write a document", "");
  if (settings.one_collection) options.input = query::input_kind::collection;
  return query::compile(written, options);
}

}  // namespace millrace::planner
