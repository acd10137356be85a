#include <algorithm>

#include <fmt/format.h>

#include "engine/json/writer.hpp"
#include "engine/query/compiler/context.hpp"
#include "engine/text.hpp"

namespace millrace::query {
namespace {

// Takes the first segment off if it is one selector of this kind, applied to children.
template <class Selector>
std::optional<Selector> take_first(std::vector<segment>& segments) {
  if (segments.empty() || segments[0].descendants || segments[0].selectors.size() != 1 ||
      !std::holds_alternative<Selector>(segments[0].selectors[0]))
    return std::nullopt;
  auto taken = std::get<Selector>(std::move(segments[0].selectors[0]));
  segments.erase(segments.begin());
  return taken;
}

expr collection_root(context& within, const std::string& name, std::vector<segment>& segments,
                     const std::string& at) {
  const auto documents = [&] { return within.make(scan{name, within.compiled.scans++}, at); };
  if (take_first<wildcard>(segments)) return documents();
  const auto chosen = take_first<filter>(segments);
  if (!chosen) return within.make(input{name}, at);
  return within.make(
      phrase{.fors = {{.slot = chosen->current, .source = documents(), .unpacks = false}},
             .where = chosen->test,
             .result = within.make(variable{chosen->current, "", cardinality::one}, at)},
      at);
}

expr store_root(context& within, std::vector<segment>& segments, const std::string& at) {
  if (const auto name = take_first<std::string>(segments)) {
    within.options.require_collection(*name, at);
    within.compiled.collections.insert(*name);
    return collection_root(within, *name, segments, at);
  }
  object_of everything;
  for (const auto& name : within.options.collections) {
    if (std::ranges::count(within.options.views, name) > 0) continue;
    within.options.require_admitted(name_kind::collection, name, at, "a part of the whole store");
    within.compiled.collections.insert(name);
    everything.members.emplace_back(name, within.make(input{name}, at));
  }
  return within.make(std::move(everything), at);
}

}  // namespace

expr input_path(context& within, std::vector<segment> segments, std::string_view text,
                const std::string& at) {
  const auto kind = within.options.input;
  auto root = kind == input_kind::store        ? store_root(within, segments, at)
              : kind == input_kind::collection ? collection_root(within, "", segments, at)
                                               : within.make(input{}, at);
  if (segments.empty()) return root;
  return within.make(path{std::move(root), std::move(segments), std::string{text}}, at);
}

}  // namespace millrace::query
