// The calls that are made on someone else's behalf, under that caller's profile.
#include <fmt/format.h>

#include "actors/writes.hpp"
#include "cdc/log_reads.hpp"
#include "cdc/receipts.hpp"
#include "engine/json/writer.hpp"
#include "engine/overloaded.hpp"
#include "engine/planner/predicates.hpp"
#include "millrace/store.hpp"

namespace millrace {
namespace {

[[noreturn]] void refuse(const std::string& collection, std::string_view why) {
  throw error{errc::profile_refused,
              fmt::format("{} {}", excerpt(json::value(collection)), why),
              {.collection = collection}};
}

// Runs under the write lock, in a savepoint that a throw rolls back.
class checked_transaction {
public:
  checked_transaction(runtime& store, std::vector<row_write> writes, const apply_options& options)
      : store_{store},
        writes_{std::move(writes)},
        options_{options},
        visible_{store.queries().predicates(options.profile)},
        writable_{store.queries().predicates(profile{.predicates = options.write_predicates})} {}

  /// Gives `[position, results]`.
  json::value operator()() const {
    const auto now = store_.where().now();
    if (options_.once)
      if (auto earlier = recall_receipt(db(), *options_.once, now)) return *std::move(earlier);
    json::array results;
    for (const auto& write : writes_)
      results.push_back(write.instead ? out().apply(write).value : apply(write));
    json::array pair;
    pair.emplace_back(out().position());
    pair.emplace_back(std::move(results));
    json::value answer(std::move(pair));
    if (options_.once) remember_receipt(db(), *options_.once, answer, now);
    return answer;
  }

private:
  using image = std::optional<json::value>;

  writer& out() const { return store_.writes().held(); }
  sqlite::connection& db() const { return out().db(); }

  image find(const document_table& table, const json::value& key) const {
    auto found = key.is_null() ? std::nullopt : table.get(db(), key);
    if (found && !visible_.admits(table.name(), *found)) found.reset();
    return found;
  }

  json::value apply(const row_write& write) const {
    const auto& table = *write.target;
    if (!options_.profile && visible_.empty() && writable_.empty() && !options_.precondition &&
        !options_.detailed)
      return out().apply(write).value;
    const auto before = find(table, write.key);
    if (options_.precondition) options_.precondition(before);
    require_writable(table, before);
    if (!before) require_unchosen_key(write);
    auto result = visible_.guard(db(), write, [&] { return out().apply(write); });
    const auto& key = write.key_after(result);
    auto after = find(table, key);
    require_writable(table, after);
    if (after) require_visible_targets(write, before, *after);
    if (!options_.detailed) return std::move(result.value);
    json::object details{{"key", key}, {"existed", before.has_value()}};
    if (after) details["document"] = *std::move(after);
    return details;
  }

  void require_writable(const document_table& table, const image& document) const {
    if (document && !writable_.admits(table.name(), *document))
      refuse(table.name(), "lets this caller write only documents that pass its write predicate");
  }

  // SQLite counts on from the highest key, so one caller's choice would move everyone's.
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
      if (visible_.binds(target) && !find(store_.tables().at(target), key))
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
        planner::require_listed(options_.profile, relation->through);
        if (visible_.binds(relation->through) || writable_.binds(relation->through))
          refuse(relation->through, "has a predicate, so write its links to it directly");
        require(relation->target, key);
      }
  }

  runtime& store_;
  std::vector<row_write> writes_;
  apply_options options_;
  planner::predicate_set visible_;
  planner::predicate_set writable_;
};

future<receipt> start_checked(runtime& store, calling face,
                              const std::vector<operation>& operations,
                              const apply_options& options) {
  const auto prepare = [&] {
    // First, since any other error would tell of a collection that the profile hides.
    const overloaded check{
        [](const op::enqueue&) {},
        [&](const auto& write) { planner::require_listed(options.profile, write.in); }};
    for (const auto& one : operations) std::visit(check, one);
    auto writes = store.tables().prepare(operations);
    std::vector<row_write> whole(1);
    for (const auto& write : writes) whole.front().bytes += sizeof write + write.bytes;
    whole.front().instead = checked_transaction{store, std::move(writes), options};
    return whole;
  };
  return start_write<receipt>(store, face, prepare, [](auto& results, log_position) {
    json::array& pair = results.front().value.as_array();
    return receipt{pair[0].to_number<log_position>(), std::move(pair[1].as_array())};
  });
}

}  // namespace

receipt store::apply(const std::vector<operation>& operations, const apply_options& options) const {
  return start_checked(*runtime_, calling::blocking, operations, options).get();
}

future<receipt> store::apply_async(const std::vector<operation>& operations,
                                   const apply_options& options) const {
  return start_checked(*runtime_, calling::async, operations, options);
}

std::optional<json::value> store::get(std::string_view name, const json::value& key,
                                      const profile& bounds) const {
  planner::require_listed(bounds, name);
  const auto source = collection(name);
  runtime_->queries().require_visible(name, bounds);
  auto found = source.get(key);
  if (found && !runtime_->queries().predicates(bounds).admits(name, *found)) found.reset();
  return found;
}

change_page store::changes(change_query query, const profile& bounds) const {
  const auto pass = runtime_->enter_between_transactions("changes");
  if (query.from.empty() && bounds.collections) {
    for (const auto& name : collections())
      if (planner::lists_collection(bounds, name)) query.from.push_back(name);
    if (query.from.empty())
      throw error{errc::profile_refused, "the profile lists no collection; name a view to read"};
  }
  for (const auto& name : query.from) {
    planner::require_listed(bounds, name);
    runtime_->queries().require_visible(name, bounds);
  }
  const auto visible = runtime_->queries().predicates(bounds);
  return runtime_->read(
      [&](sqlite::connection& db) { return read_changes(db, runtime_->tables(), visible, query); });
}

}  // namespace millrace
