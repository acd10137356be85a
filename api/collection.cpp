#include "millrace/collection.hpp"

#include "api/writes.hpp"
#include "engine/documents/keys.hpp"
#include "engine/query/planner/predicates.hpp"
#include "engine/spool.hpp"
#include "engine/storage/sqlite/jsonb.hpp"

namespace millrace {
namespace {

using table_handle = detail::handle<const document_table>;

// A collection's operations, which the blocking and the asynchronous API share.
struct collection_calls {
  store_parts& store;
  const document_table& target;
  call_mode mode;

  future<json::value> insert(const json::value& doc, const std::optional<json::value>& key) const {
    return value_of([&] { return target.prepare_store(doc, if_exists::fail, key); });
  }
  future<bool> insert_if_absent(const json::value& doc) const {
    return changed_by([&] { return target.prepare_store(doc, if_exists::ignore); });
  }
  future<json::value> put(const json::value& doc, const std::optional<json::value>& key) const {
    return value_of([&] { return target.prepare_store(doc, if_exists::replace, key); });
  }
  future<json::value> patch(const json::value& key, const json::value& steps) const {
    return value_of([&] { return target.prepare_patch(key, steps); });
  }
  future<json::value> increment(const json::value& key, std::string_view path,
                                const json::value& by) const {
    return value_of([&] { return target.prepare_increment(key, path, by); });
  }
  future<bool> remove(const json::value& key) const {
    return changed_by([&] { return target.prepare_remove(key); });
  }

  // A view can be redefined at any time, so its table is found again by name.
  template <class Read>
  auto read(const Read& action) const {
    if (!target.model().is_view()) {
      const auto from_model = [&](sqlite::connection& db) {
        return action(db, target, store.catalog.first().queries);
      };
      return target.model().is_collection() ? store.reads.read(from_model)
                                            : store.reads.read_entities(from_model);
    }
    return store.views.with_catalog([&](const pinned_catalog& catalog) {
      const auto& view = catalog->tables.at(target.name());
      const auto& queries = catalog->queries;
      queries.require_visible(view.name(), std::nullopt);
      return store.views.read_from(*catalog, {view.name()}, !queries.predicates().empty(),
                                   [&](auto& db) { return action(db, view, queries); });
    });
  }

  std::optional<json::value> get(const json::value& key) const {
    return read([&](auto& db, const document_table& table, const planner::query_engine& queries) {
      auto found = table.get(db, key);
      if (found && !queries.predicates().admits(table.name(), *found)) found.reset();
      return found;
    });
  }

  cursor all(bool with_keys = false) const {
    return read([&](auto& db, const document_table& table, const planner::query_engine& queries) {
      const auto most = queries.max_rows();
      spool documents;
      std::size_t count = 0;
      for (auto row = table.scan(db); row.step();) {
        auto next = jsonb::decode(row.bytes(0));
        if (!queries.predicates().admits(table.name(), next)) continue;
        if (count++ == most) planner::refuse_rows("the collection has", count - 1, table.name());
        if (with_keys)
          next = json::object{{"key", table.scanned_key(row)}, {"doc", std::move(next)}};
        documents.add(std::move(next));
      }
      return std::move(documents).finish();
    });
  }

  template <class Prepare>
  future<json::value> value_of(const Prepare& prepare) const {
    return start_operation<json::value>(store, mode, prepare, first_value);
  }

  template <class Prepare>
  future<bool> changed_by(const Prepare& prepare) const {
    return start_operation<bool>(
        store, mode, prepare, [](auto& results, log_position) { return results.front().changed; });
  }
};

collection_calls blocking(const detail::handle<store_parts>& store, const table_handle& target) {
  return {*store, *target, call_mode::blocking};
}

collection_calls later(const detail::handle<store_parts>& store, const table_handle& target) {
  return {*store, *target, call_mode::async};
}

}  // namespace

collection::collection(std::shared_ptr<store_parts> store,
                       std::shared_ptr<const document_table> target)
    : parts_{std::move(store)}, table_{std::move(target)} {}

json::value collection::insert(const json::value& doc,
                               const std::optional<json::value>& key) const {
  return blocking(parts_, table_).insert(doc, key).get();
}

void collection::validate(const json::value& doc) const {
  const auto call = parts_->calls.enter();
  table_->prepare_store(doc, if_exists::fail);
}

bool collection::insert_if_absent(const json::value& doc) const {
  return blocking(parts_, table_).insert_if_absent(doc).get();
}

json::value collection::put(const json::value& doc, const std::optional<json::value>& key) const {
  return blocking(parts_, table_).put(doc, key).get();
}

json::value collection::patch(const json::value& key, const json::value& steps) const {
  return blocking(parts_, table_).patch(key, steps).get();
}

json::value collection::increment(const json::value& key, std::string_view path,
                                  const json::value& by) const {
  return blocking(parts_, table_).increment(key, path, by).get();
}

bool collection::remove(const json::value& key) const {
  return blocking(parts_, table_).remove(key).get();
}

std::optional<json::value> collection::get(const json::value& key) const {
  const auto call = parts_->calls.enter();
  return blocking(parts_, table_).get(key);
}

cursor collection::all() const {
  const auto call = parts_->calls.enter();
  return blocking(parts_, table_).all();
}

cursor collection::entries() const {
  const auto call = parts_->calls.enter();
  return blocking(parts_, table_).all(/*with_keys=*/true);
}

const document_table& collection::table() const {
  return *table_;
}

async_collection collection::async() const {
  return {parts_, table_.checked()};
}

const std::string& collection::name() const {
  return table().name();
}

const json::value& collection::schema() const {
  return table().model().schema();
}

collection_stats collection::stats() const {
  return table().stats();
}

bool collection::allocates_keys() const {
  const auto& model = table().model();
  return !holds_key(model) && !model.is_view() && !model.is_mirror;
}

json::value collection::parse_key(std::string_view text) const {
  return millrace::parse_key(table().model(), text);
}

async_collection::async_collection(std::shared_ptr<store_parts> store,
                                   std::shared_ptr<const document_table> target)
    : parts_{std::move(store)}, table_{std::move(target)} {}

future<json::value> async_collection::insert(const json::value& doc,
                                             const std::optional<json::value>& key) const {
  return later(parts_, table_).insert(doc, key);
}

future<bool> async_collection::insert_if_absent(const json::value& doc) const {
  return later(parts_, table_).insert_if_absent(doc);
}

future<json::value> async_collection::put(const json::value& doc,
                                          const std::optional<json::value>& key) const {
  return later(parts_, table_).put(doc, key);
}

future<json::value> async_collection::patch(const json::value& key,
                                            const json::value& steps) const {
  return later(parts_, table_).patch(key, steps);
}

future<json::value> async_collection::increment(const json::value& key, std::string_view path,
                                                const json::value& by) const {
  return later(parts_, table_).increment(key, path, by);
}

future<bool> async_collection::remove(const json::value& key) const {
  return later(parts_, table_).remove(key);
}

future<std::optional<json::value>> async_collection::get(json::value key) const {
  return parts_->queries.run([table = table_, read = later(parts_, table_), key = std::move(key)] {
    return read.get(key);
  });
}

future<cursor> async_collection::all() const {
  return parts_->queries.run([table = table_, read = later(parts_, table_)] { return read.all(); });
}

}  // namespace millrace
