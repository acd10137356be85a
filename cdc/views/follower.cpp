#include "cdc/views/follower.hpp"

namespace millrace {
namespace {

// Bounds the work that one write leaves to the owner, for the views that cannot fold.
constexpr std::size_t max_changes = 20'000;

}  // namespace

bool view_follower::full() const {
  return std::ranges::any_of(pipelines_, [&](const auto& pipeline) {
    return pipeline ? pipeline->full() : changes_ >= max_changes;
  });
}

std::optional<log_position> view_follower::take_demand() {
  if (demanded_ || needs_log_ || full()) return std::nullopt;
  demanded_ = true;
  return folded_;
}

void view_follower::receive(log_position after, const change_batch* batch) {
  if (!demanded_ || after != folded_) return;
  demanded_ = false;
  needs_log_ = batch == nullptr;
  if (needs_log_) return;
  for (const auto& pipeline : pipelines_)
    if (pipeline)
      for (const auto& record : batch->records) pipeline->add_change(record);
  changes_ += batch->records.size();
  folded_ = batch->through;
  ends_transaction_ = batch->ends_transaction;
}

std::optional<view_update> view_follower::take_update(std::optional<log_position> wanted) {
  const bool asked_for = due_ || (wanted && *wanted <= folded_);
  const bool ready = needs_log_ || full() || (has_unwritten() && ends_transaction_ && asked_for);
  if (writing_ || !ready) return std::nullopt;
  writing_ = true;
  due_ = false;
  changes_ = 0;
  view_update update{std::exchange(base_, folded_), folded_, ends_transaction_ && !needs_log_};
  for (const auto& pipeline : pipelines_)
    update.deltas.push_back(pipeline ? std::optional{pipeline->take()} : std::nullopt);
  return update;
}

void view_follower::written(const tree_progress& reached) {
  if (needs_log_ || reached.position != base_) return resume(reached);
  stored_ = reached;
  writing_ = false;
}

void view_follower::resume(const tree_progress& stored) {
  stored_ = stored;
  pipelines_.clear();
  for (std::size_t view = 0; view < tree_.views().size(); ++view)
    pipelines_.push_back(tree_.can_fold(view)
                             ? std::make_unique<view_pipeline>(tree_.views()[view]->plan)
                             : nullptr);
  base_ = folded_ = stored.position;
  changes_ = 0;
  ends_transaction_ = true;
  needs_log_ = stored.is_backfilling();
  demanded_ = writing_ = due_ = false;
}

}  // namespace millrace
