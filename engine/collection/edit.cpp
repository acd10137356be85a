#include "engine/collection/edit.hpp"

#include <algorithm>

#include "engine/json/number.hpp"
#include "engine/json/writer.hpp"
#include "millrace/error.hpp"

namespace millrace {
namespace {

// Each edit copies the document once, so past a few a rewrite is cheaper.
constexpr std::size_t max_edits = 8;

// SQLite compares member names only as far as a NUL, so it could edit the wrong one.
bool has_name_with_nul(const json::object& members) {
  return std::ranges::any_of(
      members, [](const auto& member) { return member.key().find('\0') != std::string::npos; });
}

// A pointer says "0" for a name and a position alike, so the document has to tell them apart.
std::optional<member_path> locate(const json::value& document, const patch_step& step) {
  member_path path;
  const auto* at = &document;
  for (const auto& token : step.path) {
    if (at == nullptr) return std::nullopt;
    if (const auto* members = at->if_object()) {
      if (!sql::can_name(token) || has_name_with_nul(*members)) return std::nullopt;
      path.emplace_back(token);
    } else if (const auto* items = at->if_array()) {
      const auto index = array_index(token).value_or(items->size());
      const bool inserts = step.verb == patch_verb::add && &token == &step.path.back();
      if (inserts && index != items->size()) return std::nullopt;
      path.emplace_back(static_cast<std::int64_t>(index));
    }
    at = resolve(*at, {&token, 1});
  }
  return path;
}

bool translate(const json::value& document, const patch_step& step, in_place_edit& edit) {
  const bool sets = step.verb == patch_verb::add || step.verb == patch_verb::replace;
  if ((!sets && step.verb != patch_verb::remove) || step.path.empty()) return false;
  const auto path = locate(document, step);
  if (!path) return false;
  edit.verbs.push_back(sets ? sql::edit_verb::set : sql::edit_verb::remove);
  edit.parameters.push_back(sql::json_path(*path));
  if (sets) edit.parameters.push_back(to_json(step.value));
  return true;
}

}  // namespace

std::optional<in_place_edit> apply_and_translate(json::value& document,
                                                 std::span<const patch_step> steps) {
  std::optional<in_place_edit> edit;
  if (steps.size() <= max_edits) edit.emplace();
  patcher patch;
  for (std::size_t index = 0; index < steps.size(); ++index) {
    if (edit && !translate(document, steps[index], *edit)) edit.reset();
    patch.apply_step(document, steps[index], index);
  }
  return edit;
}

patch_step increment_step(const json::value& document, const pointer& path, const json::value& by) {
  const auto* current = resolve(document, path);
  if (current == nullptr) return {.verb = patch_verb::add, .path = path, .value = by};
  if (!current->is_number())
    throw error{errc::bad_operation, "only a number can be incremented, not " + excerpt(*current)};
  auto sum = add_numbers(*current, by);
  const auto is_whole = [](const json::value& number) {
    return !number.is_double() || !canonical_number(number.get_double()).is_double();
  };
  if (is_whole(*current) && is_whole(by) && sum.is_double())
    throw error{errc::bad_operation, "the increment would pass what a 64-bit integer holds"};
  return {.verb = patch_verb::replace, .path = path, .value = std::move(sum)};
}

}  // namespace millrace
