#include "engine/json/patch.hpp"

#include <algorithm>
#include <array>
#include <numeric>

#include <fmt/format.h>

#include "engine/json/writer.hpp"
#include "millrace/error.hpp"

namespace millrace {
namespace {

/// In the order of `patch_verb`.
constexpr std::array verb_names{"add", "remove", "replace", "move", "copy", "test"};

[[noreturn]] void refuse(errc code, std::string reason, std::size_t index,
                         std::string_view member = {}) {
  throw error{code, std::move(reason), {.doc_path = fmt::format("/{}{}", index, member)}};
}

patch_verb parse_verb(const json::object& operation, std::size_t index) {
  const auto* op = operation.if_contains("op");
  for (std::size_t i = 0; op != nullptr && op->is_string() && i < verb_names.size(); ++i)
    if (op->get_string() == verb_names[i]) return static_cast<patch_verb>(i);
  refuse(errc::patch_op, fmt::format("\"op\" must be one of {}", fmt::join(verb_names, ", ")),
         index, "/op");
}

pointer parse_location(const json::object& operation, const char* member, std::size_t index) {
  if (const auto* text = operation.if_contains(member); text != nullptr && text->is_string())
    if (auto location = parse_pointer(text->get_string())) return *std::move(location);
  refuse(errc::patch_pointer,
         fmt::format(R"("{}" must be a JSON Pointer, such as "/items/0")", member), index,
         child_pointer("", member));
}

patch_step parse_step(const json::value& item, std::size_t index) {
  const auto* operation = item.if_object();
  if (operation == nullptr)
    refuse(errc::patch_shape,
           fmt::format("an operation must be an object, but is {}", kind_name(item)), index);
  patch_step step{parse_verb(*operation, index), parse_location(*operation, "path", index)};
  if (step.verb == patch_verb::move || step.verb == patch_verb::copy) {
    step.from = parse_location(*operation, "from", index);
  } else if (step.verb != patch_verb::remove) {
    const auto* value = operation->if_contains("value");
    if (value == nullptr) refuse(errc::patch_value, "this operation needs a \"value\"", index);
    step.value = *value;
  }
  if (step.verb == patch_verb::move && step.from.size() < step.path.size() &&
      std::equal(step.from.begin(), step.from.end(), step.path.begin()))
    refuse(errc::patch_move_into_self, "a value cannot move into itself: copy it instead", index,
           "/from");
  return step;
}

std::string quoted(std::span<const std::string> path) {
  return excerpt(
      json::string(std::accumulate(path.begin(), path.end(), std::string{}, child_pointer)));
}

/// The primitive edits, on behalf of the step at `index`.
struct editor {
  json::value& document;
  std::size_t index;

  json::value& find(std::span<const std::string> path) const {
    auto* value = resolve(document, path);
    if (value == nullptr)
      refuse(errc::patch_no_target, fmt::format("the document has no {}", quoted(path)), index);
    return *value;
  }

  json::value& parent_of(const pointer& path) const {
    return find(std::span{path}.first(path.size() - 1));
  }

  /// As `find`, but tells a malformed array position from an absent one.
  json::value& target(const pointer& path) const {
    if (!path.empty() && !array_index(path.back()) && parent_of(path).is_array())
      refuse_position(path);
    return find(path);
  }

  [[noreturn]] void refuse_position(const pointer& path) const {
    refuse(errc::patch_bad_index,
           fmt::format("{} is not a position in an array of {} items", quoted(path),
                       parent_of(path).get_array().size()),
           index);
  }

  void insert(const pointer& path, json::value value) const {
    if (path.empty()) {
      document = std::move(value);
    } else if (auto& parent = parent_of(path); parent.is_object()) {
      parent.get_object().insert_or_assign(path.back(), std::move(value));
    } else if (auto* items = parent.if_array()) {
      const auto position = path.back() == "-" ? items->size() : array_index(path.back());
      if (!position || *position > items->size()) refuse_position(path);
      items->insert(items->begin() + *position, std::move(value));
    } else {
      refuse(errc::patch_no_target,
             fmt::format("cannot add {} inside {}", quoted(path), kind_name(parent)), index);
    }
  }

  json::value take(const pointer& path) const {
    if (path.empty())
      refuse(errc::patch_removes_root, "a patch cannot remove the whole document: delete it",
             index);
    json::value taken = std::move(target(path));
    if (auto& parent = parent_of(path); parent.is_object())
      parent.get_object().stable_erase(path.back());
    else
      parent.get_array().erase(parent.get_array().begin() + *array_index(path.back()));
    return taken;
  }

  void expect(const pointer& path, const json::value& expected) const {
    const auto* found = resolve(document, path);
    if (found == nullptr || !json_equal(*found, expected))
      refuse(errc::patch_test_failed,
             fmt::format("expected {} at {}, but found {}", excerpt(expected), quoted(path),
                         found != nullptr ? excerpt(*found) : "nothing"),
             index);
  }

  /// A lower bound on the bytes of `value` as text. Refuses it if it cannot go under `depth`
  /// levels.
  std::size_t measure(const json::value& value, std::size_t depth) const {
    if (value.is_primitive()) return value.is_string() ? value.get_string().size() + 2 : 1;
    if (depth >= max_document_depth)
      refuse(errc::limit_exceeded,
             fmt::format("the patch nests the document over {} levels deep", max_document_depth),
             index);
    std::size_t bytes = 1;
    if (const auto* items = value.if_array())
      for (const auto& item : *items) bytes += measure(item, depth + 1) + 1;
    else
      for (const auto& member : value.get_object())
        bytes += member.key().size() + measure(member.value(), depth + 1) + 4;
    return bytes;
  }
};

}  // namespace

std::vector<patch_step> parse_patch(const json::value& patch) {
  if (!patch.is_array())
    throw error{errc::patch_shape,
                fmt::format("a patch must be an array of operations, but is {}", kind_name(patch)),
                {.doc_path = ""}};
  std::vector<patch_step> steps;
  for (const auto& item : patch.get_array()) steps.push_back(parse_step(item, steps.size()));
  return steps;
}

void patcher::apply_step(json::value& document, const patch_step& step, std::size_t index) {
  const editor edit{document, index};
  const auto carry = [&](const json::value& value) {
    carried_bytes_ += edit.measure(value, step.path.size());
    if (carried_bytes_ > max_document_bytes)
      refuse(errc::limit_exceeded,
             fmt::format("the patch copies or moves over {} MiB: put the whole document instead",
                         max_document_bytes >> 20),
             index);
  };
  switch (step.verb) {
    case patch_verb::add:
      edit.measure(step.value, step.path.size());
      return edit.insert(step.path, step.value);
    case patch_verb::remove: edit.take(step.path); return;
    case patch_verb::replace:
      edit.measure(step.value, step.path.size());
      edit.target(step.path) = step.value;
      return;
    case patch_verb::move: {
      const auto& source = edit.target(step.from);
      if (step.from == step.path) return;
      // Only a move to a deeper place can break a limit, so the others need not look inside.
      if (step.path.size() > step.from.size()) carry(source);
      return edit.insert(step.path, edit.take(step.from));
    }
    case patch_verb::copy: {
      const auto& source = edit.find(step.from);
      carry(source);
      return edit.insert(step.path, source);
    }
    case patch_verb::test: return edit.expect(step.path, step.value);
  }
}

void apply_patch(json::value& document, std::span<const patch_step> steps) {
  patcher run;
  for (std::size_t i = 0; i < steps.size(); ++i) run.apply_step(document, steps[i], i);
}

}  // namespace millrace
