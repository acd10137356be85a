#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/json/patch.hpp"
#include "engine/storage/sqlite/dialect.hpp"

namespace millrace {

/// The edits that make SQLite do to a stored document what a patch did to its copy in memory.
struct in_place_edit {
  std::vector<sql::edit_verb> verbs;
  std::vector<std::string> parameters;
};

/// Applies `steps` to `document`, and returns the same change as edits if SQLite can express it.
std::optional<in_place_edit> apply_and_translate(json::value& document,
                                                 std::span<const patch_step> steps);

/// Steps that turn `before` into `after`, each as deep in the document as it can be.
std::vector<patch_step> steps_between(const json::value& before, const json::value& after);

/// The step that adds `by` to the number at `path`, where a missing member counts as 0.
/// Throws MR2003 if something else is there.
patch_step increment_step(const json::value& document, const pointer& path, const json::value& by);

}  // namespace millrace
