#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "millrace/cursor.hpp"
#include "millrace/future.hpp"
#include "millrace/hydrate.hpp"
#include "millrace/json.hpp"
#include "millrace/query.hpp"

namespace millrace {

class store_parts;
class document_table;

/// How a collection's patches and increments were written, since the store was opened.
struct collection_stats {
  std::uint64_t patch_translated = 0;  ///< In place.
  std::uint64_t patch_fallback = 0;    ///< By rewriting the document.
};

struct bulk_options {
  json::object externals;              ///< The values of the query's parameters, by name.
  std::optional<std::uint64_t> limit;  ///< The most documents to take.
  bool dry_run = false;                ///< Only counts those that match.
};

struct bulk_result {
  std::uint64_t matched = 0;
  std::uint64_t changed = 0;  ///< Or removed. Cascades do not count.
};

/// `collection`'s operations, returning futures. Every error arrives through the future. Writes
/// from one thread apply in the order of the calls. A call waits only for a permit, when
/// too many others are pending (see `options::max_pending_writes`).
class async_collection {
public:
  future<json::value> insert(const json::value& doc,
                             const std::optional<json::value>& key = std::nullopt) const;
  future<bool> insert_if_absent(const json::value& doc) const;
  future<json::value> put(const json::value& doc,
                          const std::optional<json::value>& key = std::nullopt) const;
  future<json::value> patch(const json::value& key, const json::value& steps) const;
  future<json::value> increment(const json::value& key, std::string_view path,
                                const json::value& by = 1) const;
  future<bool> remove(const json::value& key) const;
  future<std::optional<json::value>> get(json::value key) const;
  template <std::invocable<json::value> F>
  future<std::optional<hydrated<F>>> get(json::value key, F hydrate) const {
    return get(std::move(key))
        .then([hydrate = std::move(hydrate)](std::optional<json::value> found) mutable {
          return detail::hydrate_present(std::move(found), hydrate);
        });
  }
  future<cursor> all() const;
  future<cursor> query(json::value query, query_options options = {}) const;

private:
  friend class collection;
  async_collection(std::shared_ptr<store_parts> store,
                   std::shared_ptr<const document_table> target);

  detail::handle<store_parts> parts_;
  detail::handle<const document_table> table_;
};

/// A cheap handle, callable from any thread. A write is validated (JD2003) and returns once it is
/// durable, together with its change record. On an error nothing is written. Inside a transaction's
/// callback, every call joins that transaction.
class collection {
public:
  /// Stores a new document and returns its key. Throws JD2001 if the key is taken. Where the store
  /// allocates keys, `key` is used in place of a new one.
  json::value insert(const json::value& doc,
                     const std::optional<json::value>& key = std::nullopt) const;

  /// Throws what `insert` would for a fault in `doc` itself. It writes nothing and takes no lock.
  void validate(const json::value& doc) const;

  /// Stores `doc` unless its key is taken, and returns whether it did.
  bool insert_if_absent(const json::value& doc) const;

  /// Stores `doc` over any document with its key, and returns the key. Where the store allocates
  /// keys, `key` names the document to replace, and a new one is allocated without it.
  json::value put(const json::value& doc,
                  const std::optional<json::value>& key = std::nullopt) const;

  /// Applies an RFC 6902 patch and returns the result, which must be valid and keep its key
  /// (JD2002). Throws JD2006 if there is no such document.
  json::value patch(const json::value& key, const json::value& steps) const;

  /// Adds `by` to the number at the JSON Pointer `path`, atomically, and returns the document.
  /// A missing member counts as 0.
  json::value increment(const json::value& key, std::string_view path,
                        const json::value& by = 1) const;

  /// Returns whether there was a document to remove.
  bool remove(const json::value& key) const;

  /// Removes the documents that `which` picks, as one transaction and in bounded memory. It is a
  /// condition, in SQL or over `$it`, or a SELECT of `_key` or of the key's members.
  bulk_result remove_where(const json::value& which, const bulk_options& options = {}) const;

  /// As `remove_where`, but sets each member of `changes`, a name or a JSON Pointer, to its
  /// expression over `$it`. One that yields nothing removes the member.
  bulk_result update_where(const json::value& which, const json::object& changes,
                           const bulk_options& options = {}) const;

  std::optional<json::value> get(const json::value& key) const;

  /// What `hydrate` makes of the document, if there is one. For a cursor, see `to_vector`.
  template <std::invocable<json::value> F>
  std::optional<hydrated<F>> get(const json::value& key, F hydrate) const {
    return detail::hydrate_present(get(key), hydrate);
  }

  /// Every document, in insertion order, or in key order where the key column is one integer.
  /// Throws JD2007 past the `max_rows` of the store's profile.
  cursor all() const;

  /// As `all`, but each item is `{"key", "doc"}`.
  cursor entries() const;

  /// As the store's `query` and `explain`, with this collection's documents as `$[*]`.
  cursor query(const json::value& query, const query_options& options = {}) const;
  json::object explain(const json::value& query, const query_options& options = {}) const;

  async_collection async() const;

  const std::string& name() const;
  const json::value& schema() const;
  collection_stats stats() const;

  /// Whether the store allocates keys, apart from the documents: the model has `"key": null`.
  bool allocates_keys() const;

  /// The key that `text` spells, typed by the schema: "7" is a number where keys are numbers.
  /// Throws JD2002 if it cannot be a key here.
  json::value parse_key(std::string_view text) const;

private:
  friend class store;
  collection(std::shared_ptr<store_parts> store, std::shared_ptr<const document_table> target);
  const document_table& table() const;

  detail::handle<store_parts> parts_;
  detail::handle<const document_table> table_;
};

}  // namespace millrace
