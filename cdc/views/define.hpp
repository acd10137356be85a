#pragma once

#include "cdc/views/stored_view.hpp"

// Adds views to the file, changes them and removes them. Callers hold a transaction.
namespace millrace {

/// By name, the former definitions of the collections that have been given new ones. Null
/// if the name now stands for another table.
using former_definitions = std::map<std::string, json::value>;

struct restarted_view {
  std::string name;
  bool lost_history = false;
};

/// Records `views`, which are some of `schema`'s, in the file. A new or changed one starts empty
/// and awaits its backfill, as does each that reads it, and each whose meaning one of the
/// `redefined` collections changes. Returns all those.
std::vector<restarted_view> define_views(sqlite::connection& db, const view_schema& schema,
                                         const std::vector<const stored_view*>& views,
                                         const former_definitions& redefined);

/// Removes the view and all its state, whoever reads it. Throws JD2004 if there is none.
void remove_view(sqlite::connection& db, std::string_view name);

}  // namespace millrace
