#pragma once

#include "engine/load/plan.hpp"
#include "millrace/unit_of_work.hpp"

// What a unit of work knows of one relation of one document.
namespace millrace::work {

/// Those of `keys` that are not among `others`, each once.
json::array keys_outside(const json::array& keys, const json::array& others);

struct related {
  const relation_model* relation;
  frozen read;                        ///< The member as it was last loaded or saved, if it was.
  std::optional<json::array> wanted;  ///< What a many-to-many member is to list.
  bool partial = false;               ///< Whether `read` may lack some, by a filter or a window.
  json::array doubtful;               ///< The keys that one read showed, and a partial one did not.
  std::uint64_t load = 0;             ///< The one that gave `read`.

  /// The links in `read`.
  json::array keys() const;

  /// Takes the member that `include` has just loaded.
  void note_read(const load::level& include, frozen member, std::uint64_t by_load);
};

}  // namespace millrace::work
