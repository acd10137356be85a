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

/// Marks every source as needing a new snapshot, for when the mirrors may no longer match them.
void distrust_sources(sqlite::connection& db);

/// Puts parcels together into shipments, and applies those to the mirrors.
class unpacker {
public:
  /// If `sources` is empty, it takes every source's parcels.
  unpacker(const table_set& tables, std::vector<std::string> sources);

  /// Forgets what has been added, and returns the sequence number to read after.
  std::uint64_t resume(sqlite::connection& db, const std::string& stream, std::uint64_t first,
                       std::uint64_t last);

  void add(std::uint64_t sequence, const parcel& next);
  bool has_whole() const { return !complete_.empty(); }

  /// Applies the complete shipments, and returns a message for each gap. If the store refuses one,
  /// this marks it as a gap and throws `refused`: roll back, and call again.
  struct refused {};
  std::vector<std::string> apply(writer& out, timestamp now);
  void committed() { complete_.clear(); }

  /// Returns whether the source was known.
  bool drop(writer& out, const std::string& source);

private:
  struct incoming {
    shipment contents;
    std::uint64_t first = 0;  // Its parcels' sequence numbers.
    std::uint64_t last = 0;
    std::uint64_t parts = 0;
    std::string fault;
  };

  void unpack(writer& out, shipment& contents) const;
  void remove_unlisted(writer& out, const std::string& source, key_list& listed) const;
  void require_same_wanted(const json::value& progress) const;
  void save_progress(sqlite::connection& db, std::uint64_t sequence) const;

  std::map<std::string, const document_table*, std::less<>> mirrors_;
  std::vector<std::string> sources_;
  json::value wanted_;  // The names of the mirrors and sources, as the file records them.
  std::string stream_;
  std::uint64_t added_ = 0;
  std::map<std::string, incoming> partial_;  // By source.
  std::vector<incoming> complete_;
};

}  // namespace millrace::replica
