#pragma once

#include <variant>

#include "cdc/log/scan_cursor.hpp"
#include "engine/storage/log_format.hpp"
#include "millrace/consumer.hpp"

namespace millrace {

/// How far a shard has got.
struct checkpoint {
  log_position position = 0;
  std::optional<scan_cursor> snapshot;

  bool operator==(const checkpoint&) const = default;
};

/// A record that is cheap to keep and to copy. One from the log stays encoded, so that its
/// documents are decoded on the handler's thread.
class held_record {
public:
  explicit held_record(change_record decoded)
      : record_{std::make_shared<const change_record>(std::move(decoded))} {}
  /// The pointer must also keep the record's chunk alive.
  explicit held_record(std::shared_ptr<const log_record> encoded) : record_{std::move(encoded)} {}

  log_position position() const;
  /// Throws JD2050 for damaged bytes.
  change_record decode() const;

private:
  std::variant<std::shared_ptr<const change_record>, std::shared_ptr<const log_record>> record_;
};

struct pending_record {
  held_record record;
  checkpoint before;                   ///< The checkpoint from which this record comes next.
  std::optional<std::int64_t> letter;  ///< The dead letter that it is redriven from.
  bool duplicated = false;             ///< Whether to deliver it twice, as a replay may ask.
};

/// A shard's next records, and the checkpoint after them. Redriven letters have no `through`, since
/// they move no checkpoint.
struct record_range {
  std::vector<pending_record> records;
  std::optional<checkpoint> through;
};

/// To and from the JSON of a dead letter or a recorded log. `from_stored` throws MR2004 for any
/// other JSON.
json::object to_stored(const change_record& record);
change_record from_stored(const json::value& stored);

}  // namespace millrace
