// Removing and updating by query. The keys are gathered first, so that no write moves a row that
// the search has yet to reach.
#include <fmt/format.h>

#include "actors/store_parts.hpp"
#include "engine/documents/keys.hpp"
#include "engine/documents/rewrite.hpp"
#include "engine/query/planner/compile.hpp"
#include "engine/query/planner/predicates.hpp"
#include "engine/query/select/select_engine.hpp"
#include "engine/query/sql/condition.hpp"
#include "engine/query/sql/key.hpp"
#include "engine/query/sql/vacuous.hpp"
#include "engine/schema/shape.hpp"
#include "engine/spool.hpp"
#include "engine/storage/scratch.hpp"
#include "engine/storage/sqlite/jsonb.hpp"

namespace millrace {
namespace {

class bulk_write {
public:
  bulk_write(store_parts& store, const document_table& table, const json::value& which,
             const bulk_options& options)
      : calls_{store.calls},
        reads_{store.reads},
        writes_{store.writes},
        catalog_{store.catalog.pin()},
        now_{store.host->now()},
        table_{table},
        which_{which},
        options_{options} {}

  /// `write_for` gives the write for one key, or nothing if its document has gone.
  template <class WriteFor>
  bulk_result run(const WriteFor& write_for) {
    if (table_.model().is_view())
      throw error{errc::bad_operation,
                  fmt::format("\"{}\" is a view; write to what it reads", table_.name())};
    if (!select::is_sql_condition(which_)) require_declared(which_, table_.model());
    const auto call = calls_.enter();
    if (options_.dry_run) {
      reads_.read([&](sqlite::connection& db) { gather(db); });
      return result_;
    }
    calls_.require_may_block();
    writes_.transaction([&] {
      auto& out = writes_.held();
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
    planner::is_sql(which_) ? gather_selected(db) : gather_matching(db);
    return std::move(keys_).finish();
  }

  void require_no_view(const std::set<std::string>& names) const {
    for (const auto& name : names)
      if (catalog_->tables.at(name).model().is_view())
        throw error{errc::bad_operation,
                    fmt::format("a write by query cannot read the view \"{}\"", name)};
  }

  void gather_selected(sqlite::connection& db) {
    const auto select = catalog_->sql->prepare(which_.get_string(), std::nullopt);
    planner::require_listed(select->bounds, table_.name());
    require_no_view(select->collections);
    gather_found(catalog_->sql->query(*select, db, {.externals = options_.externals},
                                      {{relational::value::instant(now_), [] {}}}));
  }

  void gather_matching(sqlite::connection& db) {
    // A query document cannot give an allocated key, so such a table is scanned. The plan is still
    // made, since planning checks the table against the profile.
    const bool scans = !holds_key(table_.model());
    const auto plan = catalog_->sql->prepare_tree(
        search(scans && select::is_sql_condition(which_) ? json::value(true) : which_),
        table_.name(), std::nullopt);
    require_no_view(plan->compiled().collections);
    require_no_switch(plan->compiled());
    if (scans)
      gather_scanned(db);
    else
      gather_found(plan->run(db, {.externals = options_.externals}, {{.interrupt = [] {}}}));
  }

  // A query's condition may be a bare parameter. Here one such as `"$id"` would match every
  // document.
  static void require_no_switch(const query::program& search) {
    const auto* window = search.root->as<query::call>();
    const auto& phrase = window != nullptr ? *window->args.front() : *search.root;
    select::require_row_read(*phrase.as<query::phrase>()->where, select::external_slots(search),
                             "it");
  }

  json::value search(const json::value& which) const {
    json::object phrase;
    phrase["$for"].emplace_object()["it"] = "$[*]";
    phrase["$where"] = which;
    phrase["$return"] = "$it";
    if (!options_.limit) return phrase;
    return json::object{{"$subsequence", json::array{phrase, 0, *options_.limit}}};
  }

  void gather_found(cursor rows) {
    for (auto row = rows.next(); row && wants_more(); row = rows.next()) add(key_in(*row));
  }

  // Beside other members, `_key` could be one of the document's own, from a `*`.
  json::value key_in(const json::value& row) const {
    const auto& model = table_.model();
    const auto* columns = row.if_object();
    if (planner::is_sql(which_) && columns->size() == 1 && columns->contains(select::key_column) &&
        !shape{model.schema()}.declares(select::key_column))
      return columns->at(select::key_column);
    if (holds_key(model)) return document_key(model, row);
    throw error{errc::bad_operation,
                fmt::format("the keys of \"{}\" are not in its documents; select _key alone",
                            table_.name())};
  }

  void gather_scanned(sqlite::connection& db) {
    select::condition_scope scope{
        .tables = {&table_.model()}, .has_key = true, .registry = &catalog_->tables.operators()};
    for (const auto& one : options_.externals) scope.parameters.emplace_back(one.key());
    const auto condition = select::compile_condition(which_, scope);
    auto values = options_.externals;
    for (auto row = table_.scan(db); wants_more() && row.step();) {
      values[select::key_column] = table_.scanned_key(row);
      values["it"] = jsonb::decode(row.bytes(0));
      if (catalog_->queries.predicates().admits(table_.name(), values.at("it")) &&
          select::holds(condition, values))
        add(values.at(select::key_column));
    }
  }

  call_tracker& calls_;
  store_reader& reads_;
  owner& writes_;
  pinned_catalog catalog_;
  timestamp now_;
  const document_table& table_;
  const json::value& which_;
  const bulk_options& options_;
  spool keys_;
  bulk_result result_;
};

}  // namespace

bulk_result collection::remove_where(const json::value& which, const bulk_options& options) const {
  return bulk_write{*parts_, table(), which, options}.run(
      [&](sqlite::connection&, const json::value& key) { return table().prepare_remove(key); });
}

bulk_result collection::update_where(const json::value& which, const json::object& changes,
                                     const bulk_options& options) const {
  require_declared(changes, table().model());
  assignments edit{changes, parts_->model.operators(), options.externals};
  // A join can give one key twice, and an update such as an increment must happen once.
  const auto updated = open_scratch();
  updated->execute("CREATE TABLE keys (key TEXT PRIMARY KEY) WITHOUT ROWID");
  const bool may_repeat = planner::is_sql(which);
  return bulk_write{*parts_, table(), which, options}.run(
      [&](sqlite::connection& db, const json::value& key) -> std::optional<row_write> {
        if (may_repeat && updated->run("INSERT OR IGNORE INTO keys VALUES (?)", to_json(key)) == 0)
          return std::nullopt;
        const auto document = table().get(db, key);
        if (!document) return std::nullopt;
        return row_write{&table(), key, row_write::patch{edit.steps_for(*document)}};
      });
}

}  // namespace millrace
