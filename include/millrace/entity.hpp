#pragma once

#include <memory>

#include "millrace/future.hpp"
#include "millrace/hydrate.hpp"
#include "millrace/query.hpp"

namespace millrace {

class store_parts;
class document_table;

template <class Rows = json::array>
struct page {
  Rows rows;
  /// Set if more rows follow those that `take` allowed. Pass it as `after` to get them.
  std::optional<json::value> cursor;
};

namespace detail {

/// A page, and the key of each row.
struct keyed_page : page<> {
  json::array keys;
};

template <factory F>
page<std::vector<hydrated<F>>> hydrate_all(keyed_page found, F& make) {
  page<std::vector<hydrated<F>>> made{{}, std::move(found.cursor)};
  made.rows.reserve(found.rows.size());
  for (std::size_t i = 0; i < found.rows.size(); ++i) {
    if constexpr (std::invocable<F&, json::value>)
      made.rows.push_back(std::invoke(make, std::move(found.rows[i])));
    else
      made.rows.push_back(
          std::invoke(make, updatable{std::move(found.rows[i]), std::move(found.keys[i])}));
  }
  return made;
}

template <factory F>
std::optional<hydrated<F>> hydrate_one(keyed_page found, F& make) {
  auto made = hydrate_all(std::move(found), make);
  if (made.rows.empty()) return std::nullopt;
  return std::optional<hydrated<F>>{std::in_place, std::move(made.rows.front())};
}

}  // namespace detail

/// Reads an entity together with its relations. It is a cheap handle, callable from any thread.
/// `store::collection` gives the same table's writes and queries.
///
/// A specification has any of `where`, `orderBy`, `take`, `skip`, `after`, `select`, `include` and
/// `maxDepth`. One that SQL cannot run is JD0032. However deep it is, a read is one statement, and
/// the profiles bind every level of it. The store's `after_fetch` hooks run next and the factory
/// last, on the caller's thread or as a future's continuation. What they throw passes unchanged.
class entity {
public:
  std::optional<json::value> get(const json::value& key, const json::value& spec = json::object{},
                                 const query_options& options = {}) const;
  future<std::optional<json::value>> get_async(json::value key, json::value spec = json::object{},
                                               query_options options = {}) const;

  page<> load(const json::value& spec = json::object{}, const query_options& options = {}) const;
  future<page<>> load_async(json::value spec = json::object{}, query_options options = {}) const;

  template <factory F>
  std::optional<hydrated<F>> get(const json::value& key, const json::value& spec, F hydrate,
                                 const query_options& options = {}) const {
    return detail::hydrate_one(fetch(key, spec, options), hydrate);
  }

  template <factory F>
  future<std::optional<hydrated<F>>> get_async(json::value key, json::value spec, F hydrate,
                                               query_options options = {}) const {
    return fetch_async(std::move(key), std::move(spec), std::move(options))
        .then([hydrate = std::move(hydrate)](detail::keyed_page found) mutable {
          return detail::hydrate_one(std::move(found), hydrate);
        });
  }

  template <factory F>
  page<std::vector<hydrated<F>>> load(const json::value& spec, F hydrate,
                                      const query_options& options = {}) const {
    return detail::hydrate_all(fetch(std::nullopt, spec, options), hydrate);
  }

  template <factory F>
  future<page<std::vector<hydrated<F>>>> load_async(json::value spec, F hydrate,
                                                    query_options options = {}) const {
    return fetch_async(std::nullopt, std::move(spec), std::move(options))
        .then([hydrate = std::move(hydrate)](detail::keyed_page found) mutable {
          return detail::hydrate_all(std::move(found), hydrate);
        });
  }

  /// How `load` would run: `{"sql", "pagination", "includes", "tables", "scanNarrative"}`.
  json::object explain_load(const json::value& spec, const query_options& options = {}) const;

  /// Inserts a new document at once, as a unit of work's `add` would, and returns it with its key
  /// and its defaults. Throws JD2001 if the key is taken.
  json::value create(const json::value& document) const;
  future<json::value> create_async(const json::value& document) const;

  /// Sets the top-level members in `changes` at once, adds the links that it lists, and returns the
  /// document. It raises the version. Throws JD2006 if there is no such document, and JD2040 if
  /// `changes` has a version that is not the stored one.
  json::value update(const json::value& key, const json::value& changes) const;
  future<json::value> update_async(const json::value& key, const json::value& changes) const;

  const std::string& name() const;

private:
  friend class store;
  entity(std::shared_ptr<store_parts> store, const document_table& target);

  detail::keyed_page fetch(const std::optional<json::value>& key, const json::value& spec,
                           const query_options& options) const;
  future<detail::keyed_page> fetch_async(std::optional<json::value> key, json::value spec,
                                         query_options options) const;

  detail::handle<store_parts> parts_;
  const document_table* table_;
};

}  // namespace millrace
