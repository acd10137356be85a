// Removing and updating by query. The keys are gathered first, so that no write moves a row that
// the search has yet to reach.
#include <fmt/format.h>

#include "actors/runtime.hpp"
#include "cdc/scratch.hpp"
#include "engine/collection/keys.hpp"
#include "engine/collection/rewrite.hpp"
#include "engine/planner/compile.hpp"
#include "engine/planner/plan.hpp"
#include "engine/planner/predicates.hpp"
#include "engine/spool.hpp"
#include "engine/sqlite/jsonb.hpp"

namespace millrace {
namespace {

class bulk_write {
public:
  bulk_write(runtime& store, const document_table& table, const json::value& which,
             const bulk_options& options)
      : store_{store}, table_{table}, which_{which}, options_{options} {}

  /// `write_for` gives the write for one key, or nothing if its document has gone.
  template <class WriteFor>
  bulk_result run(const WriteFor& write_for) {
    if (table_.model().is_view())
      throw error{errc::bad_operation,
                  fmt::format("\"{}\" is a view; write to what it reads", table_.name())};
    if (!planner::is_sql(which_)) {
      require_condition(which_);
      require_declared(which_, table_.model());
    }
    const auto pass = store_.enter();
    if (options_.dry_run) {
      store_.read([&](sqlite::connection& db) { gather(db); });
      return result_;
    }
    store_.require_may_block();
    store_.writes().transaction([&] {
      auto& out = store_.writes().held();
      for (const auto& key : gather(out.db()))
        if (const std::optional<row_write> write = write_for(out.db(), key))
          result_.changed += out.apply(*write).changed ? 1 : 0;
    });
    return result_;
  }

private:
  bool wants_more() const { return !options_.limit || result_.matched < *options_.limit; }

  void add(json::value key) {
    keys_.add(std::move(key));
    ++result_.matched;
  }

  cursor gather(sqlite::connection& db) {
    if (!holds_key(table_.model()) && planner::is_sql(which_))
      throw error{errc::bad_operation,
                  fmt::format("a SELECT cannot see the keys that the store allocates for \"{}\"; "
                              "give a condition over $it",
                              table_.name())};
    const auto plan = store_.queries().prepare(search(), table_.name(), std::nullopt);
    for (const auto& name : plan->unplanned.collections)
      if (store_.tables().at(name).model().is_view())
        throw error{errc::bad_operation,
                    fmt::format("a write by query cannot read the view \"{}\"", name)};
    if (holds_key(table_.model()))
      gather_found(planner::run(*plan, db, {.externals = options_.externals}, [] {}));
    else
      gather_scanned(db);
    return std::move(keys_).finish();
  }

  json::value search() const {
    if (planner::is_sql(which_)) return which_;
    json::object phrase;
    phrase["$for"].emplace_object()["it"] = "$[*]";
    phrase["$where"] = which_;
    phrase["$return"] = "$it";
    if (!options_.limit) return phrase;
    return json::object{{"$subsequence", json::array{phrase, 0, *options_.limit}}};
  }

  void gather_found(cursor rows) {
    for (auto row = rows.next(); row && wants_more(); row = rows.next())
      add(document_key(table_.model(), *row));
  }

  void gather_scanned(sqlite::connection& db) {
    document_expression condition{which_, store_.tables().operators(), options_.externals};
    for (auto row = table_.scan(db); wants_more() && row.step();)
      if (const auto document = jsonb::decode(row.bytes(0));
          store_.queries().predicates().admits(table_.name(), document) &&
          condition.holds_for(document))
        add(table_.scanned_key(row));
  }

  runtime& store_;
  const document_table& table_;
  const json::value& which_;
  const bulk_options& options_;
  spool keys_;
  bulk_result result_;
};

}  // namespace

bulk_result collection::remove_where(const json::value& which, const bulk_options& options) const {
  return bulk_write{*runtime_, table(), which, options}.run(
      [&](sqlite::connection&, const json::value& key) { return table().prepare_remove(key); });
}

bulk_result collection::update_where(const json::value& which, const json::object& changes,
                                     const bulk_options& options) const {
  require_declared(changes, table().model());
  assignments edit{changes, runtime_->tables().operators(), options.externals};
  // A join can give one key twice, and an update such as an increment must happen once.
  const auto updated = open_scratch();
  updated->execute("CREATE TABLE keys (key TEXT PRIMARY KEY) WITHOUT ROWID");
  const bool may_repeat = planner::is_sql(which);
  return bulk_write{*runtime_, table(), which, options}.run(
      [&](sqlite::connection& db, const json::value& key) -> std::optional<row_write> {
        if (may_repeat && updated->run("INSERT OR IGNORE INTO keys VALUES (?)", to_json(key)) == 0)
          return std::nullopt;
        const auto document = table().get(db, key);
        if (!document) return std::nullopt;
        return row_write{&table(), key, row_write::patch{edit.steps_for(*document)}};
      });
}

}  // namespace millrace
