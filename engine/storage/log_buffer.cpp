#include "engine/storage/log_buffer.hpp"

#include "engine/invariant.hpp"

namespace millrace {

void log_buffer::reset(log_end end, timestamp time) {
  state_ = {.written = end, .position = end.position};
  time_ = time;
  bytes_ = empty_chunk_bytes();
  savepoints_.clear();
}

void log_buffer::add(const log_record& record) {
  INVARIANT(!record.is_gap());
  state_.last_record = bytes_.size();
  append_record(bytes_, record);
  ++state_.position;
}

void log_buffer::end_transaction() {
  if (state_.last_record != 0) mark_transaction_end(bytes_, state_.last_record);
}

void log_buffer::savepoint() {
  savepoints_.push_back({state_, bytes_.size()});
}

void log_buffer::release() {
  INVARIANT(!savepoints_.empty());
  savepoints_.pop_back();
}

void log_buffer::rollback_to_savepoint() {
  INVARIANT(!savepoints_.empty());
  auto& innermost = savepoints_.back();
  state_ = innermost.before;
  if (innermost.spilled) bytes_ = *std::move(innermost.spilled);
  bytes_.resize(innermost.size);
  savepoints_.pop_back();
}

// The last record stays in the buffer, because `end_transaction` may still have to mark it.
void log_buffer::spill(change_log log) {
  if (state_.last_record < log_chunk_bytes) return;
  for (auto& open : savepoints_)
    if (!open.spilled) open.spilled = bytes_.substr(0, open.size);
  const log_chunk chunk{state_.written.position + 1, state_.position - 1, time_,
                        bytes_.substr(0, state_.last_record)};
  state_.written = log.append(chunk);
  INVARIANT(state_.position == state_.written.position + 1);
  const auto header = empty_chunk_bytes();
  bytes_.replace(0, state_.last_record, header);
  state_.last_record = header.size();
}

chunk_ptr log_buffer::flush(change_log log) {
  INVARIANT(savepoints_.empty());
  const bool is_empty = state_.last_record == 0;
  INVARIANT(is_empty == (state_.position == state_.written.position));
  if (is_empty) return nullptr;
  auto chunk = std::make_shared<log_chunk>(
      log_chunk{state_.written.position + 1, state_.position, time_, bytes_});
  reset(log.append(*chunk), time_);
  return chunk;
}

}  // namespace millrace
