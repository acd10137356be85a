#include "engine/planner/query_engine.hpp"

#include "engine/planner/compile.hpp"
#include "engine/query/evaluate.hpp"
#include "engine/spool.hpp"
#include "engine/sqlite/jsonb.hpp"

namespace millrace::planner {

struct plan {
  const table_set& tables;
  std::string collection;
  query::program program;
};

struct query_engine::state {
  const table_set& tables;
};

namespace {

class table_source final : public query::source {
public:
  table_source(const plan& planned, sqlite::connection& db) : plan_{planned}, db_{db} {}

  bool each_document(const query::scan& which, query::frame& run, query::sink out) override {
    const auto& name = which.collection.empty() ? plan_.collection : which.collection;
    for (auto row = plan_.tables.at(name).scan(db_); row.step();)
      if (!out(run.own(jsonb::decode(row.bytes(0))))) return false;
    return true;
  }

private:
  const plan& plan_;
  sqlite::connection& db_;
};

}  // namespace

query_engine::query_engine(const table_set& tables, const std::optional<profile>& bounds)
    : state_{std::make_unique<state>(state{tables})} {
  if (bounds) throw error{errc::bad_option, "this build has no profiles"};
}

query_engine::~query_engine() = default;

std::shared_ptr<const plan> query_engine::prepare(const json::value& written,
                                                  std::string_view collection,
                                                  const std::optional<profile>& tighter) const {
  if (tighter) throw error{errc::bad_option, "this build has no profiles"};
  return std::make_shared<plan>(
      plan{state_->tables, std::string{collection},
           compile(written, state_->tables, {.one_collection = !collection.empty()})});
}

std::optional<std::chrono::milliseconds> query_engine::timeout(const query_options& options) const {
  return options.timeout;
}

cursor run(const plan& planned, sqlite::connection& db, const query_options& options,
           const std::function<void()>& interrupt) {
  if (options.strict) throw error{errc::residual_refused, "the evaluator runs the whole query"};
  const sqlite::snapshot one_state{db};
  table_source input{planned, db};
  query::frame frame{planned.program, {&input, &options.externals, interrupt}};
  spool results;
  query::run_program(planned.program, frame, [&](const query::item& next) {
    results.add(*next);
    return true;
  });
  return std::move(results).finish();
}

json::object explain(const plan& /*planned*/, sqlite::connection& /*db*/,
                     const query_options& /*options*/) {
  const json::object reason{{"construct", "$"}, {"reason", "the evaluator runs the whole query"}};
  return {{"scans", json::array{}},
          {"residual", json::object{{"reasons", json::array(1, reason)}}}};
}

}  // namespace millrace::planner
