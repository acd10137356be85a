#include "engine/entities/work/save.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "engine/documents/keys.hpp"
#include "engine/entities/work/dependencies.hpp"
#include "engine/json/sort_key.hpp"
#include "engine/query/planner/predicates.hpp"

namespace millrace::work {
namespace {

bool is_join(const document_table& table) {
  return table.model().kind == table_kind::join;
}

std::size_t batch_rows(const collection_model& table) {
  constexpr std::size_t most_rows = 100;
  constexpr std::size_t most_parameters = 900;
  return std::min(most_rows, most_parameters / (table.columns.size() + 1));
}

}  // namespace

save::save(tracker& changes, const table_set& tables, const planner::predicate_set& predicates)
    : tracker_{changes}, tables_{tables}, predicates_{predicates}, dirty_{changes.dirty()} {
  std::vector<record*> added;
  for (auto* one : dirty_) {
    if (one->added()) added.push_back(one);
    if (one->next()) plan_update(*one);
    if (one->is_removed()) removals_.push_back(one);
    if (!one->key().is_null()) plan_links(*one, one->key());
  }
  plan_inserts(added);
}

void save::plan_inserts(const std::vector<record*>& added) {
  std::vector<row_facts> rows;
  rows.reserve(added.size());
  for (const auto* one : added)
    rows.push_back({&one->table(), &one->key(), &one->added()->document});
  inserts_.reserve(added.size());
  for (const auto position : parents_first(tables_, rows)) {
    auto* one = added[position];
    const auto& row = one->added();
    inserts_.push_back({&one->table(), row, one->key(), one});
    bytes_ += row->rest.size() + row->columns.size() * sizeof(json::value);
  }
}

// A change to links alone raises a version too, so that an older copy cannot undo it.
void save::plan_update(record& changed) {
  const auto& model = changed.table().model();
  auto base = *changed.base();
  changed.table().take_relations(base);
  changed_row row{&changed, changed.merged_into(base)};
  if (differs(model, base, row.after) || (model.version && changed.changes_links()))
    row.planned = changed.table().revise(base, row.after);
  if (row.planned)
    bytes_ += row.planned->sql.size() + row.planned->parameters.size() * sizeof(json::value);
  updates_.push_back(std::move(row));
}

void save::plan_links(const record& owner, const json::value& key) {
  for (const auto& state : owner.relations()) {
    if (!state.wanted) continue;
    const auto& relation = *state.relation;
    const auto& join = tables_.at(relation.through);
    auto linked = state.links.keys();
    for (const auto& lost : without(linked, keys_in(relation, *state.wanted)))
      unlinks_.push_back(join.prepare_remove(link_document(relation, key, lost.second)));
    for (const auto& target : linked_keys(relation, *state.wanted)) {
      if (!linked.emplace(sort_key(target), target).second) continue;
      auto write = join.prepare_create(link_document(relation, key, target));
      links_.push_back(
          {&join, std::get<row_write::store_row>(write.action).row, std::move(write.key)});
    }
    note_touched(owner.table());
  }
}

void save::run(sqlite::connection& db, applier apply) {
  check(db);
  std::vector<const included_row*> included;
  for (const auto* one : dirty_)
    for (const auto& row : one->included()) included.push_back(&row);
  // These are checked again below, since this save may make them true.
  included = disagreeing(db, included);

  for (auto& one : inserts_) one.row = one.table->to_insert(db, one.key, one.row);
  insert(inserts_, apply);
  for (const auto& one : inserts_)
    if (one.source->key().is_null()) plan_links(*one.source, one.key);
  for (auto& one : updates_) update(one, apply);
  for (const auto& one : unlinks_) remove(one, apply);
  std::ranges::stable_sort(
      links_, {}, [](const new_row& link) -> const std::string& { return link.table->name(); });
  insert(links_, apply);
  for (const auto* row : disagreeing(db, included)) throw row->refusal();
  remove_all(db, apply);
  saved_at_ = make_read_point(db);
}

// Runs before any write, so that the save does not conflict with itself.
void save::check(sqlite::connection& db) {
  auto since = INT64_MAX;
  for (const auto* one : dirty_)
    if (one->base()) since = std::min(since, one->removals_at_read());
  if (since == INT64_MAX) return;
  const removals::history removed{db, since};
  for (const auto* one : removals_)
    if (one->base()) one->check(db, removed);
  for (auto& one : updates_) {
    const auto stored = one.source->check(db, removed);
    if (one.planned && differs(one.source->table().model(), *one.source->base(), stored))
      plan_again(one, stored);
  }
}

// Another writer has changed other members, which stay. The two changes must be valid together.
void save::plan_again(changed_row& changed, const json::value& stored) {
  auto merged = changed.source->merged_into(stored);
  try {
    changed.planned = changed.source->table().revise(stored, merged);
  } catch (const error&) {
    changed.source->conflict();
  }
}

std::vector<const included_row*> save::disagreeing(sqlite::connection& db,
                                                   std::vector<const included_row*> rows) const {
  const auto admits = [&](std::string_view table, const json::value& row) {
    return predicates_.admits(table, row);
  };
  std::erase_if(rows, [&](const included_row* row) { return row->is_true(db, admits); });
  return rows;
}

void save::insert(std::span<new_row> rows, applier apply) {
  while (!rows.empty()) {
    const auto& first = rows.front();
    const auto most = std::min(rows.size(), batch_rows(first.table->model()));
    std::size_t count = 1;
    while (count < most && rows[count].table == first.table &&
           rows[count].key.is_null() == first.key.is_null())
      ++count;
    insert_batch(rows.first(count), apply);
    rows = rows.subspan(count);
  }
}

void save::insert_batch(std::span<new_row> rows, applier apply) {
  const auto& table = *rows.front().table;
  auto& total = is_join(table) ? report_.join_inserted : report_.inserted;
  note_touched(table);
  const bool allocating = rows.front().key.is_null();
  row_write write{&table, nullptr, row_write::insert_rows{.allocating = allocating}};
  auto& action = std::get<row_write::insert_rows>(write.action);
  action.sql = sql::insert_rows(table.model(), rows.size());
  for (const auto& one : rows) action.rows.push_back(one.row.get());
  json::value result;
  try {
    result = apply(write).value;
  } catch (const error& failure) {
    // SQLite has undone the statement, but does not say which row it refused. Inserting them one at
    // a time throws an error that names the row.
    if (failure.details().cause == "SQLITE_CONSTRAINT")
      for (const auto& one : rows)
        apply(
            {&table, one.key,
             row_write::store_row{one.row, is_join(table) ? if_exists::ignore : if_exists::fail}});
    throw;
  }
  if (allocating)
    for (std::size_t i = 0; i < rows.size(); ++i) rows[i].key = result.at(i);
  report_.statements.push_back(
      {std::move(action.sql), allocating ? rows.size() : result.to_number<std::size_t>()});
  total += report_.statements.back().rows;
}

void save::update(changed_row& changed, applier apply) {
  if (!changed.planned) return;
  const auto& table = changed.source->table();
  report_.statements.push_back({changed.planned->sql, 1});
  ++report_.updated;
  report_.fallbacks += changed.planned->whole ? 1 : 0;
  report_.checked += table.model().version ? 1 : 0;
  note_touched(table);
  apply({&table, changed.source->key(), *std::move(changed.planned)});
}

// Children are removed before their parents. The order comes from the stored rows, since the unit
// may not have read them.
void save::remove_all(sqlite::connection& db, applier apply) {
  // The sorted list is reversed below, so this keeps unrelated removals in order.
  std::ranges::reverse(removals_);
  std::deque<std::optional<json::value>> current;
  std::vector<row_facts> rows;
  for (const auto* one : removals_) {
    const auto& table = one->table();
    const bool refers = std::ranges::any_of(
        table.model().columns, [](const auto& column) { return column.references.has_value(); });
    const auto& row = current.emplace_back(refers ? table.get(db, one->key()) : std::nullopt);
    const bool visible = row && predicates_.admits(table.name(), *row);
    rows.push_back({&table, &one->key(), visible ? &*row : nullptr});
  }
  auto sorted = parents_first(tables_, rows);
  std::ranges::reverse(sorted);
  for (const auto position : sorted) {
    const auto& removed = *removals_[position];
    const auto& table = removed.table();
    remove(table.prepare_remove(removed.key()), apply);
    report_.checked += table.model().version && removed.base() ? 1 : 0;
    note_touched(table);
  }
}

void save::remove(const row_write& write, applier apply) {
  const std::size_t rows = apply(write).changed ? 1 : 0;
  report_.statements.push_back({write.target->statements().remove, rows});
  (is_join(*write.target) ? report_.join_deleted : report_.deleted) += rows;
}

void save::note_touched(const document_table& table) {
  if (!is_join(table) && !table.model().version &&
      std::ranges::count(report_.unversioned, table.name()) == 0)
    report_.unversioned.push_back(table.name());
}

save_report save::finish() {
  for (auto* one : removals_) tracker_.settle(*one, nullptr, saved_at_);
  for (auto& one : updates_)
    tracker_.settle(*one.source, std::make_shared<const json::value>(std::move(one.after)),
                    saved_at_);
  std::map<std::uint64_t, json::value> allocated;
  for (auto& one : inserts_) {
    frozen stored{one.row, &one.row->document};
    if (one.source->key().is_null()) {
      stored = std::make_shared<const json::value>(
          with_allocated_key(one.table->model(), *stored, one.key));
      allocated.emplace(one.source->sequence, one.key);
    }
    tracker_.settle(*one.source, std::move(stored), saved_at_);
  }
  for (auto& entry : allocated) report_.allocated.push_back(std::move(entry.second));
  return std::move(report_);
}

}  // namespace millrace::work
