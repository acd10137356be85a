#include "cdc/views/follower.hpp"

namespace millrace {
namespace {

// Bounds the work that one write leaves to the owner, for the views that cannot fold.
constexpr std::size_t max_changes = 20'000;
// A circuit's delta is not known until it is taken, and stores several entries for each change.
constexpr std::size_t max_circuit_changes = 4'000;

// Leaves a delta to the owner, which can store it in pieces.
struct delta_too_large : std::exception {};

}  // namespace

bool view_follower::full() const {
  if (changes_ >= max_circuit_changes && ends_transaction_ && tree_.has_circuit()) return true;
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

std::optional<view_update> view_follower::take_update(std::optional<log_position> wanted,
                                                      timestamp now) {
  const bool asked_for = due_ || (wanted && *wanted <= folded_);
  const bool has_news = has_unwritten() || stored_.is_due(now);
  const bool ready = needs_log_ || full() || (has_news && ends_transaction_ && asked_for);
  if (writing_ || !ready) return std::nullopt;
  writing_ = true;
  due_ = false;
  changes_ = 0;
  view_update update{std::exchange(base_, folded_), folded_, ends_transaction_ && !needs_log_};
  update.now = now;
  update.due = stored_.due;
  for (std::size_t view = 0; view < pipelines_.size(); ++view)
    update.deltas.push_back(take_delta(view, update));
  return update;
}

std::optional<view_delta> view_follower::take_delta(std::size_t view, const view_update& update) {
  auto& pipeline = pipelines_[view];
  const auto& stored = *tree_.views()[view];
  if (!pipeline) return std::nullopt;
  if (!stored.plan.circuit || work_out(*pipeline, stored, update)) return pipeline->take();
  pipeline = std::make_unique<view_pipeline>(stored.plan);
  return std::nullopt;
}

// Fails if the stored state is not the one that the update follows.
bool view_follower::work_out(view_pipeline& pipeline, const stored_view& view,
                             const view_update& update) const {
  constexpr std::size_t most_bytes = 16 * view_delta::enough;
  pipeline.now = update.now;
  pipeline.when_full = [&] {
    if (pipeline.bytes() > most_bytes) throw delta_too_large{};
  };
  bool fits = false;
  try {
    if (update.ends_transaction)
      read_([&](sqlite::connection& db) {
        fits = update.follows(tree_.progress(db));
        if (fits) pipeline.work_out(view.storage(db));
      });
  } catch (const std::exception&) {
    return false;  // The owner meets any real failure again, and reports it.
  }
  return fits;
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
    pipelines_.push_back(tree_.can_fold(view, read_ != nullptr)
                             ? std::make_unique<view_pipeline>(tree_.views()[view]->plan)
                             : nullptr);
  base_ = folded_ = stored.position;
  changes_ = 0;
  ends_transaction_ = true;
  needs_log_ = stored.is_backfilling();
  demanded_ = writing_ = due_ = false;
}

}  // namespace millrace
