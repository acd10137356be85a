#pragma once

#include "cdc/views/stored_view.hpp"

// Adds views to the file, changes them and removes them. Callers hold a transaction.
namespace millrace {

/// The former definition of each collection that has been redefined, by name. It is null if the
/// name now stands for a different table.
using former_definitions = std::map<std::string, json::value>;

struct restarted_view {
  std::string name;
  bool lost_history = false;
};

/// Records `views`, which are some of `schema`'s, in the file. Returns the views that it emptied
/// for a new backfill: those that are new or changed, those whose meaning a `redefined` collection
/// changes, and those that read any of these.
std::vector<restarted_view> define_views(sqlite::connection& db, const view_schema& schema,
                                         const std::vector<const stored_view*>& views,
                                         const former_definitions& redefined);

/// Removes the view and all its state, even if something reads it. Throws JD2004 if there is none.
void remove_view(sqlite::connection& db, std::string_view name);

}  // namespace millrace
