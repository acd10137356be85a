#include "cdc/log/shard.hpp"

#include <algorithm>

#include "engine/invariant.hpp"

namespace millrace {

bool shard_filter::accepts(const log_record& record) const {
  return (collections.empty()
              ? !record.from_view && !record.is_gap()
              : std::ranges::find(collections, record.collection) != collections.end()) &&
         (count == 1 || shard_of(record.key, count) == index);
}

void shard::seek(log_position position) {
  if (position == position_) return;
  position_ = loaded_ = position;
  records_.clear();
  chunks_.clear();
}

void shard::load(std::vector<chunk_ptr> chunks) {
  INVARIANT(!has_batch() && !chunks.empty() && chunks.front()->first <= position_ + 1);
  records_.clear();
  for (const auto& chunk : chunks)
    for (record_reader reader{*chunk}; const auto* record = reader.next();) {
      if (record->position > position_ && filter_.accepts(*record)) records_.push_back(*record);
      loaded_ends_transaction_ = record->ends_transaction;
    }
  loaded_ = chunks.back()->last;
  chunks_ = std::move(chunks);
}

change_batch shard::take_batch() {
  INVARIANT(has_batch());
  const auto end =
      records_.begin() + static_cast<std::ptrdiff_t>(std::min(filter_.batch_size, records_.size()));
  change_batch batch{.records = {records_.begin(), end}};
  records_.erase(records_.begin(), end);
  if (records_.empty()) {
    batch.through = loaded_;
    batch.ends_transaction = loaded_ends_transaction_;
    batch.chunks = std::exchange(chunks_, {});
  } else {
    batch.through = batch.records.back().position;
    batch.ends_transaction = batch.records.back().ends_transaction;
    batch.chunks = chunks_;
  }
  position_ = batch.through;
  return batch;
}

}  // namespace millrace
