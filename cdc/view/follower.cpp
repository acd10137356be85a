#include "cdc/view/follower.hpp"

namespace millrace {

std::optional<log_position> view_follower::take_demand() {
  if (demanded_ || needs_log_ || pipeline_.full()) return std::nullopt;
  demanded_ = true;
  return folded_;
}

void view_follower::receive(log_position after, const change_batch* batch) {
  if (!demanded_ || after != folded_) return;
  demanded_ = false;
  needs_log_ = batch == nullptr;
  if (needs_log_) return;
  for (const auto& record : batch->records) pipeline_.add_change(record);
  folded_ = batch->through;
  ends_transaction_ = batch->ends_transaction;
}

std::optional<view_update> view_follower::take_update(std::optional<log_position> wanted) {
  const bool asked_for = due_ || (wanted && *wanted <= folded_);
  const bool ready =
      needs_log_ || pipeline_.full() || (has_unwritten() && ends_transaction_ && asked_for);
  if (writing_ || !ready) return std::nullopt;
  writing_ = true;
  due_ = false;
  return view_update{std::exchange(base_, folded_), folded_, ends_transaction_ && !needs_log_,
                     pipeline_.take()};
}

void view_follower::written(const view_progress& reached) {
  if (needs_log_ || reached.position != base_) return resume(reached);
  stored_ = reached;
  writing_ = false;
}

void view_follower::resume(const view_progress& stored) {
  stored_ = stored;
  pipeline_.take();
  base_ = folded_ = stored.position;
  ends_transaction_ = true;
  needs_log_ = stored.backfill.has_value();
  demanded_ = writing_ = due_ = false;
}

}  // namespace millrace
