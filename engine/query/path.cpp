#include "engine/query/path.hpp"

#include <algorithm>
#include <span>

#include "engine/query/evaluate.hpp"

namespace millrace::query {
namespace {

using value_sink = function_ref<bool(const json::value&)>;

const json::value* child_at(const json::value& parent, const selector& choice) {
  if (const auto* name = std::get_if<std::string>(&choice))
    return parent.is_object() ? parent.get_object().if_contains(*name) : nullptr;
  return element_at(parent, std::get<std::int64_t>(choice));
}

const json::value* nth_child(const json::value& parent, std::size_t n) {
  if (const auto* elements = parent.if_array()) return elements->if_contains(n);
  const auto* members = parent.if_object();
  return members != nullptr && n < members->size() ? &members->begin()[n].value() : nullptr;
}

bool each_in_slice(const json::array& elements, const slice& range, value_sink out) {
  const auto size = std::ssize(elements);
  const auto bound = [&](std::int64_t index) {
    const std::int64_t shift = range.step > 0 ? 0 : 1;
    return std::clamp<std::int64_t>(index < 0 ? size + index : index, -shift, size - shift);
  };
  const auto start = range.start ? bound(*range.start) : range.step > 0 ? 0 : size - 1;
  const auto end = range.end ? bound(*range.end) : range.step > 0 ? size : -1;
  for (auto i = start; range.step > 0 ? i < end : range.step < 0 && i > end; i += range.step)
    if (!out(elements[static_cast<std::size_t>(i)])) return false;
  return true;
}

class walk {
public:
  walk(const item& root, frame& run, sink out) : root_{root}, run_{run}, out_{out} {}

  bool from(const json::value& value, std::span<const segment> steps) const {
    run_.tick();
    if (steps.empty()) return out_(root_.part(value));
    return steps.front().descendants ? descend(value, steps) : apply(value, steps);
  }

private:
  bool apply(const json::value& value, std::span<const segment> steps) const {
    const auto onward = [&](const json::value& child) { return from(child, steps.subspan(1)); };
    return std::ranges::all_of(steps.front().selectors, [&](const selector& choice) {
      return select(value, choice, onward);
    });
  }

  // Keeps its own stack, because the rest of the query runs on top of each visit.
  bool descend(const json::value& top, std::span<const segment> steps) const {
    if (!apply(top, steps)) return false;
    std::vector<std::pair<const json::value*, std::size_t>> open{{&top, 0}};
    while (!open.empty()) {
      run_.tick();
      const auto* child = nth_child(*open.back().first, open.back().second++);
      if (child == nullptr) {
        open.pop_back();
      } else if (child->is_structured()) {
        if (!apply(*child, steps)) return false;
        open.emplace_back(child, 0);
      }
    }
    return true;
  }

  bool select(const json::value& parent, const selector& choice, value_sink onward) const {
    run_.tick();
    if (const auto* range = std::get_if<slice>(&choice))
      return !parent.is_array() || each_in_slice(parent.get_array(), *range, onward);
    const auto* test = std::get_if<filter>(&choice);
    if (test == nullptr && !std::holds_alternative<wildcard>(choice)) {
      const auto* child = child_at(parent, choice);
      return child == nullptr || onward(*child);
    }
    for (std::size_t n = 0; const auto* child = nth_child(parent, n); ++n)
      if ((test == nullptr || passes(*child, *test)) && !onward(*child)) return false;
    return true;
  }

  bool passes(const json::value& child, const filter& test) const {
    run_.set(test.current, root_.part(child));
    return truth(*test.test, run_);
  }

  const item& root_;
  frame& run_;
  sink out_;
};

}  // namespace

const json::value* element_at(const json::value& value, std::int64_t index) {
  const auto* elements = value.if_array();
  if (elements == nullptr) return nullptr;
  if (index < 0) index += std::ssize(*elements);
  return index < 0 ? nullptr : elements->if_contains(static_cast<std::size_t>(index));
}

item select_one(const path& steps, const item& root) {
  const auto* value = root.get();
  for (const auto& step : steps.segments) {
    value = child_at(*value, step.selectors.front());
    if (value == nullptr) return {};
  }
  return root.part(*value);
}

bool select_each(const path& steps, const item& root, frame& run, sink out) {
  if (!steps.singular) return walk{root, run, out}.from(*root, steps.segments);
  const auto only = select_one(steps, root);
  return !only || out(only);
}

}  // namespace millrace::query
