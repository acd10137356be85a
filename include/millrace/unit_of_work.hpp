#pragma once

#include <chrono>

#include "millrace/entity.hpp"
#include "millrace/operation.hpp"

namespace millrace {

/// A document that never changes. Copy it to make the next version.
using frozen = std::shared_ptr<const json::value>;

/// What a save did.
struct save_report {
  struct statement {
    std::string sql;
    std::size_t rows;
  };

  std::size_t inserted = 0;
  std::size_t updated = 0;
  std::size_t deleted = 0;
  std::size_t join_inserted = 0;
  std::size_t join_deleted = 0;
  std::size_t fallbacks = 0;  ///< The updates that rewrote a whole row.
  std::vector<statement> statements;

  std::size_t checked = 0;               ///< The updates and removals that a version guarded.
  std::vector<std::string> unversioned;  ///< The entities that it touched and that have no version.

  json::array allocated;      ///< The keys that the store chose, in the order of the `add` calls.
  log_position position = 0;  ///< As in `receipt`, or 0 if there was nothing to write.
  std::chrono::duration<double, std::milli> elapsed{};
};

/// Remembers the entities that are read through it, gathers changes to them, and saves the
/// difference as one transaction. It holds no lock until then.
///
/// It serves one caller at a time. Until an asynchronous call's future is ready, any other call
/// throws MR2003. A call that throws leaves the unit as it was.
class unit_of_work {
public:
  unit_of_work(unit_of_work&&) noexcept = default;
  unit_of_work& operator=(unit_of_work&&) noexcept = default;

  /// As `entity`'s reads, without `select` or hooks. They give what is stored, and track it and all
  /// that it includes, except where a change is pending. An absent document is a null pointer.
  frozen get(std::string_view entity, const json::value& key,
             const json::value& spec = json::object{}, const query_options& options = {});
  future<frozen> get_async(std::string_view entity, json::value key,
                           json::value spec = json::object{}, query_options options = {});

  page<std::vector<frozen>> load(std::string_view entity, const json::value& spec = json::object{},
                                 const query_options& options = {});
  future<page<std::vector<frozen>>> load_async(std::string_view entity,
                                               json::value spec = json::object{},
                                               query_options options = {});

  /// Schedules an insert, and returns the document with its defaults. A many-to-many member lists
  /// what to link it to. Throws JD2003 if it is not valid, and JD2001 if its key is tracked,
  /// unless a `get` has since found nothing there.
  frozen add(std::string_view entity, json::value document);

  /// Makes `document` the next version of the tracked one with its key, or throws JD2006. A change
  /// to a many-to-many member links and unlinks. A change to another relation is JD2003.
  void put(std::string_view entity, json::value document);

  /// Schedules a removal, or cancels a pending `add`.
  void remove(std::string_view entity, const json::value& key);

  /// Forgets a document and its pending change, as the first step after a conflict.
  void discard(std::string_view entity, const json::value& key);

  /// Writes every pending change or none. Throws JD2040 if what it changes is no longer as it
  /// was read, and JD0040 if the new rows, or the removed ones, refer to each other in a
  /// cycle. Inside a transaction it joins it, and is pending again if that rolls back.
  save_report save();
  future<save_report> save_async();

  /// How many documents it tracks.
  std::size_t size() const;

private:
  friend class store;
  struct state;
  explicit unit_of_work(std::shared_ptr<store_parts> store);

  detail::handle<state> state_;
};

}  // namespace millrace
