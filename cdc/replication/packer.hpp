#pragma once

#include "cdc/replication/parcel.hpp"
#include "engine/documents/table_set.hpp"

namespace millrace::replica {

/// Turns a store's rows and changes into shipments. The caller holds a snapshot.
class packer {
public:
  packer(const table_set& tables, std::vector<std::string> names, std::string source);

  /// Goes on from `at` if that is in this store's history, and otherwise starts with a snapshot.
  /// `acknowledged` is a position known to be in that history, even if the log has been trimmed
  /// past it.
  void resume(sqlite::connection& db, const std::optional<place>& at, log_position acknowledged);

  /// The next shipment, of about `enough` bytes. Returns nothing while a view is being built. If
  /// there is no change to send, it returns an empty shipment if `forced`, and otherwise nothing.
  std::optional<shipment> pack(sqlite::connection& db, std::size_t enough, bool forced);

  /// Where the last shipment ended, and how far the log has been read, which may be further.
  const std::optional<place>& sent() const { return sent_; }
  std::optional<log_position> scanned() const;

private:
  place point_at(sqlite::connection& db, log_position position, std::uint64_t change_hash) const;
  std::optional<shipment> snapshot(sqlite::connection& db);
  void add_changes(sqlite::connection& db, std::size_t enough, text_spool& lines);

  const table_set& tables_;
  std::vector<std::string> names_;
  std::string source_;
  std::optional<place> sent_;
  place scanned_;
};

}  // namespace millrace::replica
