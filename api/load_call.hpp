#pragma once

#include "actors/store_parts.hpp"
#include "engine/entities/load/load.hpp"

namespace millrace {

/// One graph load. Its timeout counts from when this is made.
class load_call {
public:
  struct result {
    load::plan planned;
    detail::keyed_page found;
  };

  /// `key`, if set, is the only root to read.
  load_call(store_reader& reads, const catalog_snapshot& catalog, actor_host& clock,
            const document_table& entity, std::optional<json::value> key, json::value spec,
            query_options options);

  /// Each runs on this thread, inside a call.
  result run() const;
  json::object explain() const;

private:
  load::plan prepare() const;
  load::inputs inputs() const;

  store_reader& reads_;
  const catalog_snapshot& catalog_;
  actor_host& clock_;
  const document_table& entity_;
  std::optional<json::value> key_;
  json::value spec_;
  query_options options_;
  steady_time start_;
};

/// A load reads only entities, which are the same in every version of the catalog.
load_call make_load(store_parts& store, const document_table& entity,
                    std::optional<json::value> key, json::value spec, query_options options);

}  // namespace millrace
