#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "millrace/change.hpp"

// The bytes of the change log. docs/file-format.md describes them.
namespace millrace {

/// One row of the log: consecutive changes from one commit.
struct log_chunk {
  log_position first = 0;
  log_position last = 0;
  timestamp time;
  std::string bytes;
};

using chunk_ptr = std::shared_ptr<const log_chunk>;

/// One change, as views into its chunk.
struct log_record {
  log_position position = 0;
  timestamp time;
  std::string_view collection;
  std::int64_t rowid = 0;  ///< The row's identity, which also gives its place in insertion order.
  std::string_view key;    ///< A string key itself, or JSON text. Of a composite, the first part.
  bool key_is_number = false;
  std::string_view old_image;  ///< For `jsonb::decode`, or empty if there was no document.
  std::string_view new_image;
  bool ends_transaction = false;
  std::string_view whole_key;  ///< JSON text, if the key is neither a string nor a number.
  bool from_view = false;
  bool expired = false;

  /// A gap reads as one record, which has the gap's last position and no collection.
  bool is_gap() const { return collection.empty(); }
};

/// The bytes that a chunk starts with.
std::string empty_chunk_bytes();

/// The bytes of a gap: a chunk whose positions were skipped after a restore, and hold no changes.
std::string gap_chunk_bytes();

/// Appends all of `record` but its position and time, which follow from its chunk.
void append_record(std::string& bytes, const log_record& record);

/// Marks the record that starts at `offset` as its transaction's last.
void mark_transaction_end(std::string& bytes, std::size_t offset);

/// Reads a chunk's records in order. Throws JD2050 for damaged bytes.
class record_reader {
public:
  explicit record_reader(const log_chunk& chunk);

  /// The next record, valid until the next call, or null after the last.
  const log_record* next();

private:
  std::uint64_t take_number();
  std::string_view take_bytes();
  [[noreturn]] void damaged() const;

  const log_chunk& chunk_;
  std::string_view rest_;
  log_record record_;
};

/// Decodes the record's key and images.
change to_change(const log_record& record);
json::value key_of(const log_record& record);

/// A key encoded for a record: the inverse of `key_of`. It must outlive each record that it is put
/// in.
class record_key {
public:
  explicit record_key(const json::value& key);
  void put_in(log_record& record) const;

private:
  std::string first_part_;
  std::string whole_;
  bool is_number_;
};

/// A key's first part as text, which decides its shard.
std::string partition_key(const json::value& key);

/// The FNV-1a hash of a key's text, modulo `shard_count`.
std::size_t shard_of(std::string_view key, std::size_t shard_count);
std::size_t shard_of(const change& source, std::size_t shard_count);

/// "INSERT", "MODIFY" or "REMOVE".
std::string_view event_name(const change& source);

}  // namespace millrace
