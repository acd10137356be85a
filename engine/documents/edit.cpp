#include "engine/documents/edit.hpp"

#include <algorithm>

#include "engine/json/number.hpp"
#include "engine/json/writer.hpp"
#include "millrace/error.hpp"

namespace millrace {
namespace {

// Each edit nests the SQL one level deeper, and copies the document once.
constexpr std::size_t max_edits = 100;

// SQLite compares member names only as far as a NUL, so it could edit the wrong one.
bool has_name_with_nul(const json::object& members) {
  return std::ranges::any_of(
      members, [](const auto& member) { return member.key().find('\0') != std::string::npos; });
}

// The SQLite path of the step's target. In a pointer, "0" may be a member's name or an index, and
// only the document can tell which.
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

class differ {
public:
  std::vector<patch_step> steps;

  void compare(const json::value& before, const json::value& after) {
    if (before.is_object() && after.is_object())
      compare(before.get_object(), after.get_object());
    else if (before.is_array() && after.is_array())
      compare(before.get_array(), after.get_array());
    else if (!json_equal(before, after))
      steps.push_back({.verb = patch_verb::replace, .path = path_, .value = after});
  }

private:
  void compare(const json::object& before, const json::object& after) {
    for (const auto& member : before)
      at(member.key(), &member.value(), after.if_contains(member.key()));
    for (const auto& member : after)
      if (!before.contains(member.key())) at(member.key(), nullptr, &member.value());
  }

  // What lies between a common start and a common end is compared by position.
  void compare(const json::array& before, const json::array& after) {
    auto old_end = before.size();
    auto new_end = after.size();
    const auto shorter = std::min(old_end, new_end);
    std::size_t next = 0;
    while (next < shorter && json_equal(before[next], after[next])) ++next;
    while (std::min(old_end, new_end) > next &&
           json_equal(before[old_end - 1], after[new_end - 1])) {
      --old_end;
      --new_end;
    }
    for (; next < new_end; ++next)
      at(std::to_string(next), next < old_end ? &before[next] : nullptr, &after[next]);
    while (old_end-- > next) at(std::to_string(old_end), &before[old_end], nullptr);
  }

  void at(std::string_view token, const json::value* before, const json::value* after) {
    path_.emplace_back(token);
    if (after == nullptr)
      steps.push_back({.verb = patch_verb::remove, .path = path_});
    else if (before == nullptr)
      steps.push_back({.verb = patch_verb::add, .path = path_, .value = *after});
    else
      compare(*before, *after);
    path_.pop_back();
  }

  pointer path_;
};

}  // namespace

std::vector<patch_step> steps_between(const json::value& before, const json::value& after) {
  differ walk;
  walk.compare(before, after);
  return std::move(walk.steps);
}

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
