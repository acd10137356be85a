#pragma once

#include "engine/sqlite/connection.hpp"
#include "millrace/apply_options.hpp"
#include "millrace/operation.hpp"

// The answers that idempotency keys stand for. Callers hold the write transaction.
namespace millrace {

/// Throws MR2003 if the key was used for another request.
std::optional<json::value> recall_receipt(sqlite::connection& db, const idempotency& once,
                                          timestamp now);

/// Also removes a few that have expired, which is more than it adds.
void remember_receipt(sqlite::connection& db, const idempotency& once, const json::value& answer,
                      timestamp now);

}  // namespace millrace
