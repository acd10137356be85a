#include "setup/reader_migrator.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "cdc/delivery/consumer_table.hpp"
#include "cdc/replication/unpacker.hpp"

namespace millrace::migrating {

void reader_migrator::prepare(const declared_work& work, const log_retention& retention,
                              timestamp now) {
  for (const auto& name : work.dropped_consumers) drop_consumer(name);
  for (const auto& name : work.dropped_views) drop_view(name);
  for (const auto& table : work.tables)
    if (gives_up_name(table, tables_)) note_unread_changes(table.former.name, retention, now);
}

void reader_migrator::finish(const table_changes& changes, const view_schema& schema,
                             const std::vector<restarted_view>& restarted) {
  // A mirror's sources may have had the same steps already, or have documents that it has missed.
  if (changes.made_mirror) replica::distrust_sources(db_);
  for (const auto& view : restarted) {
    done_.add({"backfill", view.name, "it starts afresh"});
    if (view.lost_history) lose_history(view.name);
    note_consumers(view.name);
  }
  note_history(changes.edited);
  gone_.insert(changes.gone.begin(), changes.gone.end());
  require_readers_fit(changes.redefined, schema);
}

void reader_migrator::drop_consumer(const std::string& name) {
  if (std::ranges::count(consumer_table::names(db_), name) == 0) return;
  consumer_table{db_, name}.drop(db_);
  done_.add({"drop", name, "a consumer"});
}

void reader_migrator::drop_view(const std::string& name) {
  if (!definitions_.generation(kind::view, name)) return;
  done_.add({"drop", name, "a view"});
  if (holds_history(db_, name)) lose_history(name);
  remove_view(db_, name);
  gone_.insert(name);
}

// The log has those changes under the old name, which the consumer will no longer ask for.
void reader_migrator::note_unread_changes(const std::string& collection,
                                          const log_retention& retention, timestamp now) {
  for (const auto& name : consumer_table::names(db_)) {
    const consumer_table consumer{db_, name};
    const auto status = consumer.status(db_, retention, now);
    const auto& from = consumer.defined().from;
    const bool names_it = std::ranges::count(from, collection) > 0;
    if (status.state == "snapshot" && (names_it || from.empty()))
      throw error{errc::bad_migration,
                  fmt::format(R"(the consumer "{}" has yet to finish its snapshot of "{}"; run it )"
                              R"(first, or declare a "dropConsumer" step)",
                              name, collection)};
    if (!names_it || status.checkpoints.empty()) continue;
    bool unread = false;
    change_log{db_}.scan(status.position, [&](const log_record& record) {
      unread = record.collection == collection;
      return !unread;
    });
    if (unread)
      done_.add_loss(name, fmt::format("the changes to {} that it has yet to read", collection));
  }
}

void reader_migrator::note_consumers(const std::string& view) {
  for (const auto& name : consumer_table::names(db_))
    if (std::ranges::count(consumer_table{db_, name}.defined().from, view) > 0)
      done_.add({"note", name, fmt::format("it is sent no changes for the backfill of {}", view)});
}

void reader_migrator::note_history(const std::set<std::string>& edited) {
  for (const auto& view : definitions_.all(kind::view))
    if (holds_history(db_, view.name) &&
        std::ranges::any_of(sources_of(view), [&](auto& name) { return edited.contains(name); }))
      done_.add({"note", view.name, "it goes on counting expired documents as they were"});
}

void reader_migrator::require_readers_fit(const former_definitions& redefined,
                                          const view_schema& schema) {
  const auto is_gone = [&](const std::string& name) {
    return gone_.contains(name) && tables_.find(name) == nullptr &&
           !definitions_.generation(kind::view, name);
  };
  const auto is_touched = [&](const auto& name) {
    return gone_.contains(name) || redefined.contains(name);
  };
  for (const auto& [name, why] : schema.refused())
    if (std::ranges::any_of(sources_of(*definitions_.find(kind::view, name)), is_touched))
      throw error{errc::bad_migration,
                  fmt::format(R"(the view "{}" would not fit: {}; declare it anew, or declare a )"
                              R"("dropView" step)",
                              name, why.reason())};
  for (const auto& name : consumer_table::names(db_))
    if (std::ranges::any_of(consumer_table{db_, name}.defined().from, is_gone))
      throw error{errc::bad_migration,
                  fmt::format(R"(the consumer "{}" reads what would be gone; declare it anew, or )"
                              R"(declare a "dropConsumer" step)",
                              name)};
}

void reader_migrator::lose_history(const std::string& view) {
  done_.add_loss(view, "what it keeps of expired documents");
}

}  // namespace millrace::migrating
