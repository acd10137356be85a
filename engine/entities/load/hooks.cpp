// What happens to documents once they are loaded, on the caller's side.
#include <algorithm>

#include <fmt/format.h>

#include "engine/entities/load/load.hpp"
#include "engine/json/writer.hpp"

namespace millrace {
namespace {

bool passes(const load::level& planned, std::span<const fetch_hook> hooks, json::value& document) {
  for (const auto& include : planned.includes) {
    auto& related = document.at(include.relation->name);
    if (related.is_object() && !passes(include, hooks, related)) related = nullptr;
    if (!related.is_array()) continue;
    json::array kept;
    for (auto& item : related.get_array())
      if (passes(include, hooks, item)) kept.push_back(std::move(item));
    related = std::move(kept);
  }
  return std::ranges::all_of(hooks, [&](const fetch_hook& hook) {
    return hook(planned.table->name(), document.get_object());
  });
}

}  // namespace

void load::apply_hooks(const plan& planned, std::span<const fetch_hook> hooks,
                       detail::keyed_page& found) {
  if (hooks.empty()) return;
  auto rows = std::exchange(found.rows, {});
  auto keys = std::exchange(found.keys, {});
  for (std::size_t i = 0; i < rows.size(); ++i) {
    if (!passes(planned.root, hooks, rows[i])) continue;
    found.rows.push_back(std::move(rows[i]));
    found.keys.push_back(std::move(keys[i]));
  }
}

json::value detail::take_relation(json::value& document, const std::string& name, bool many) {
  auto& members = document.as_object();
  auto* related = members.if_contains(name);
  if (related == nullptr ||
      (many ? !related->is_array() : !related->is_object() && !related->is_null()))
    load::refuse(fmt::format("a factory needs {} as a to-{} relation; include it, with no count",
                             excerpt(json::value(name)), many ? "many" : "one"),
                 "/include");
  auto taken = std::move(*related);
  members.stable_erase(name);
  return taken;
}

}  // namespace millrace
