#pragma once

#include "cdc/delivery/selection.hpp"
#include "cdc/views/define.hpp"
#include "millrace/options.hpp"

namespace millrace {

/// What a store declares on top of its tables: capture, views, retention rules, consumers and the
/// triggers of jobs. Opening and migrating both record these once the tables are in place.
class declared_readers {
public:
  /// Throws for a declaration that does not fit `model`, before the file is touched.
  declared_readers(const table_set& model, const options& settings, environment& env);

  /// Records them, writing only what differs. Returns the views that start afresh.
  std::vector<restarted_view> define(sqlite::connection& db, const former_definitions& redefined,
                                     admission& admitted);

  /// For a file that cannot be written: only compiles the views, beside those in the file.
  void verify(sqlite::connection& db);

  /// After either: the declared views, and the others in the file.
  const view_schema& views() const { return *views_; }

private:
  std::vector<const stored_view*> compile_views(
      std::vector<definition> stored, const std::map<std::string, view_definition>& declared);
  void define_capture(sqlite::connection& db, const std::vector<const stored_view*>& views) const;
  void define_consumers(sqlite::connection& db, admission& admitted) const;

  const table_set& model_;
  environment& env_;
  options settings_;  // With a consumer for each job's trigger.
  std::vector<std::string> captured_;
  std::vector<definition> retained_;
  std::map<std::string, selection> selections_;  // By consumer.
  std::optional<view_schema> views_;
};

}  // namespace millrace
