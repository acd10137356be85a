#include "cdc/views/restatement.hpp"

#include <fmt/format.h>

#include "engine/catalog/catalog.hpp"

namespace millrace {

bool is_being_restated(sqlite::connection& db, std::string_view view) {
  return !catalog{db}.fact(fmt::format("restating:{}", view)).is_null();
}

void set_being_restated(sqlite::connection& db, std::string_view view, bool is_restated) {
  catalog{db}.set_fact(fmt::format("restating:{}", view),
                       is_restated ? json::value(1) : json::value());
}

}  // namespace millrace
