#include "engine/storage/log_buffer.hpp"

#include "engine/invariant.hpp"

namespace millrace {

void log_buffer::reset(log_end end, timestamp time) {
  state_ = {.written = end, .chunk_last = end.position};
  time_ = time;
  bytes_ = empty_chunk_bytes();
  marks_.clear();
}

void log_buffer::add(const log_record& record) {
  state_.last_record = bytes_.size();
  append_record(bytes_, record);
  ++state_.chunk_last;
}

void log_buffer::end_transaction() {
  if (state_.last_record != 0) mark_transaction_end(bytes_, state_.last_record);
}

void log_buffer::savepoint() {
  marks_.push_back({state_, bytes_.size()});
}

void log_buffer::release() {
  marks_.pop_back();
}

void log_buffer::rollback_to_savepoint() {
  auto& innermost = marks_.back();
  state_ = innermost.before;
  if (innermost.spilled) bytes_ = *std::move(innermost.spilled);
  bytes_.resize(innermost.size);
  marks_.pop_back();
}

// The last record stays behind, since it may yet turn out to end its transaction.
void log_buffer::spill(change_log log) {
  if (state_.last_record < log_chunk_bytes) return;
  for (auto& open : marks_)
    if (!open.spilled) open.spilled = bytes_.substr(0, open.size);
  const log_chunk chunk{state_.written.position + 1, state_.chunk_last - 1, time_,
                        bytes_.substr(0, state_.last_record)};
  state_.written = log.append(chunk, state_.written);
  const auto header = empty_chunk_bytes();
  bytes_.replace(0, state_.last_record, header);
  state_.last_record = header.size();
}

chunk_ptr log_buffer::flush(change_log log) {
  INVARIANT(marks_.empty());
  if (state_.last_record == 0) return nullptr;
  auto chunk = std::make_shared<log_chunk>(
      log_chunk{state_.written.position + 1, state_.chunk_last, time_, bytes_});
  reset(log.append(*chunk, state_.written), time_);
  return chunk;
}

}  // namespace millrace
