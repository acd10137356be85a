#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "millrace/store.hpp"

// The two ends of a copy from store to store. What passes between them is parcels of text, which
// any ordered stream can carry. docs/scaling.md has their format. Each end is for one thread.
namespace millrace {

/// Packs a store's collections and views: a snapshot, and from then on whole transactions.
class outbox {
public:
  /// The durable `consumer` says what to send in its `from`, and holds back the change log.
  /// `source` tells this store from others: letters, digits, underscores and hyphens.
  outbox(const store& from, const std::string& consumer, std::string source);
  ~outbox();

  /// Goes on from `last`, the newest parcel of this source that the stream holds. It starts over
  /// with a snapshot if there is none, or if the log cannot continue it, as after a restore.
  void resume(std::optional<std::string_view> last);

  /// The next parcel, of at most `max_bytes`, if there is one within `patience`.
  std::optional<std::string> next(std::size_t max_bytes, std::chrono::milliseconds patience);

  /// Has `next` give a parcel even if nothing has changed. From such a heartbeat, a reader can tell
  /// that it has missed earlier parcels.
  void beat();

  /// The position up to which `next` has given everything. Nothing until a snapshot is complete.
  std::optional<log_position> position() const;

  /// Moves the consumer's checkpoint to `position`. Call it once the stream holds those parcels.
  void acknowledge();

private:
  struct impl;
  std::unique_ptr<impl> impl_;
};

/// What a store has mirrored from one source.
struct source_status {
  std::string name;
  /// In the source's log. Nothing after a gap, until a new snapshot arrives.
  std::optional<log_position> position;
  timestamp heard;  ///< When its last parcel was taken in.
};

/// Unpacks parcels into the model's mirrors. Each takes effect once, however often it is added.
class inbox {
public:
  /// It takes the parcels of `sources`, or by default of all.
  explicit inbox(const store& into, std::vector<std::string> sources = {});
  ~inbox();

  /// Returns the sequence number to read after. The stream has lost what came before `first`, and
  /// has used no number past `last`. Its name must change if the numbering starts again.
  std::uint64_t resume(const std::string& stream, std::uint64_t first, std::uint64_t last);

  /// Takes the stream's next parcel. Throws MR2004 unless it is one of `source`'s, and MR0002 for a
  /// later format.
  void add(std::uint64_t sequence, std::string_view source, std::string_view parcel);

  /// Applies the whole transactions and snapshots that have been added, in one commit with each
  /// source's position. Returns a sentence for each gap that it found. Throws MR2010 once an
  /// inbox with other mirrors or sources has resumed.
  std::vector<std::string> commit();

  std::vector<source_status> sources() const;

  /// Removes a source's documents and its position. Throws JD2004 if it is not known.
  void drop(std::string_view source);

private:
  struct impl;
  std::unique_ptr<impl> impl_;
};

}  // namespace millrace
