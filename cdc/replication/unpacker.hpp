#pragma once

#include <map>

#include "cdc/replication/parcel.hpp"
#include "engine/storage/writer.hpp"

namespace millrace::replica {

class key_list;

/// How far a store has mirrored one source.
struct source_state {
  std::optional<place> through;  ///< Nothing after a gap.
  std::uint64_t sequence = 0;    ///< Of its last parcel in the stream.
  timestamp heard;
};

std::map<std::string, source_state> read_sources(sqlite::connection& db);

/// Marks each source as having a gap, for when the mirrors may no longer equal them.
void distrust_sources(sqlite::connection& db);

/// Puts parcels together into shipments, and applies those to the mirrors.
class unpacker {
public:
  /// It takes all sources unless some are named.
  unpacker(const table_set& tables, std::vector<std::string> sources);

  /// Forgets what has been added, and returns the sequence number to read after.
  std::uint64_t resume(sqlite::connection& db, const std::string& stream, std::uint64_t first,
                       std::uint64_t last);

  void add(std::uint64_t sequence, const parcel& next);
  bool has_whole() const { return !whole_.empty(); }

  /// Applies the whole shipments, and returns a sentence for each gap. If one of them is refused,
  /// it becomes a gap and this throws `refused`: roll back, and call again.
  struct refused {};
  std::vector<std::string> apply(writer& out, timestamp now);
  void committed() { whole_.clear(); }

  /// Returns whether the source was known.
  bool drop(writer& out, const std::string& source);

private:
  struct arrival {
    shipment contents;
    std::uint64_t first = 0;  // Its parcels' sequence numbers.
    std::uint64_t last = 0;
    std::uint64_t parts = 0;
    std::string fault;
  };

  void unpack(writer& out, shipment& contents) const;
  void remove_unlisted(writer& out, const std::string& source, key_list& listed) const;
  void require_unreplaced(const json::value& progress) const;
  void save_progress(sqlite::connection& db, std::uint64_t sequence) const;

  std::map<std::string, const document_table*, std::less<>> mirrors_;
  std::vector<std::string> sources_;
  json::value wanted_;  // The names of both, as the file records them.
  std::string stream_;
  std::uint64_t added_ = 0;
  std::map<std::string, arrival> partial_;  // By source.
  std::vector<arrival> whole_;
};

}  // namespace millrace::replica
