#pragma once

#include "engine/model/model.hpp"
#include "engine/storage/sqlite/connection.hpp"

// An index on the text of times is in their order only while all are in UTC. So each such index has
// an *offset index* beside it, of just the texts that are not. Nearly always that is empty.
namespace millrace {

/// How far two times can be from the order of their texts: in UTC, where only a fraction of a
/// second or a leap second can differ, and with offsets of a day in either direction.
inline constexpr std::chrono::microseconds disorder_in_utc = std::chrono::seconds{2};
inline constexpr std::chrono::microseconds disorder_with_offsets = std::chrono::days{2};

void ensure_offset_indexes(sqlite::connection& db, const collection_model& table);

/// A statement that gives a row if some time at `path` is not in UTC. Nothing if no index can tell.
std::optional<std::string> offset_probe(sqlite::connection& db, const collection_model& table,
                                        const member_path& path);

}  // namespace millrace
