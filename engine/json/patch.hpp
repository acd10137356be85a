#pragma once

#include <span>
#include <vector>

#include "engine/json/pointer.hpp"
#include "millrace/json.hpp"

// RFC 6902 JSON Patch.
namespace millrace {

enum class patch_verb { add, remove, replace, move, copy, test };

struct patch_step {
  patch_verb verb;
  pointer path;
  pointer from;       ///< For `move` and `copy`.
  json::value value;  ///< For `add`, `replace` and `test`.
};

/// Throws JP0001 to JP0005, with a `doc_path` into the patch.
std::vector<patch_step> parse_patch(const json::value& patch);

/// Applies the steps of one patch, one at a time. Use one patcher for all of them: it counts what
/// they copy, so that a short patch cannot fill memory.
class patcher {
public:
  /// Changes `document` in place; discard it after a throw. Throws JP2001 to JP2004 with the
  /// `doc_path` "/index". Throws MR2002 if the step nests the document too deeply, or if the patch
  /// has now copied, or moved deeper, more than one document may hold.
  void apply_step(json::value& document, const patch_step& step, std::size_t index);

private:
  std::size_t carried_bytes_ = 0;
};

/// Applies every step with one `patcher`.
void apply_patch(json::value& document, std::span<const patch_step> steps);

}  // namespace millrace
