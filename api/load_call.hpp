#pragma once

#include "api/runtime.hpp"
#include "engine/entities/load/load.hpp"

namespace millrace {

/// One graph load, from the moment at which its time starts to count.
class load_call {
public:
  struct result {
    load::plan planned;
    detail::keyed_page found;
  };

  /// `key`, if set, is the only root to read.
  load_call(runtime& store, const document_table& entity, std::optional<json::value> key,
            json::value spec, query_options options);

  /// Each runs on this thread, which holds a pass.
  result run() const;
  json::object explain() const;

  /// Runs it on a query actor.
  future<result> start() &&;

private:
  load::plan prepare() const;
  load::inputs inputs() const;

  runtime& store_;
  const document_table& entity_;
  std::optional<json::value> key_;
  json::value spec_;
  query_options options_;
  steady_time start_;
};

}  // namespace millrace
