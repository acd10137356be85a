#include "engine/work/save.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "engine/collection/keys.hpp"
#include "engine/json/writer.hpp"
#include "engine/planner/predicates.hpp"
#include "engine/work/dependencies.hpp"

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

// Another writer may since have reached the version that was undone, so the whole row decides.
void require_confirmed(sqlite::connection& db, const record& changed) {
  const auto& model = changed.table->model();
  if (!model.version || !(changed.next || changed.removed)) return;
  if (const auto row = changed.table->get(db, changed.key);
      row && differs(model, *changed.stored, *row))
    changed.conflict();
}

}  // namespace

save::save(tracker& changes, const table_set& tables, const planner::predicate_set& predicates)
    : tracker_{changes}, tables_{tables}, predicates_{predicates}, dirty_{changes.dirty()} {
  std::vector<record*> added;
  for (auto* one : dirty_) {
    if (one->is_stale) one->conflict();
    if (one->added) added.push_back(one);
    if (one->next) plan_update(*one);
    if (one->removed)
      removals_.push_back(one);
    else if (!one->key.is_null())
      plan_links(*one, one->key);
  }
  plan_inserts(added);
}

bool save::empty() const {
  return inserts_.empty() && updates_.empty() && unlinks_.empty() && links_.empty() &&
         removals_.empty();
}

void save::plan_inserts(const std::vector<record*>& added) {
  std::vector<row_facts> rows;
  rows.reserve(added.size());
  for (const auto* one : added) rows.push_back({one->table, &one->key, &one->added->document});
  inserts_.reserve(added.size());
  for (const auto position : parents_first(tables_, rows)) {
    auto* one = added[position];
    inserts_.push_back({one->table, one->added, one->key, one});
    bytes_ += one->added->rest.size() + one->added->columns.size() * sizeof(json::value);
  }
}

// Planned afresh, so that an "updated" stamp is the time of the save.
void save::plan_update(record& changed) {
  auto after = *changed.next;
  auto planned = changed.table->revise(*changed.stored, after);
  if (!planned) return;
  bytes_ += planned->sql.size() + planned->parameters.size() * sizeof(json::value);
  updates_.push_back({&changed,
                      {changed.table, changed.key, *std::move(planned)},
                      std::make_shared<const json::value>(std::move(after))});
}

void save::plan_links(const record& owner, const json::value& key) {
  for (const auto& state : owner.relations) {
    if (!state.wanted) continue;
    const auto* relation = state.relation;
    const auto& join = tables_.at(relation->through);
    const auto planned = links_.size() + unlinks_.size();
    const auto linked = state.keys();
    const auto wanted = linked_keys(*relation, *state.wanted);
    for (const auto& target : keys_outside(linked, wanted))
      unlinks_.push_back(join.prepare_remove(link_document(*relation, key, target)));
    // An earlier read than the document's does not show that a link is still there.
    for (const auto& target :
         keys_outside(wanted, owner.is_current(state) ? linked : json::array{})) {
      auto write = join.prepare_create(link_document(*relation, key, target));
      links_.push_back(
          {&join, std::get<row_write::store_row>(write.action).row, std::move(write.key)});
    }
    if (links_.size() + unlinks_.size() > planned) note_touched(*owner.table);
  }
}

void save::run(sqlite::connection& db, applier apply) {
  for (const auto* one : dirty_)
    if (tracker_.distrusts(*one)) require_confirmed(db, *one);
  insert(inserts_, apply);
  for (const auto& one : inserts_) {
    if (!one.source->key.is_null()) continue;
    // If SQLite has reused the key of a row that is gone, a change to that one would hit this one.
    if (const auto* gone = tracker_.find(*one.table, one.key); gone != nullptr && gone->is_dirty())
      gone->conflict();
    plan_links(*one.source, one.key);
  }
  for (const auto& one : updates_) update(one, apply);
  for (const auto& one : unlinks_) remove(one, apply);
  std::ranges::stable_sort(
      links_, {}, [](const new_row& link) -> const std::string& { return link.table->name(); });
  insert(links_, apply);
  remove_all(db, apply);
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
  action.sql = sql::insert_rows(table.model(), rows.size(), allocating);
  for (const auto& one : rows) action.rows.push_back(one.row.get());
  json::value result;
  try {
    result = apply(write).value;
  } catch (const error& failure) {
    // The statement has been undone, and SQLite does not say which row it refused.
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

void save::update(const changed_row& changed, applier apply) {
  const auto& table = *changed.source->table;
  const auto& action = std::get<row_update>(changed.write.action);
  if (!apply(changed.write).changed) changed.source->conflict();
  report_.statements.push_back({action.sql, 1});
  ++report_.updated;
  report_.fallbacks += action.whole ? 1 : 0;
  report_.checked += table.model().version ? 1 : 0;
  note_touched(table);
}

// The order comes from the rows as they are now, since a removal needs no read before it.
void save::remove_all(sqlite::connection& db, applier apply) {
  std::ranges::reverse(removals_);  // So that reversing the parents-first order restores theirs.
  std::deque<std::optional<json::value>> current;
  std::vector<row_facts> rows;
  for (const auto* one : removals_) {
    const bool refers = std::ranges::any_of(one->table->model().columns, [](const auto& column) {
      return column.references.has_value();
    });
    const auto& row = current.emplace_back(refers ? one->table->get(db, one->key) : std::nullopt);
    const bool visible = row && predicates_.admits(one->table->name(), *row);
    rows.push_back({one->table, &one->key, visible ? &*row : nullptr});
  }
  auto sorted = parents_first(tables_, rows);
  std::ranges::reverse(sorted);
  for (const auto position : sorted) {
    const auto& doomed = *removals_[position];
    const auto& model = doomed.table->model();
    row_write::remove action;
    if (model.version && doomed.stored) {
      const auto* read =
          doomed.stored->get_object().if_contains(model.columns[*model.version].name);
      action.version.emplace(read != nullptr ? *read : json::value());
    }
    // One that was current when the removals began has gone by their cascade.
    const auto* before = rows[position].document;
    if (!remove({doomed.table, doomed.key, action}, apply) && action.version &&
        (before == nullptr || version_of(model, *before) != version_of(model, *doomed.stored)))
      doomed.conflict();
    report_.checked += action.version ? 1 : 0;
    note_touched(*doomed.table);
  }
}

bool save::remove(const row_write& write, applier apply) {
  const auto& sql = write.target->statements();
  const bool guarded = std::get<row_write::remove>(write.action).version.has_value();
  const std::size_t rows = apply(write).changed ? 1 : 0;
  report_.statements.push_back({guarded ? sql.remove_version : sql.remove, rows});
  (is_join(*write.target) ? report_.join_deleted : report_.deleted) += rows;
  return rows > 0;
}

void save::note_touched(const document_table& table) {
  if (!is_join(table) && !table.model().version &&
      std::ranges::count(report_.unversioned, table.name()) == 0)
    report_.unversioned.push_back(table.name());
}

save_report save::finish() {
  for (auto* one : dirty_)
    if (!one->added) tracker_.settle(*one, one->stored);
  for (auto& one : updates_) tracker_.settle(*one.source, std::move(one.after));
  std::map<std::uint64_t, json::value> allocated;
  for (auto& one : inserts_) {
    frozen stored{one.row, &one.row->document};
    if (one.source->key.is_null()) {
      stored = std::make_shared<const json::value>(
          with_allocated_key(one.table->model(), *stored, one.key));
      allocated.emplace(one.source->turn, one.key);
    }
    tracker_.settle(*one.source, std::move(stored));
  }
  for (auto& entry : allocated) report_.allocated.push_back(std::move(entry.second));
  return std::move(report_);
}

}  // namespace millrace::work
