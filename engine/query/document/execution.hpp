#pragma once

#include "engine/query/document/prepared_document.hpp"
#include "engine/storage/sqlite/interruption.hpp"

namespace millrace::document {

/// One run of a query: its frame, and the source that runs its plans.
class execution final : public query::source {
public:
  execution(const prepared_document& query, sqlite::connection& db, const query_options& options,
            rel::run_services services);

  const lowered_query& lowered() const { return query_.lowered_; }

  /// The lowered program, unless the data rules it out.
  const query::program& choose_program();

  /// Gives `action` a lane that is ready to run `rows`. If `is_explained`, parameters that need a
  /// row stay unset.
  bool with_lane(const row_plan& rows, bool is_explained,
                 query::function_ref<bool(rel::lane&)> action);

  bool send(const row_plan& rows, query::sink out);
  bool each_document(const query::scan& which, query::frame& run, query::sink out) override;

  /// A result, free of the run. The row in hand is moved, and not copied.
  json::value take(const query::item& result);

  query::frame& variables() { return frame_; }

private:
  query::item read(const row_plan& rows, const column_binding& output, const rel::lane& in,
                   std::uint32_t row);

  const prepared_document& query_;
  sqlite::connection& db_;
  const sqlite::snapshot one_state_{db_};
  const query_options without_parameters_;
  rel::run_services services_;
  sqlite::interruption stopper_{db_, services_.context.interrupt};
  query::frame frame_;
  std::map<const row_plan*, std::shared_ptr<const rel::plan>> fitted_;
  std::vector<rel::value> values_;  // Of the row in hand, as is `result_`.
  json::value result_;
};

}  // namespace millrace::document
