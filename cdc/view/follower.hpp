#pragma once

#include "cdc/shard.hpp"
#include "cdc/view/pipeline.hpp"
#include "cdc/view/stored_view.hpp"

namespace millrace {

/// Folds a view's batches in memory, and decides when to ask for more and when to write. One write
/// is in flight at a time, and folding goes on meanwhile.
class view_follower {
public:
  view_follower(const view_plan& plan, const view_progress& stored) : pipeline_{plan} {
    resume(stored);
  }

  /// The position to ask the shard for, if a batch is wanted and has not been asked for.
  std::optional<log_position> take_demand();

  /// Takes the answer to a demand. A null batch means that the log could not be read there.
  void receive(log_position after, const change_batch* batch);

  /// Whether there are changes that no write has taken yet.
  bool has_unwritten() const { return folded_ > base_; }

  /// Says that those changes have waited long enough.
  void fall_due() { due_ = has_unwritten(); }

  /// What to write now, if anything. `wanted` is the least position that a reader waits for.
  std::optional<view_update> take_update(std::optional<log_position> wanted);

  void written(const view_progress& reached);
  void write_failed() { resume(stored_); }

  bool has_stored(log_position position) const {
    return !stored_.backfill && stored_.position >= position;
  }

private:
  void resume(const view_progress& stored);

  view_pipeline pipeline_;
  view_progress stored_;
  log_position base_ = 0;    // The pipeline holds the changes after this,
  log_position folded_ = 0;  // up to this.
  bool ends_transaction_ = true;
  bool needs_log_ = false;  // Whether only `stored_view::advance` can move it on.
  bool demanded_ = false;
  bool writing_ = false;
  bool due_ = false;
};

}  // namespace millrace
