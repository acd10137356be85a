#include "cdc/view/stored_view.hpp"

#include <fmt/format.h>

#include "cdc/view/answer.hpp"
#include "cdc/view/merge.hpp"
#include "cdc/view/pipeline.hpp"
#include "engine/json/writer.hpp"
#include "engine/planner/compile.hpp"
#include "engine/text.hpp"

namespace millrace {
namespace {

// Each bounds how long one step keeps other writers waiting. A backfill scans only at the head of
// the log, so replaying has to outpace the writes between two steps.
constexpr std::size_t rows_per_step = 5'000;
constexpr std::size_t changes_per_step = 4 * rows_per_step;

view_plan plan_of(const definition& view, const table_set& tables) {
  if (!is_identifier(view.name))
    throw error{errc::bad_option, "a view's name must be letters, digits and underscores, not " +
                                      excerpt(json::value(view.name))};
  if (tables.find(view.name) != nullptr)
    throw error{errc::bad_option,
                fmt::format("\"{}\" names both a view and a collection", view.name)};
  try {
    return plan_view(
        planner::compile(view.body, tables, {.externals = std::vector<std::string>{}}));
  } catch (const error& failure) {
    auto details = failure.details();
    details.doc_path = fmt::format("/views/{}/query{}", view.name, details.doc_path.value_or(""));
    throw error{failure.code(), failure.reason(), std::move(details)};
  }
}

}  // namespace

stored_view::stored_view(definition defined, const table_set& tables)
    : definition_{std::move(defined)},
      tables_{tables},
      plan_{plan_of(definition_, tables)},
      storage_{definition_.name} {}

definition stored_view::definition_of(const std::string& name, const view_definition& view) {
  return {name, view.query, json::object{{"throttleMs", view.throttle.count()}}};
}

std::chrono::milliseconds stored_view::throttle() const {
  return std::chrono::milliseconds{definition_.settings.at("throttleMs").to_number<std::int64_t>()};
}

void stored_view::define(sqlite::connection& db) {
  catalog definitions{db};
  for (const auto& other : definitions.all(kind::view))
    if (other.name != name() && ascii_lower(other.name) == ascii_lower(name()))
      throw error{errc::bad_option, fmt::format(R"(the views "{}" and "{}" differ only in case)",
                                                other.name, name())};
  if (definitions.define(kind::view, definition_)) {
    storage_.recreate(db);
    merge(db, plan_, storage_, initial_delta(plan_));
    storage_.set_progress(db, {change_log{db}.head(), backfill_cursor{0, first_rowid}});
  }
  definition_.generation = *definitions.generation(kind::view, name());
}

void stored_view::recognise(sqlite::connection& db) {
  const auto stored = catalog{db}.find(kind::view, name());
  if (stored && to_json(stored->body) == to_json(definition_.body))
    definition_.generation = stored->generation;
}

view_progress stored_view::progress(sqlite::connection& db) const {
  if (definition_.generation == 0)
    throw error{errc::view_behind,
                fmt::format("the view \"{}\" has not been built with this query; "
                            "open the store writable once",
                            name())};
  if (catalog{db}.generation(kind::view, name()) != definition_.generation)
    throw error{errc::superseded,
                fmt::format("the file holds a different definition of the view \"{}\"; reopen the "
                            "store with that one, or without any",
                            name())};
  return storage_.progress(db);
}

view_progress stored_view::advance(writer& out, const view_update& update) const {
  auto& db = out.db();
  auto reached = progress(db);
  const bool fits = !reached.backfill && reached.position == update.after;
  const bool reads_log = !fits || !update.ends_transaction;
  if (reads_log) out.flush_log();
  out.atomically([&] {
    if (fits) {
      merge(db, plan_, storage_, update.delta);
      reached.position = update.through;
    }
    if (reads_log && replay(db, reached) && reached.backfill) backfill(db, reached);
    storage_.set_progress(db, reached);
  });
  return reached;
}

// Returns whether it reached the head. Rows that a backfill has yet to scan are left to the scan.
bool stored_view::replay(sqlite::connection& db, view_progress& progress) const {
  view_pipeline pipeline{plan_};
  change_log log{db};
  const auto enough = progress.position + changes_per_step;
  log.scan(progress.position, [&](const log_record& record) {
    for (std::size_t i = 0; i < plan_.inputs.size(); ++i)
      if (!progress.backfill || backfill_cursor{i, record.rowid} < *progress.backfill)
        pipeline.add_change(plan_.inputs[i], record);
    if (pipeline.full()) merge(db, plan_, storage_, pipeline.take());
    progress.position = record.position;
    return record.position < enough || !record.ends_transaction;
  });
  merge(db, plan_, storage_, pipeline.take());
  return progress.position == log.head();
}

void stored_view::backfill(sqlite::connection& db, view_progress& progress) const {
  view_pipeline pipeline{plan_};
  auto& cursor = *progress.backfill;
  for (std::size_t scanned = 0; cursor.input < plan_.inputs.size();
       cursor = {cursor.input + 1, first_rowid}) {
    const auto& input = plan_.inputs[cursor.input];
    const auto& source = tables_.at(input.collection);
    for (auto row = source.scan(db, cursor.rowid); row.step(); ++scanned) {
      cursor.rowid = row.integer(1);
      if (scanned == rows_per_step || pipeline.full())
        return merge(db, plan_, storage_, pipeline.take());
      pipeline.add_document({input, cursor.rowid, source.scanned_key(row)}, row.bytes(0));
    }
  }
  merge(db, plan_, storage_, pipeline.take());
  progress.backfill.reset();
}

void stored_view::each_item(sqlite::connection& db,
                            const std::function<void(json::value)>& visit) const {
  read_answer(db, plan_, storage_, visit);
}

}  // namespace millrace
