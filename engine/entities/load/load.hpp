#pragma once

#include "engine/entities/load/plan.hpp"
#include "millrace/entity.hpp"
#include "millrace/options.hpp"

// Graph loads: `prepare` a specification once, and `run` it on any connection.
namespace millrace::load {

struct inputs {
  json::object externals;
  std::optional<json::value> key;   ///< If set, the only root to read.
  std::function<void()> interrupt;  ///< Called often, if set. It stops the run by throwing.
};

/// Runs one statement. Under a profile, throws JD2007 if all levels together pass its `max_rows`.
detail::keyed_page run(const plan& planned, sqlite::connection& db, const inputs& given = {});

/// What `run` would do, as `entity::explain_load` gives it.
json::object explain(const plan& planned, sqlite::connection& db, const inputs& given = {});

/// Passes each document that `run` found through the hooks, the included ones first.
void apply_hooks(const plan& planned, std::span<const fetch_hook> hooks, detail::keyed_page& found);

}  // namespace millrace::load
