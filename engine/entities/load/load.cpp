// Each level is an aggregate over its rows, and each include is a correlated subquery among its
// parent's arguments. SQLite therefore runs a row's includes just before it passes on the row, and
// the documents are built straight from the columns, with no JSON text in between.
#include "engine/entities/load/load.hpp"

#include <algorithm>

#include <fmt/format.h>
#include <sqlite3.h>

#include "engine/documents/keys.hpp"
#include "engine/entities/load/filter.hpp"
#include "engine/entities/load/order.hpp"
#include "engine/on_exit.hpp"
#include "engine/query/planner/entity_table.hpp"

namespace millrace::load {
namespace {

using planner::column_values;
using strings = std::vector<std::string>;

// The alias has a space, so no table can have the same name.
std::string alias_at(std::size_t depth) {
  return sql::quote_name(fmt::format("level {}", depth));
}

std::string select_from(const collection_model& table, strings columns, strings tests,
                        std::string alias = "") {
  return sql::select{std::move(columns), sql::quote_name(table.name), std::move(tests),
                     std::move(alias)}
      .text();
}

std::string column_is(std::string_view column, std::string_view value) {
  return sql::compare(sql::quote_column(column), sql::comparator::equal, value);
}

// Adds `column` unless it is there, and returns its number, counted from 1 as in ORDER BY.
std::size_t place_in(strings& columns, const std::string& column) {
  const auto place = std::ranges::find(columns, column) - columns.begin();
  if (place == std::ssize(columns)) columns.push_back(column);
  return place + 1;
}

// Reads the next of a call's arguments, and moves past them.
std::optional<json::value> take(const planner::reader& value, column_values& row) {
  const auto own = row.first(value.columns.size());
  row = row.subspan(own.size());
  return value.read(own);
}

// One level's documents, until their parent takes them.
struct level_rows {
  const level& planned;
  planner::reader document;
  std::vector<level_rows*> includes;
  std::vector<json::value> rows;

  json::array release() {
    json::array all(std::move_iterator{rows.begin()}, std::move_iterator{rows.end()});
    rows.clear();
    return all;
  }

  json::value member(sqlite3_value* subquery) {
    if (planned.counts) return sqlite3_value_int64(subquery);
    if (planned.relation->kind != relation_kind::to_one) return release();
    auto only = rows.empty() ? json::value() : std::move(rows.front());
    rows.clear();
    return only;
  }
};

class statement {
public:
  statement(const plan& planned, const inputs& given)
      : plan_{planned}, given_{given}, bounds_{planned.root.rows.query.bounds} {
    auto& root = levels_.emplace_back(level_rows{planned.root});
    auto tests = filter_of(planned.root.rows, true);
    if (bounds_) held_.emplace(frames_.front(), "");
    if (given.key)
      test_key(tests, *given.key);
    else if (prefers_range())
      tests = {sql::among_matches(planned.root.rows.model->name, tests)};
    text_ = select_documents(root, tests, 0);
  }

  const std::string& text() const { return text_; }

  strings narrative(sqlite::connection& db) { return bound_.narrative(db, text_); }

  detail::keyed_page run(sqlite::connection& db) {
    constexpr int instructions_between_polls = 1024;
    if (bounds_ && bounds_->refuse_full_scan) refuse_scans(db);
    if (given_.interrupt)
      sqlite3_progress_handler(db.handle(), instructions_between_polls, poll, this);
    const on_exit stop_polling{[&] { sqlite3_progress_handler(db.handle(), 0, nullptr, nullptr); }};
    try {
      bound_.prepare(db, text_).step();
    } catch (const sqlite::failure&) {
      if (failure_) std::rethrow_exception(failure_);
      throw;
    }
    // Two spellings of one instant have the same epoch.
    if (given_.key && !found_.keys.empty() && !json_equal(found_.keys[0], *given_.key)) return {};
    found_.rows = levels_.front().release();
    return std::move(found_);
  }

private:
  strings filter_of(const selection& rows, bool searches) {
    auto& run = frames_.emplace_back(
        rows.query.program, query::run_options{nullptr, &given_.externals, given_.interrupt});
    return filter(rows, run, bound_, searches);
  }

  // Given a range on one column and an order on another, SQLite would scan in order rather than use
  // the range and sort. That is quicker only when the load takes one page.
  bool prefers_range() const {
    const auto& rows = plan_.root.rows.scan;
    const auto is_indexed_range = [](const planner::condition& one) {
      return one.decides && one.column && one.column->leads && is_range(one.test.holds);
    };
    return (!plan_.root.take || (bounds_ && bounds_->refuse_full_scan)) &&
           std::ranges::any_of(rows.conditions, is_indexed_range);
  }

  void test_key(strings& tests, const json::value& key) {
    const auto& model = *plan_.root.rows.model;
    const auto parts = column_key(model, key);
    if (!parts) {
      tests.emplace_back(sql::never);
      return;
    }
    for (std::size_t i = 0; i < model.keys.size(); ++i)
      tests.push_back(column_is(model.columns[model.keys[i]].name,
                                bound_.scalar(parts->is_array() ? parts->at(i) : *parts)));
  }

  // The aggregate's arguments are the document's columns, then the includes, and for the root the
  // columns of its key and of its order.
  std::string select_documents(level_rows& into, const strings& tests, std::size_t depth) {
    const auto& planned = into.planned;
    const order sorted{planned.rows, bound_};
    into.document = planned.rows.scan.from->documents(planned.select);
    auto arguments = into.document.columns;
    auto columns = arguments;
    for (const auto& include : planned.includes) {
      place_in(columns, sql::quote_column(include.relation->own_column));
      into.includes.push_back(&levels_.emplace_back(level_rows{include}));
      arguments.push_back(sql::subquery(select_related(*into.includes.back(), depth + 1)));
    }
    if (depth == 0)
      for (const auto& column : identify_roots(sorted))
        place_in(columns, arguments.emplace_back(column));

    const auto gather = [this, &into, depth](sqlite3_context*, column_values row) {
      if (depth == 0)
        gather_root(into, row);
      else
        gather_document(into, row);
    };
    const auto aggregate = bound_.call(sql::function::aggregate, arguments, gather);
    auto how = window(planned, depth == 0);
    // A foreign key's index gives its rows by rowid already, and a subquery would copy each.
    if (depth > 0 && !planned.links && how.limit.empty() && planned.rows.scan.order.empty())
      return select_from(*planned.rows.model, {aggregate}, tests, alias_at(depth));
    for (const auto& term : sorted.terms())
      how.order.push_back(sql::sorted(sql::result_column(place_in(columns, term.sql)),
                                      term.descending, term.nulls_first));
    const auto rows = sql::arranged(select_rows(planned, columns, tests, sorted), how);
    return sql::select{{aggregate}, sql::subquery(rows), {}, alias_at(depth)}.text();
  }

  strings identify_roots(const order& sorted) {
    key_ = plan_.root.rows.scan.from->documents(key_members(*plan_.root.rows.model));
    auto columns = key_.columns;
    for (const auto& term : sorted.terms()) {
      order_terms_.push_back(term.value);
      columns.insert(columns.end(), term.value.columns.begin(), term.value.columns.end());
    }
    return columns;
  }

  // SQLite merges the arms of a UNION ALL in order, so a page starts with a seek in each range.
  std::string select_rows(const level& planned, const strings& columns, const strings& tests,
                          const order& sorted) {
    if (&planned != &plan_.root || plan_.after.is_null())
      return select_from(*planned.rows.model, columns, tests);
    strings arms;
    for (const auto& range : sorted.ranges_after(plan_.after)) {
      auto narrowed = tests;
      narrowed.push_back(range);
      arms.push_back(select_from(*planned.rows.model, columns, std::move(narrowed)));
    }
    return sql::union_all(arms);
  }

  // The row past the root's `take` shows that there is another page.
  sql::arrangement window(const level& planned, bool is_root) {
    constexpr std::size_t most = INT64_MAX / 2;
    if (!planned.take && planned.skip == 0 && !bounds_) return {};
    const auto count = std::min(planned.take.value_or(most) + (is_root ? 1 : 0),
                                std::min(bounds_ ? bounds_->max_rows : most, most) + 1);
    return {{}, bound_.scalar(count), planned.skip == 0 ? "" : bound_.scalar(planned.skip)};
  }

  std::string select_related(level_rows& into, std::size_t depth) {
    const auto& planned = into.planned;
    const auto& relation = *planned.relation;
    const auto parent = sql::qualified(alias_at(depth - 1), sql::quote_column(relation.own_column));
    auto tests = filter_of(planned.rows, false);
    tests.insert(tests.begin(), planned.links ? is_linked(planned, parent)
                                              : column_is(relation.target_column, parent));
    return planned.counts ? select_from(*planned.rows.model, {sql::row_count}, tests)
                          : select_documents(into, tests, depth);
  }

  std::string is_linked(const level& planned, const std::string& parent) {
    const auto& relation = *planned.relation;
    auto tests = filter_of(*planned.links, false);
    tests.insert(tests.begin(), column_is(relation.link_columns.own, parent));
    const auto targets = select_from(*planned.links->model,
                                     {sql::quote_column(relation.link_columns.target)}, tests);
    return sql::among(sql::quote_column(relation.target_column), {&targets, 1});
  }

  bool page_is_full() const { return levels_.front().rows.size() == plan_.root.take; }

  void gather_document(level_rows& into, column_values& row) {
    if (page_is_full()) return;
    if (bounds_ && gathered_++ == bounds_->max_rows)
      throw error{errc::too_many_rows,
                  fmt::format("the load has more than the {} rows that the profile allows, "
                              R"(counting those it includes; use "take", "where" or "count")",
                              bounds_->max_rows),
                  {.collection = into.planned.table->name()}};
    auto& members = into.rows.emplace_back(*take(into.document, row)).get_object();
    if (held_) held_->pay_for(into.rows.back());
    for (auto* include : into.includes) {
      members.insert_or_assign(include->planned.relation->name, include->member(row.front()));
      row = row.subspan(1);
    }
  }

  void gather_root(level_rows& into, column_values& row) {
    if (page_is_full()) {
      if (!last_cursor_.empty()) found_.cursor = last_cursor_;
      return;
    }
    gather_document(into, row);
    found_.keys.push_back(document_key(*plan_.root.rows.model, *take(key_, row)));
    if (page_is_full())
      for (const auto& term : order_terms_)
        last_cursor_.push_back(take(term, row).value_or(nullptr));
  }

  void refuse_scans(sqlite::connection& db) {
    const auto lines = narrative(db);
    for (const auto& table : plan_.tables)
      if (sql::scans(lines, table))
        throw error{errc::profile_refused,
                    fmt::format(R"(the load would read all of "{}", which the profile refuses; )"
                                R"(give "where" an indexed member)",
                                table),
                    {.collection = table}};
  }

  static int poll(void* self) noexcept {
    auto& running = *static_cast<statement*>(self);
    try {
      running.given_.interrupt();
    } catch (...) {
      running.failure_ = std::current_exception();
    }
    return running.failure_ ? 1 : 0;
  }

  const plan& plan_;
  const inputs& given_;
  const std::optional<profile>& bounds_;
  std::exception_ptr failure_;  // What stopped the statement from within.
  sqlite::parameters bound_{failure_};
  std::deque<query::frame> frames_;
  std::optional<query::builder> held_;        // Counts memory, under a profile.
  std::deque<level_rows> levels_;             // The root's is the first.
  planner::reader key_;                       // Reads a root's key.
  std::vector<planner::reader> order_terms_;  // Read a root's cursor.
  std::string text_;

  std::size_t gathered_ = 0;
  json::array last_cursor_;
  detail::keyed_page found_;
};

std::string_view join_kind(const collection_model& owner, const relation_model& relation) {
  const auto* required = resolve(owner.definition.at("schema"), pointer{"required"});
  const bool always =
      required != nullptr && required->is_array() &&
      std::ranges::count(required->get_array(), json::value(relation.own_column)) > 0;
  return always ? "inner (fk required)" : "left (fk optional)";
}

void describe_includes(const level& parent, const std::string& prefix, json::array& into) {
  static constexpr std::array kinds{"oneToOne", "oneToMany", "manyToMany"};
  for (const auto& include : parent.includes) {
    const auto& relation = *include.relation;
    json::object facts{{"path", prefix + relation.name},
                       {"kind", kinds.at(static_cast<std::size_t>(relation.kind))},
                       {"count", include.counts}};
    if (relation.kind == relation_kind::to_one)
      facts["join"] = join_kind(*parent.rows.model, relation);
    into.push_back(std::move(facts));
    describe_includes(include, prefix + relation.name + '.', into);
  }
}

}  // namespace

detail::keyed_page run(const plan& planned, sqlite::connection& db, const inputs& given) {
  return statement{planned, given}.run(db);
}

json::object explain(const plan& planned, sqlite::connection& db, const inputs& given) {
  statement written{planned, given};
  json::array includes;
  describe_includes(planned.root, "", includes);
  const auto* unskipped = planned.after.is_null() ? "none" : "keyset";
  return {{"sql", written.text()},
          {"pagination", planned.root.skip > 0 ? "offset" : unskipped},
          {"includes", std::move(includes)},
          {"tables", json::array(planned.tables.begin(), planned.tables.end())},
          {"scanNarrative", fmt::to_string(fmt::join(written.narrative(db), "; "))}};
}

}  // namespace millrace::load
