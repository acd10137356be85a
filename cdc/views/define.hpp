#pragma once

#include "cdc/views/stored_view.hpp"
#include "engine/catalog/collections.hpp"

// Adds views to the file, changes them and removes them. Callers hold a transaction.
namespace millrace {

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

/// For a file that was of format 1, whose views did binary arithmetic and read times as text.
/// Starts them afresh, apart from those that hold history, which go on reading times as text.
/// Those that are `consumed` are restated, so that their consumers miss no change.
void upgrade_views(sqlite::connection& db, const std::set<std::string>& consumed);

/// Throws MR0001 for a view in the file that reads documents that expire, unless it says what that
/// means to it, and can do what it says.
void require_expiry_choices(sqlite::connection& db, const view_schema& schema);

/// Removes the view and all its state, even if something reads it. Throws JD2004 if there is none.
void remove_view(sqlite::connection& db, std::string_view name);

}  // namespace millrace
