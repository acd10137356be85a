// The report on a store's health. docs/operations.md lists its members.
#include <fmt/format.h>
#include <sqlite3.h>

#include "actors/store_parts.hpp"
#include "api/restrictions.hpp"
#include "engine/query/planner/predicates.hpp"
#include "engine/storage/change_log.hpp"
#include "engine/storage/receipts.hpp"
#include "millrace/jobs.hpp"
#include "millrace/replication.hpp"

namespace millrace {
namespace {

// These are far past what a store shows while anything is running it.
constexpr std::chrono::minutes stale_view{10};
constexpr std::chrono::minutes silent_source{10};
constexpr std::chrono::hours overdue{1};

class status_report {
public:
  json::object finish() && {
    report_["attention"] = std::move(attention_);
    return std::move(report_);
  }

  void set(std::string_view member, json::value value) { report_[member] = std::move(value); }

  void file(sqlite::connection& db, file_system& files) {
    const auto page = db.scalar("PRAGMA page_size").as_int64();
    const auto bytes = page * db.scalar("PRAGMA page_count").as_int64();
    json::object facts{{"bytes", bytes},
                       {"freeBytes", page * db.scalar("PRAGMA freelist_count").as_int64()}};
    const std::string name = sqlite3_db_filename(db.handle(), "main");
    const auto room = files.free_bytes(name);
    facts["walBytes"] = files.info(name + "-wal").value_or(file_info{}).size;
    if (room) facts["diskFreeBytes"] = *room;
    if (room && std::cmp_less(*room, bytes))
      attend("the disk has less room than the file takes, which a backup or a migration may need");
    report_["file"] = std::move(facts);
  }

  // A table's size includes its indexes. Without SQLite's dbstat there are only the rows.
  void tables(sqlite::connection& db) {
    const bool has_sizes = sqlite3_compileoption_used("ENABLE_DBSTAT_VTAB") != 0;
    json::array all;
    for (auto row = db.query("SELECT name FROM sqlite_schema WHERE type = 'table' "
                             "AND name NOT GLOB 'sqlite_*' ORDER BY name GLOB '_millrace_*', name");
         row.step();) {
      const auto name = row.bytes(0);
      json::object facts{{"name", name},
                         {"rows", db.scalar("SELECT count(*) FROM " + sql::quote_name(name))}};
      if (has_sizes)
        facts["bytes"] = db.scalar(
            "SELECT sum((SELECT pgsize FROM dbstat('main', 1) d WHERE d.name = s.name)) "
            "FROM sqlite_schema s WHERE tbl_name = ? AND rootpage > 0",
            name);
      all.emplace_back(std::move(facts));
    }
    report_["tables"] = std::move(all);
  }

  void log(sqlite::connection& db) {
    change_log changes{db};
    const auto trimmed = changes.trimmed();
    const auto kept = changes.backlog_after(trimmed);
    json::object facts{{"position", changes.head()},
                       {"changes", changes.count_after(trimmed)},
                       {"bytes", kept ? kept->bytes : 0}};
    if (kept) facts["since"] = to_text(kept->since);
    report_["log"] = std::move(facts);
  }

  void retention(sqlite::connection& db, const table_set& tables, timestamp now) {
    json::array all;
    for (const auto& rule : load_expiry_rules(db, tables)) {
      const auto& name = rule.collection();
      const auto [due, undated] = rule.backlog_at(db, now);
      all.emplace_back(
          json::object{{"name", name},
                       {"for", catalog{db}.find(kind::retention, name)->body.at("for")},
                       {"due", due},
                       {"undated", undated}});
      if (rule.backlog_at(db, now - overdue).due > 0)
        attend(
            fmt::format("expiry of \"{}\" is behind; run `millrace work` with its rule, or drop "
                        "the rule",
                        name));
      if (undated > 0)
        attend(fmt::format("{} of the documents in \"{}\" will never expire, for want of a time",
                           undated, name));
    }
    report_["retain"] = std::move(all);
  }

  void views(const std::vector<view_status>& statuses) {
    json::array all;
    for (const auto& view : statuses) {
      all.emplace_back(to_object(view));
      if (view.mode == "unfit")
        attend(
            fmt::format("the view \"{}\" was made for another model; run `millrace migrate`, or it "
                        "holds back the change log unless another process runs it",
                        view.name));
      else if (view.staleness > stale_view)
        attend(fmt::format("the view \"{}\" is {} changes behind", view.name, view.lag));
    }
    report_["views"] = std::move(all);
  }

  void failing_views(sqlite::connection& db, const view_forest& forest) {
    for (const auto& tree : forest.trees)
      for (std::size_t i = 0; i < tree->views().size(); ++i) try {
          tree->require_sound(db, i);
        } catch (const error& failure) {
          attend(
              fmt::format("the view \"{}\" fails: {}", tree->views()[i]->name(), failure.what()));
        }
  }

  void consumers(const std::vector<consumer_status>& statuses) {
    json::array all;
    for (const auto& one : statuses) {
      all.emplace_back(json::object{{"name", one.name},
                                    {"state", one.state},
                                    {"lag", one.lag},
                                    {"deadLetters", one.dead_letters}});
      if (one.dead_letters > 0)
        attend(
            fmt::format("the consumer \"{}\" has dead letters; redrive or discard them", one.name));
    }
    report_["consumers"] = std::move(all);
  }

  void queues(const std::vector<job_kind_status>& kinds, timestamp now) {
    json::array all;
    for (const auto& one : kinds) {
      all.emplace_back(to_object(one));
      if (one.count(job_state::dead) > 0)
        attend(
            fmt::format("\"{}\" has dead jobs; see `millrace jobs list --state dead`", one.kind));
      if (one.paused) attend(fmt::format("the jobs of \"{}\" are paused", one.kind));
      if (one.next_tick && *one.next_tick < now - overdue)
        attend(fmt::format("the schedule of \"{}\" is overdue; run `millrace work`, or drop it",
                           one.kind));
    }
    report_["jobs"] = std::move(all);
  }

  void sources(const std::vector<source_status>& statuses, timestamp now) {
    json::array all;
    for (const auto& one : statuses) {
      json::object facts{{"name", one.name}, {"position", nullptr}, {"heard", to_text(one.heard)}};
      if (one.position) facts["position"] = *one.position;
      all.emplace_back(std::move(facts));
      if (!one.position)
        attend(fmt::format("the source \"{}\" has a gap, and its relay has yet to send a snapshot",
                           one.name));
      else if (one.heard < now - silent_source)
        attend(fmt::format("nothing has come from the source \"{}\" since {}", one.name,
                           to_text(one.heard)));
    }
    report_["sources"] = std::move(all);
  }

  void attend(std::string_view matter) { attention_.emplace_back(matter); }

private:
  json::object report_;
  json::array attention_;
};

}  // namespace

json::object to_object(const view_status& view) {
  return {{"name", view.name},
          {"position", view.position},
          {"lag", view.lag},
          {"mode", view.mode},
          {"stalenessMs", view.staleness.count()}};
}

std::uint64_t store::receipt_count() const {
  const auto call = parts_->calls.enter();
  return parts_->reads.read_snapshot([&](sqlite::connection& db) {
    return catalog{db}.installed() ? count_receipts(db, parts_->host->now()) : 0;
  });
}

json::object store::status() const {
  const auto call = parts_->calls.enter_between_transactions("status");
  require_unrestricted(parts_->catalog, "the status");
  const auto now = parts_->host->now();
  status_report report;
  report.set("identity", json::value(identity()));
  parts_->reads.read_snapshot([&](sqlite::connection& db) {
    report.file(db, parts_->host->files());
    report.tables(db);
    if (!catalog{db}.installed()) return;
    report.log(db);
    report.set("receipts", count_receipts(db, now));
    report.retention(db, parts_->model, now);
    report.failing_views(db, *parts_->views.current(db));
  });
  report.views(views());
  report.consumers(consumers());
  for (const auto& warning : parts_->consumers.warnings()) report.attend(warning);
  report.queues(jobs().kinds(), now);
  report.sources(inbox{*this}.sources(), now);
  return std::move(report).finish();
}

}  // namespace millrace
