#include "millrace/collection.hpp"

#include "api/entity_reads.hpp"
#include "api/writes.hpp"
#include "engine/documents/keys.hpp"
#include "engine/query/planner/predicates.hpp"
#include "engine/spool.hpp"
#include "engine/storage/sqlite/jsonb.hpp"

namespace millrace {
namespace {

// Each operation once, for both faces.
struct operations {
  runtime& store;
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

  template <class Read>
  auto read(const Read& action) const {
    if (!target.model().is_collection()) return read_entities(store, action);
    if (!target.model().is_view()) return store.read(action);
    store.queries().require_visible(target.name(), std::nullopt);
    return store.read_from({target.name()}, !store.queries().predicates().empty(), action);
  }

  std::optional<json::value> get(const json::value& key) const {
    auto found = read([&](sqlite::connection& db) { return target.get(db, key); });
    if (found && !admits(*found)) found.reset();
    return found;
  }

  bool admits(const json::value& document) const {
    return store.queries().predicates().admits(target.name(), document);
  }

  cursor all(bool with_keys = false) const {
    const auto most = store.queries().max_rows();
    return read([&](sqlite::connection& db) {
      spool documents;
      std::size_t count = 0;
      for (auto row = target.scan(db); row.step();) {
        auto next = jsonb::decode(row.bytes(0));
        if (!admits(next)) continue;
        if (count++ == most) planner::refuse_rows("the collection has", count - 1, target.name());
        if (with_keys)
          next = json::object{{"key", target.scanned_key(row)}, {"doc", std::move(next)}};
        documents.add(std::move(next));
      }
      return std::move(documents).finish();
    });
  }

  template <class T, class Prepare>
  future<T> write_one(const Prepare& prepare, typename caller_write<T>::answer_maker make) const {
    const auto prepare_all = [&] {
      std::vector<row_write> writes;
      writes.push_back(prepare());
      return writes;
    };
    return start_write<T>(store, mode, prepare_all, make);
  }

  template <class Prepare>
  future<json::value> value_of(const Prepare& prepare) const {
    return write_one<json::value>(
        prepare, [](auto& results, log_position) { return std::move(results.front().value); });
  }

  template <class Prepare>
  future<bool> changed_by(const Prepare& prepare) const {
    return write_one<bool>(prepare,
                           [](auto& results, log_position) { return results.front().changed; });
  }
};

operations blocking(const detail::handle<runtime>& store, const document_table* target) {
  return {*store, *target, call_mode::blocking};
}

operations later(const detail::handle<runtime>& store, const document_table* target) {
  return {*store, *target, call_mode::async};
}

}  // namespace

collection::collection(std::shared_ptr<runtime> store, const document_table& target)
    : runtime_{std::move(store)}, table_{&target} {}

json::value collection::insert(const json::value& doc,
                               const std::optional<json::value>& key) const {
  return blocking(runtime_, table_).insert(doc, key).get();
}

void collection::validate(const json::value& doc) const {
  const auto pass = runtime_->enter();
  table_->prepare_store(doc, if_exists::fail);
}

bool collection::insert_if_absent(const json::value& doc) const {
  return blocking(runtime_, table_).insert_if_absent(doc).get();
}

json::value collection::put(const json::value& doc, const std::optional<json::value>& key) const {
  return blocking(runtime_, table_).put(doc, key).get();
}

json::value collection::patch(const json::value& key, const json::value& steps) const {
  return blocking(runtime_, table_).patch(key, steps).get();
}

json::value collection::increment(const json::value& key, std::string_view path,
                                  const json::value& by) const {
  return blocking(runtime_, table_).increment(key, path, by).get();
}

bool collection::remove(const json::value& key) const {
  return blocking(runtime_, table_).remove(key).get();
}

std::optional<json::value> collection::get(const json::value& key) const {
  const auto pass = runtime_->enter();
  return blocking(runtime_, table_).get(key);
}

cursor collection::all() const {
  const auto pass = runtime_->enter();
  return blocking(runtime_, table_).all();
}

cursor collection::entries() const {
  const auto pass = runtime_->enter();
  return blocking(runtime_, table_).all(/*with_keys=*/true);
}

// The runtime owns the table, and a handle that has been moved from no longer keeps that alive.
const document_table& collection::table() const {
  if (!runtime_) detail::throw_moved_from();
  return *table_;
}

async_collection collection::async() const {
  return {runtime_, table()};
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

async_collection::async_collection(std::shared_ptr<runtime> store, const document_table& target)
    : runtime_{std::move(store)}, table_{&target} {}

future<json::value> async_collection::insert(const json::value& doc,
                                             const std::optional<json::value>& key) const {
  return later(runtime_, table_).insert(doc, key);
}

future<bool> async_collection::insert_if_absent(const json::value& doc) const {
  return later(runtime_, table_).insert_if_absent(doc);
}

future<json::value> async_collection::put(const json::value& doc,
                                          const std::optional<json::value>& key) const {
  return later(runtime_, table_).put(doc, key);
}

future<json::value> async_collection::patch(const json::value& key,
                                            const json::value& steps) const {
  return later(runtime_, table_).patch(key, steps);
}

future<json::value> async_collection::increment(const json::value& key, std::string_view path,
                                                const json::value& by) const {
  return later(runtime_, table_).increment(key, path, by);
}

future<bool> async_collection::remove(const json::value& key) const {
  return later(runtime_, table_).remove(key);
}

future<std::optional<json::value>> async_collection::get(json::value key) const {
  return runtime_->query_async(
      [read = later(runtime_, table_), key = std::move(key)] { return read.get(key); });
}

future<cursor> async_collection::all() const {
  return runtime_->query_async([read = later(runtime_, table_)] { return read.all(); });
}

}  // namespace millrace
