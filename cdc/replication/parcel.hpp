#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "engine/spool.hpp"
#include "millrace/operation.hpp"

// What passes from store to store. docs/scaling.md describes it.
namespace millrace::replica {

/// A point in one store's history.
struct place {
  std::string identity;
  std::int64_t version = 0;  ///< The catalog's version, since rebuilding a view logs nothing.
  std::uint64_t names = 0;   ///< A hash of the names that are sent.
  log_position position = 0;
  /// A hash of the change at `position`. A copy of a file, or a file that a power cut set back,
  /// keeps its identity but may reuse positions for other changes.
  std::uint64_t change_hash = 0;

  bool operator==(const place&) const = default;
};

json::value to_value(const std::optional<place>& at);
std::optional<place> point_from(const json::value& value);

/// Whole transactions, or a snapshot: the unit that is applied at once.
struct shipment {
  std::string source;
  std::optional<place> after;  ///< Nothing for a snapshot.
  place through;
  text_spool lines;
};

/// One message: a shipment's next piece, which may end in the middle of a line.
struct parcel {
  std::string source;
  std::optional<place> after;
  place through;
  std::uint64_t part = 0;
  bool is_last = false;
  std::string_view piece;
};

/// Throws MR2004 if `text` is no parcel, and MR0002 if it has a later format.
parcel read_parcel(std::string_view text);

/// The smallest message size that a stream must allow.
inline constexpr std::size_t min_parcel_bytes = 1024;

/// Returns the parcel with the next piece of the shipment's lines, and sets `is_last`.
std::string write_parcel(shipment& from, std::uint64_t part, std::size_t max_bytes, bool& is_last);

}  // namespace millrace::replica
