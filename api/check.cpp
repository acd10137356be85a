#include "api/check.hpp"

#include <fmt/format.h>

#include "cdc/views/verify.hpp"
#include "engine/documents/keys.hpp"
#include "engine/json/writer.hpp"
#include "engine/storage/sqlite/jsonb.hpp"

namespace millrace {
namespace {

constexpr std::size_t max_problems = 100;

class checker {
public:
  explicit checker(sqlite::connection& db) : db_{db} {}

  check_report take_report() { return std::move(report_); }

  /// Runs one check. What it throws is a finding too, and the other checks go on.
  template <class Check>
  void attempt(std::string_view subject, const Check& check) {
    try {
      check();
    } catch (const error& failure) {
      found(subject, failure.what());
    }
  }

  void pages() {
    for (auto row = db_.query("PRAGMA integrity_check"); row.step();)
      if (row.bytes(0) != "ok") found("the file", row.bytes(0));
    for (auto row = db_.query("PRAGMA foreign_key_check"); row.step();)
      found(row.bytes(0),
            fmt::format("row {} refers to a missing {}", row.integer(1), row.bytes(2)));
  }

  void documents(const document_table& source) {
    for (auto row = source.scan(db_); row.step(); ++report_.documents) {
      // Reads the key's column, since the document may be damaged or disagree with it.
      const auto key = source.model().is_collection() ? row.scalar(2) : source.scanned_key(row);
      try {
        document(source, key, jsonb::decode(row.bytes(0)));
      } catch (const error& failure) {
        found(fmt::format("{} {}", source.name(), excerpt(key)), failure.what());
      }
    }
  }

  void log() {
    change_log log{db_};
    bool whole = true;
    log.scan(log.trimmed(), [&](const log_record& record) {
      if (record.is_gap()) return true;
      whole = to_change(record).ends_transaction;
      return ++report_.changes > 0;
    });
    if (!whole) found("the log", "it ends inside a transaction");
  }

  void view(const view_tree& tree, std::size_t index) {
    if (tree.progress(db_).backfilling[index])
      throw error{errc::view_behind, "it has yet to finish its backfill"};
    if (const auto difference = find_difference(db_, tree, index))
      found("view " + tree.views()[index]->name(), *difference);
    ++report_.views;
  }

private:
  static void document(const document_table& source, const json::value& key,
                       const json::value& stored) {
    source.validate(stored);
    if (source.model().key_path.empty()) return;
    const auto own_key = document_key(source.model(), stored);
    if (const auto expected = column_key(source.model(), own_key);
        !expected || !json_equal(*expected, key))
      throw error{errc::bad_key, "the document in this row has the key " + excerpt(own_key)};
  }

  void found(std::string_view subject, std::string_view problem) {
    if (report_.problems.size() < max_problems)
      report_.problems.push_back(fmt::format("{}: {}", subject, problem));
  }

  sqlite::connection& db_;
  check_report report_;
};

}  // namespace

check_report check_store(sqlite::connection& db, const table_set& tables,
                         const view_forest& views) {
  const sqlite::snapshot one_state{db};
  checker check{db};
  check.attempt("the file", [&] { check.pages(); });
  for (const auto& source : tables)
    if (!source.model().is_view()) check.attempt(source.name(), [&] { check.documents(source); });
  if (catalog{db}.installed()) check.attempt("the log", [&] { check.log(); });
  for (const auto& tree : views.trees)
    for (std::size_t i = 0; i < tree->views().size(); ++i)
      check.attempt("view " + tree->views()[i]->name(), [&] { check.view(*tree, i); });
  for (const auto& unfit : views.unfit)
    check.attempt("view " + unfit.first, [&] { throw error{unfit.second}; });
  return check.take_report();
}

}  // namespace millrace
