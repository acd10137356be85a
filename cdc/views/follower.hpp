#pragma once

#include "cdc/dataflow/pipeline.hpp"
#include "cdc/log/shard.hpp"
#include "cdc/views/tree.hpp"

namespace millrace {

/// Folds a tree's batches in memory, and decides when to ask for more and when to write. One write
/// is in flight at a time, and folding goes on meanwhile.
class view_follower {
public:
  view_follower(const view_tree& tree, const tree_progress& stored) : tree_{tree} {
    resume(stored);
  }

  /// The position to ask the shard for, if a batch is wanted and has not been asked for.
  std::optional<log_position> take_demand();

  /// Takes the batch that `take_demand` asked for. It is null if the log could not be read there.
  void receive(log_position after, const change_batch* batch);

  /// Whether there are changes that no write has taken yet.
  bool has_unwritten() const { return folded_ > base_; }

  /// Makes the unwritten changes due, because they have waited long enough.
  void fall_due() { due_ = has_unwritten(); }

  /// What to write now, if anything. `wanted` is the least position that a reader waits for.
  std::optional<view_update> take_update(std::optional<log_position> wanted);

  void written(const tree_progress& reached);
  void write_failed() { resume(stored_); }

  /// Whether the stored rows of `view`, or by default of every view, reflect `position`.
  bool has_stored(log_position position, std::optional<std::size_t> view) const {
    return stored_.position >= position &&
           !(view ? stored_.backfilling[*view] : stored_.is_backfilling());
  }

private:
  void resume(const tree_progress& stored);
  bool full() const;

  const view_tree& tree_;
  std::vector<std::unique_ptr<view_pipeline>> pipelines_;  // By view. Null if it cannot fold.
  tree_progress stored_;
  log_position base_ = 0;    // The pipelines hold the changes after this,
  log_position folded_ = 0;  // up to this.
  std::size_t changes_ = 0;
  bool ends_transaction_ = true;
  bool needs_log_ = false;  // Whether only `view_tree::advance` can move it on.
  bool demanded_ = false;
  bool writing_ = false;
  bool due_ = false;
};

}  // namespace millrace
