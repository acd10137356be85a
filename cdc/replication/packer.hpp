#pragma once

#include "cdc/replication/parcel.hpp"
#include "engine/documents/table_set.hpp"

namespace millrace::replica {

/// Makes a store's shipments. Its caller holds a snapshot.
class packer {
public:
  packer(const table_set& tables, std::vector<std::string> names, std::string source);

  /// Goes on from `at` if that is in this store's history, and otherwise from a snapshot.
  /// `acknowledged` is a position that is known to be, though the log may have lost it.
  void resume(sqlite::connection& db, const std::optional<place>& at, log_position acknowledged);

  /// About `enough` bytes of what follows. Nothing while a view is being built, or unless it is
  /// `forced`, if no change is to be sent.
  std::optional<shipment> pack(sqlite::connection& db, std::size_t enough, bool forced);

  /// Where the last shipment ended, and how far the log has been read, which may be further.
  const std::optional<place>& sent() const { return sent_; }
  std::optional<log_position> scanned() const;

private:
  place place_of(sqlite::connection& db, log_position position, std::uint64_t mark) const;
  std::optional<shipment> snapshot(sqlite::connection& db);
  void add_changes(sqlite::connection& db, std::size_t enough, text_spool& lines);

  const table_set& tables_;
  std::vector<std::string> names_;
  std::string source_;
  std::optional<place> sent_;
  place scanned_;
};

}  // namespace millrace::replica
