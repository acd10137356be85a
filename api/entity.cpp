#include <fmt/format.h>

#include "api/load_call.hpp"
#include "api/writes.hpp"
#include "millrace/store.hpp"

namespace millrace {
namespace {

detail::keyed_page after_hooks(std::span<const fetch_hook> hooks, load_call::result loaded) {
  load::apply_hooks(loaded.planned, hooks, loaded.found);
  return std::move(loaded.found);
}

json::value as_it_is(json::value document) {
  return document;
}

future<json::value> start_update(store_parts& store, call_mode mode, const document_table& table,
                                 const json::value& key, const json::value& changes) {
  return start_operation<json::value>(
      store, mode, [&] { return table.prepare_update(key, changes); }, first_value);
}

future<write_result> start_create(store_parts& store, call_mode mode, const document_table& table,
                                  const json::value& document) {
  return start_operation<write_result>(
      store, mode, [&] { return table.prepare_create(document); },
      [](auto& results, log_position) { return std::move(results.front()); });
}

json::value created(const document_table& table, const write_result& result) {
  return with_allocated_key(table.model(), result.inserted->document, result.value);
}

}  // namespace

load_call::load_call(store_reader& reads, const catalog_snapshot& catalog, actor_host& clock,
                     const document_table& entity, std::optional<json::value> key, json::value spec,
                     query_options options)
    : reads_{reads},
      catalog_{catalog},
      clock_{clock},
      entity_{entity},
      key_{std::move(key)},
      spec_(std::move(spec)),
      options_{std::move(options)},
      start_{clock_.steady_now()} {}

load::plan load_call::prepare() const {
  return load::prepare(entity_, spec_, catalog_.tables, catalog_.queries, options_.profile);
}

load::inputs load_call::inputs() const {
  const auto interrupt = [this, timeout = catalog_.queries.timeout(options_)] {
    if (options_.cancel.stop_requested()) throw error{errc::cancelled, "the load was cancelled"};
    if (timeout &&
        duration_cast<std::chrono::milliseconds>(clock_.steady_now() - start_) >= *timeout)
      throw error{errc::timeout,
                  fmt::format("the load ran past its {} ms; take it in pages, or allow more time",
                              timeout->count())};
  };
  return {options_.externals, key_, interrupt};
}

load_call::result load_call::run() const {
  result loaded{prepare()};
  const auto given = inputs();
  loaded.found = reads_.read_entities([&](sqlite::connection& db) {
    given.interrupt();
    return load::run(loaded.planned, db, given);
  });
  return loaded;
}

json::object load_call::explain() const {
  const auto planned = prepare();
  return reads_.read([&](sqlite::connection& db) { return load::explain(planned, db, inputs()); });
}

load_call make_load(store_parts& store, const document_table& entity,
                    std::optional<json::value> key, json::value spec, query_options options) {
  return {store.reads,    store.catalog.first(), *store.host,       entity,
          std::move(key), std::move(spec),       std::move(options)};
}

entity store::entity(std::string_view name) const {
  return {parts_, parts_->model.entity(name)};
}

entity::entity(std::shared_ptr<store_parts> store, const document_table& target)
    : parts_{std::move(store)}, table_{&target} {}

detail::keyed_page entity::fetch(const std::optional<json::value>& key, const json::value& spec,
                                 const query_options& options) const {
  auto call = parts_->calls.enter();
  auto loaded = make_load(*parts_, *table_, key, spec, options).run();
  call.reset();  // The hooks are the user's code.
  return after_hooks(parts_->after_fetch, std::move(loaded));
}

future<detail::keyed_page> entity::fetch_async(std::optional<json::value> key, json::value spec,
                                               query_options options) const {
  return parts_->queries
      .run([call = make_load(*parts_, *table_, std::move(key), std::move(spec),
                             std::move(options))] { return call.run(); })
      .then([store = parts_](load_call::result loaded) {
        return after_hooks(store->after_fetch, std::move(loaded));
      });
}

std::optional<json::value> entity::get(const json::value& key, const json::value& spec,
                                       const query_options& options) const {
  return get(key, spec, as_it_is, options);
}

future<std::optional<json::value>> entity::get_async(json::value key, json::value spec,
                                                     query_options options) const {
  return get_async(std::move(key), std::move(spec), as_it_is, std::move(options));
}

page<> entity::load(const json::value& spec, const query_options& options) const {
  auto found = fetch(std::nullopt, spec, options);
  return {std::move(found.rows), std::move(found.cursor)};
}

future<page<>> entity::load_async(json::value spec, query_options options) const {
  return fetch_async(std::nullopt, std::move(spec), std::move(options))
      .then([](detail::keyed_page found) {
        return page<>{std::move(found.rows), std::move(found.cursor)};
      });
}

json::object entity::explain_load(const json::value& spec, const query_options& options) const {
  const auto call = parts_->calls.enter();
  return make_load(*parts_, *table_, std::nullopt, spec, options).explain();
}

json::value entity::create(const json::value& document) const {
  auto result = start_create(*parts_, call_mode::blocking, *table_, document).get();
  return created(*table_, result);
}

future<json::value> entity::create_async(const json::value& document) const {
  return start_create(*parts_, call_mode::async, *table_, document)
      .then([store = parts_, table = table_](const write_result& result) {
        return created(*table, result);  // The store owns the table.
      });
}

json::value entity::update(const json::value& key, const json::value& changes) const {
  return start_update(*parts_, call_mode::blocking, *table_, key, changes).get();
}

future<json::value> entity::update_async(const json::value& key, const json::value& changes) const {
  return start_update(*parts_, call_mode::async, *table_, key, changes);
}

const std::string& entity::name() const {
  parts_.checked();  // The table is a part of it.
  return table_->name();
}

}  // namespace millrace
