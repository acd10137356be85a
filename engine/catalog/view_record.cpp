#include "engine/catalog/view_record.hpp"

#include <algorithm>

#include <boost/json/value_to.hpp>
#include <fmt/format.h>

namespace millrace {

std::vector<std::string> sources_of(const definition& view) {
  return json::value_to<std::vector<std::string>>(view.settings.at("sources"));
}

std::vector<definition> views_over(sqlite::connection& db, std::string_view source) {
  auto views = catalog{db}.all(kind::view);
  std::erase_if(views, [&](const definition& view) {
    return std::ranges::count(sources_of(view), source) == 0;
  });
  return views;
}

std::optional<on_expiry> on_expiry_of(const definition& view) {
  const auto* chosen = view.body.as_object().if_contains("onExpiry");
  if (chosen == nullptr) return std::nullopt;
  return *chosen == "keep" ? on_expiry::keep : on_expiry::retract;
}

bool is_backfilling(sqlite::connection& db, std::string_view view) {
  return !db.scalar("SELECT backfill_input FROM _millrace_checkpoints WHERE kind = ? AND name = ?",
                    kind::view, view)
              .is_null();
}

bool holds_history(sqlite::connection& db, std::string_view view) {
  return !catalog{db}.fact(fmt::format("history:{}", view)).is_null();
}

void set_holds_history(sqlite::connection& db, std::string_view view, bool holds) {
  if (holds != holds_history(db, view))
    catalog{db}.set_fact(fmt::format("history:{}", view), holds ? json::value(1) : json::value());
}

}  // namespace millrace
