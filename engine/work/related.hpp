#pragma once

#include "engine/load/plan.hpp"
#include "millrace/unit_of_work.hpp"

// What a unit of work knows of one relation of one document.
namespace millrace::work {

/// Those of `keys` that are not among `others`, each once.
json::array keys_outside(const json::array& keys, const json::array& others);

/// Whether a filter or a window may have kept some rows out of the member that `include` gave.
bool is_partial(const load::level& include, const json::value& member);

/// The links in all the copies that a caller may hold, whether or not each became the snapshot.
struct links_shown {
  json::array by_any;
  std::optional<json::array> by_each_part;  ///< Unset until a read is partial.

  void note_read(const load::level& include, const json::value& member);
};

struct related {
  const relation_model* relation;
  frozen read;                        ///< The member as it was last loaded or saved, if it was.
  std::optional<json::array> wanted;  ///< What a many-to-many member is to list.
  bool partial = false;               ///< Whether `read` is.
  std::uint64_t load = 0;             ///< The one that gave `read`.
  links_shown shown;

  /// The links in `read`.
  json::array keys() const;

  /// The links whose absence from a list says nothing, since some copy or `read` never had them.
  json::array doubtful() const;

  /// Takes note that `wanted` has been saved.
  void settle();
};

}  // namespace millrace::work
