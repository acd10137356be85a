// The calls that are made on someone else's behalf, under that caller's profile.
#include <fmt/format.h>

#include "api/write_budget.hpp"
#include "api/writes.hpp"
#include "cdc/log/log_reads.hpp"
#include "engine/json/writer.hpp"
#include "engine/overloaded.hpp"
#include "engine/query/planner/predicates.hpp"
#include "engine/storage/receipts.hpp"
#include "millrace/store.hpp"

namespace millrace {
namespace {

[[noreturn]] void refuse(const std::string& collection, std::string_view why) {
  throw error{errc::profile_refused,
              fmt::format("{} {}", excerpt(json::value(collection)), why),
              {.collection = collection}};
}

std::optional<transaction_limits> limits_of(const apply_options& options) {
  if (!options.profile && options.write_predicates.empty()) return std::nullopt;
  return options.limits;
}

// A write predicate of `false` closes its table, and is no test to compile.
bool closes(const json::value& test) {
  return test.is_bool() && !test.get_bool();
}

profile write_tests(const apply_options& options) {
  profile tests{.predicates = options.write_predicates};
  std::erase_if(tests.predicates, [](const auto& entry) { return closes(entry.second); });
  return tests;
}

void require_open(const apply_options& options, const std::string& table) {
  planner::require_listed(options.profile, table);
  const auto test = options.write_predicates.find(table);
  if (test != options.write_predicates.end() && closes(test->second))
    refuse(table, "is closed to this caller's writes");
}

// Whether removing one of its rows can change any number of others.
bool cascades_from(const table_set& tables, std::string_view parent) {
  for (const auto& table : tables)
    for (const auto& column : table.model().columns)
      if (const auto& key = column.references;
          key && key->table == parent && key->rule != on_delete::restrict)
        return true;
  return false;
}

// Whether a budget may have to stop one of its statements, which needs a commit of its own.
bool needs_interrupts(const table_set& tables, const std::vector<operation>& operations,
                      const apply_options& options) {
  return limits_of(options) && std::ranges::any_of(operations, [&](const operation& one) {
           const auto* removal = std::get_if<op::remove>(&one);
           return removal != nullptr && cascades_from(tables, removal->in);
         });
}

// Runs under the write lock, in a savepoint that a throw rolls back.
class checked_transaction {
public:
  checked_transaction(owner& writes, job_editor& editor, actor_host& clock, pinned_catalog catalog,
                      std::vector<prepared_write> prepared, const apply_options& options)
      : owner_{writes},
        editor_{editor},
        clock_{clock},
        catalog_{std::move(catalog)},
        writes_{std::move(prepared)},
        options_{options},
        visible_{catalog_->queries.predicates(options.profile)},
        writable_{catalog_->queries.predicates(write_tests(options))} {}

  receipt operator()(writer& /*out*/) const {
    std::optional<stored_receipt> kept;
    if (options_.once) kept.emplace(db(), options_, clock_.now());
    write_budget budget{clock_, limits_of(options_)};
    if (kept)
      if (auto earlier = recall(*kept, budget)) return *std::move(earlier);
    receipt answer;
    for (const auto& write : writes_) {
      if (!answer.results.empty()) budget.require_time();
      if (const auto* row = std::get_if<row_write>(&write)) {
        auto outcome = apply(*row, budget);
        if (kept) kept->add(*row, outcome);
        answer.results.push_back(std::move(outcome).to_result(options_.detailed));
      } else {
        answer.results.push_back(editor_.apply(write).value);
        if (kept) kept->add_result(answer.results.back());
      }
    }
    answer.position = out().position();
    if (kept) kept->save(answer.position);
    return answer;
  }

private:
  using image = std::optional<json::value>;

  writer& out() const { return owner_.held(); }
  sqlite::connection& db() const { return out().db(); }

  image find(const document_table& table, const json::value& key) const {
    auto found = key.is_null() ? std::nullopt : table.get(db(), key);
    if (found && !visible_.admits(table.name(), *found)) found.reset();
    return found;
  }

  // A repeat is never refused for its cost, since the first may have been acknowledged.
  std::optional<receipt> recall(const stored_receipt& kept, const write_budget& budget) const {
    std::vector<const row_write*> rows;
    rows.reserve(writes_.size());
    for (const auto& write : writes_) rows.push_back(std::get_if<row_write>(&write));
    auto earlier = kept.recall(rows, [&](const document_table& table, const json::value& key) {
      return budget.has_time() ? find(table, key) : std::nullopt;
    });
    if (!earlier) return std::nullopt;
    return receipt{earlier->at(0).to_number<log_position>(), std::move(earlier->at(1).as_array())};
  }

  write_outcome apply(const row_write& write, write_budget& budget) const {
    const auto& table = *write.target;
    const bool is_checked =
        limits_of(options_) || !visible_.empty() || options_.precondition || options_.detailed;
    if (!is_checked) return apply_unchecked(write);
    const auto before = find(table, write.key);
    if (options_.precondition) options_.precondition(before);
    require_writable(table, before);
    if (!before) require_unchosen_key(write);
    for (const auto& row : write.included)
      planner::require_listed(options_.profile, row.table->name());
    for (const auto& [relation, keys] : write.links)
      if (!keys.empty()) require_open(options_, relation->through);
    budget.spend(before);
    if (before) budget.rehearse(write, *before);
    auto result = visible_.guard(db(), write, [&] { return store(write, budget); });
    write_outcome outcome{.existed = before.has_value()};
    outcome.key = write.key_after(result);
    outcome.document = find(table, outcome.key);
    outcome.result = std::move(result.value);
    budget.spend(outcome.document);
    require_writable(table, outcome.document);
    if (outcome.document) require_visible_targets(write, before, *outcome.document);
    return outcome;
  }

  write_outcome apply_unchecked(const row_write& write) const {
    auto result = out().apply(write);
    write_outcome outcome;
    outcome.key = write.key_after(result);
    if (options_.once && is_edit(write)) outcome.document = find(*write.target, outcome.key);
    outcome.result = std::move(result.value);
    return outcome;
  }

  // Inside a callback nothing is interrupted, since that would undo the callback's whole
  // transaction.
  write_result store(const row_write& write, write_budget& budget) const {
    const auto run = [&] { return out().apply(write); };
    const bool is_watched = write.is<row_write::remove>() && limits_of(options_) &&
                            !owner_.in_transaction() &&
                            cascades_from(catalog_->tables, write.target->name());
    return is_watched ? budget.interrupting(db(), run) : run();
  }

  void require_writable(const document_table& table, const image& document) const {
    if (document && !writable_.admits(table.name(), *document))
      refuse(table.name(), "lets this caller write only documents that pass its write predicate");
  }

  // The next allocated key follows the highest, so a caller that chose one would move everyone's.
  void require_unchosen_key(const row_write& write) const {
    const bool stores = write.is<row_write::store>() || write.is<row_write::store_row>();
    if (stores && options_.profile && !write.key.is_null() &&
        write.target->model().identity == identity::integer)
      refuse(write.target->name(), "allocates its keys, so this caller may not choose a new one");
  }

  // Otherwise one caller could attach rows to another's, whose removal would then cascade.
  void require_visible_targets(const row_write& write, const image& before,
                               const json::value& after) const {
    const auto require = [&](const std::string& target, const json::value& key) {
      if (visible_.binds(target) && !find(catalog_->tables.at(target), key))
        refuse(target, "has no document with the key " + excerpt(key));
    };
    for (const auto& column : write.target->model().columns) {
      const auto* key = column.references ? after.as_object().if_contains(column.name) : nullptr;
      if (key == nullptr || key->is_null()) continue;
      const auto* earlier = before ? before->as_object().if_contains(column.name) : nullptr;
      if (earlier == nullptr || *earlier != *key) require(column.references->table, *key);
    }
    for (const auto& [relation, keys] : write.links)
      for (const auto& key : keys) {
        if (visible_.binds(relation->through) || writable_.binds(relation->through))
          refuse(relation->through, "has a predicate, so write its links to it directly");
        require(relation->target, key);
      }
  }

  owner& owner_;
  job_editor& editor_;
  actor_host& clock_;
  pinned_catalog catalog_;
  std::vector<prepared_write> writes_;
  apply_options options_;
  planner::predicate_set visible_;
  planner::predicate_set writable_;
};

future<receipt> start_checked(store_parts& store, call_mode mode,
                              const std::vector<operation>& operations,
                              const apply_options& options) {
  const auto prepare = [&] {
    // This is checked first, since any other error would reveal a collection that the profile
    // hides.
    const overloaded check{[](const op::enqueue&) {},
                           [&](const auto& write) { require_open(options, write.in); }};
    for (const auto& one : operations) std::visit(check, one);
    const auto catalog = store.catalog.pin();
    auto writes = prepare_writes(catalog->tables, operations);
    if (const auto limits = limits_of(options))
      for (std::size_t i = 0; i < writes.size(); ++i)
        require_few_rows(operations[i], writes[i], *limits);
    const queueing place{bytes_of(writes), options.caller,
                         needs_interrupts(store.model, operations, options)};
    return std::make_unique<action_request<receipt>>(
        checked_transaction{store.writes, store.job_writes, *store.host, catalog, std::move(writes),
                            options},
        place);
  };
  return start_write<receipt>(store, mode, prepare);
}

}  // namespace

receipt store::apply(const std::vector<operation>& operations, const apply_options& options) const {
  return start_checked(*parts_, call_mode::blocking, operations, options).get();
}

future<receipt> store::apply_async(const std::vector<operation>& operations,
                                   const apply_options& options) const {
  return start_checked(*parts_, call_mode::async, operations, options);
}

std::optional<json::value> store::get(std::string_view name, const json::value& key,
                                      const profile& bounds) const {
  planner::require_listed(bounds, name);
  const auto call = parts_->calls.enter();
  return parts_->views.with_catalog([&](const pinned_catalog& catalog) {
    const auto& table = catalog->tables.at(name);
    catalog->queries.require_visible(name, bounds);
    auto found = parts_->views.read_from(
        *catalog, {table.name()}, true, [&](sqlite::connection& db) { return table.get(db, key); });
    if (found && !catalog->queries.predicates(bounds).admits(name, *found)) found.reset();
    return found;
  });
}

change_page store::changes(change_query query, const profile& bounds) const {
  const auto call = parts_->calls.enter_between_transactions("changes");
  if (query.from.empty() && bounds.collections) {
    for (const auto& name : collections())
      if (planner::lists_collection(bounds, name)) query.from.push_back(name);
    if (query.from.empty())
      throw error{errc::profile_refused, "the profile lists no collection; name a view to read"};
  }
  return parts_->views.with_catalog([&](const pinned_catalog& catalog) {
    for (const auto& name : query.from) {
      planner::require_listed(bounds, name);
      catalog->queries.require_visible(name, bounds);
    }
    const auto visible = catalog->queries.predicates(bounds);
    return parts_->reads.read(
        [&](auto& db) { return read_changes(db, catalog->tables, visible, query); });
  });
}

}  // namespace millrace
