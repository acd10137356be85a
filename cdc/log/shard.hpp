#pragma once

#include <deque>
#include <limits>
#include <string>
#include <vector>

#include "engine/storage/log_format.hpp"

namespace millrace {

/// Which records a shard delivers, and how many at a time.
struct shard_filter {
  std::vector<std::string> collections;  ///< Empty for all but the views.
  std::size_t index = 0;
  std::size_t count = 1;
  std::size_t batch_size = std::numeric_limits<std::size_t>::max();

  bool accepts(const log_record& record) const;
};

/// A shard's records in a range of the log. A batch with none still moves a checkpoint on.
struct change_batch {
  log_position through = 0;
  bool ends_transaction = false;  ///< Whether `through` is the end of one.
  std::vector<log_record> records;
  std::vector<chunk_ptr> chunks;  ///< What the records point into.
};

/// One subscription's cursor over its share of the log. It holds only the chunks being delivered.
class shard {
public:
  explicit shard(shard_filter filter) : filter_{std::move(filter)} {}

  /// The next batch will start after this position.
  log_position position() const { return position_; }
  void seek(log_position position);

  bool has_batch() const { return loaded_ > position_; }

  /// Takes consecutive chunks, the first of which holds `position() + 1`. Throws JD2050.
  void load(std::vector<chunk_ptr> chunks);

  change_batch take_batch();

private:
  shard_filter filter_;
  log_position position_ = 0;
  log_position loaded_ = 0;
  bool loaded_ends_transaction_ = false;
  std::vector<chunk_ptr> chunks_;
  std::deque<log_record> records_;
};

}  // namespace millrace
