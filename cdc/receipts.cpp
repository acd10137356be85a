#include "cdc/receipts.hpp"

#include "cdc/times.hpp"
#include "millrace/error.hpp"

namespace millrace {

std::optional<json::value> recall_receipt(sqlite::connection& db, const idempotency& once,
                                          timestamp now) {
  auto row =
      db.query("SELECT fingerprint, answer FROM _millrace_receipts WHERE key = ? AND expires > ?",
               once.key, millis(now));
  if (!row.step()) return std::nullopt;
  if (row.bytes(0) != once.fingerprint)
    throw error{errc::bad_operation,
                "this idempotency key was used for a different request; use a new key"};
  return parse_json(row.bytes(1));
}

void remember_receipt(sqlite::connection& db, const idempotency& once, const json::value& answer,
                      timestamp now) {
  db.run(
      "DELETE FROM _millrace_receipts WHERE rowid IN "
      "(SELECT rowid FROM _millrace_receipts WHERE expires <= ? LIMIT 8)",
      millis(now));
  db.run("INSERT OR REPLACE INTO _millrace_receipts VALUES (?, ?, ?, ?)", once.key,
         once.fingerprint, millis(now + clamp_span(once.keep)), to_json(answer));
}

}  // namespace millrace
