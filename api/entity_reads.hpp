#pragma once

#include <bit>

#include <sqlite3.h>

#include "api/runtime.hpp"

namespace millrace {

/// As `runtime::read`, for an action that reads entities. A migration can move a member between the
/// columns and the JSONB, so this throws MR2010 after one. It looks only if the file has changed
/// since the connection last did, so that on a quiet file a read stays one statement.
template <class Read>
auto read_entities(runtime& store, const Read& action) {
  return store.read([&](sqlite::connection& db) {
    constexpr auto checked_at = "millrace: checked for migrations at";
    auto result = action(db);
    unsigned version = 0;
    sqlite3_file_control(db.handle(), "main", SQLITE_FCNTL_DATA_VERSION, &version);
    auto* const mark = std::bit_cast<void*>(std::uintptr_t{version} + 1);
    if (sqlite3_get_clientdata(db.handle(), checked_at) != mark) {
      store.require_current(db);
      sqlite3_set_clientdata(db.handle(), checked_at, mark, nullptr);
    }
    return result;
  });
}

}  // namespace millrace
