#pragma once

#include <functional>
#include <span>

#include "engine/documents/document_table.hpp"
#include "millrace/apply_options.hpp"

// The outcomes that idempotency keys stand for. Only a small receipt has its documents. A larger
// one has a digest in place of each, and neither gives out a document that has been removed.
namespace millrace {

/// Whether its result is a document.
bool is_edit(const row_write& write);

/// What one write did.
struct write_outcome {
  json::value result;  ///< As in `receipt::results`.
  json::value key;
  bool existed = false;
  std::optional<json::value> document;  ///< As stored afterwards.

  /// The result, in the form that `apply_options::detailed` chooses.
  json::value to_result(bool detailed) &&;
};

/// The receipt of one transaction, whose caller holds the write lock.
class stored_receipt {
public:
  using finder =
      std::function<std::optional<json::value>(const document_table&, const json::value&)>;

  /// `options` has an idempotency key, and outlives this.
  stored_receipt(sqlite::connection& db, const apply_options& options, timestamp now);

  /// The first answer as `[position, results]`, if there was one. `find` gives the documents as
  /// they are. A null write stands for an operation on no table, such as a job's. Throws MR2003 if
  /// the key was used for another request.
  std::optional<json::value> recall(std::span<const row_write* const> writes,
                                    const finder& find) const;

  /// Takes each write's outcome in turn.
  void add(const row_write& write, const write_outcome& outcome);
  /// Or the result of an operation on no table.
  void add_result(const json::value& result);

  /// Also removes some that have expired. Throws MR2018 if the caller has no room for it.
  void save(log_position position) const;

private:
  sqlite::connection& db_;
  const apply_options& options_;
  timestamp now_;
  json::array entries_;
  std::size_t document_bytes_ = 0;  // Of the documents that the entries hold.
};

/// How many have not expired.
std::uint64_t count_receipts(sqlite::connection& db, timestamp now);

}  // namespace millrace
