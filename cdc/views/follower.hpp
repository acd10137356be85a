#pragma once

#include "cdc/log/shard.hpp"
#include "cdc/plain/pipeline.hpp"
#include "cdc/views/tree.hpp"

namespace millrace {

/// Folds a tree's batches in memory, and decides when to ask for more and when to write. One write
/// is in flight at a time, and folding goes on meanwhile.
class view_follower {
public:
  /// Calls its argument with a snapshot of the file.
  using snapshot_reader = std::function<void(query::function_ref<void(sqlite::connection&)>)>;

  /// Without `read`, circuits are left to the write connection.
  view_follower(const view_tree& tree, const tree_progress& stored, snapshot_reader read)
      : tree_{tree}, read_{std::move(read)} {
    resume(stored);
  }

  /// The position to ask the shard for, if a batch is wanted and has not been asked for.
  std::optional<log_position> take_demand();

  /// Takes the batch that `take_demand` asked for. It is null if the log could not be read there.
  void receive(log_position after, const change_batch* batch);

  /// Whether there are changes that no write has taken yet.
  bool has_unwritten() const { return folded_ > base_; }

  /// When the clock will next change a view.
  std::optional<timestamp> next_tick() const { return stored_.due; }

  /// Makes the unwritten changes due, because they have waited long enough.
  void fall_due(timestamp now) { due_ = has_unwritten() || stored_.is_due(now); }

  /// What to write now, if anything. `wanted` is the least position that a reader waits for.
  std::optional<view_update> take_update(std::optional<log_position> wanted, timestamp now);

  void written(const tree_progress& reached);
  void write_failed() { resume(stored_); }

  /// Whether the stored rows of `view`, or by default of every view, reflect `position` and `time`.
  bool has_stored(log_position position, timestamp time, std::optional<std::size_t> view) const {
    return stored_.position >= position && !stored_.is_due(time) &&
           !(view ? stored_.backfilling[*view] : stored_.is_backfilling());
  }

private:
  void resume(const tree_progress& stored);
  bool full() const;
  std::optional<view_delta> take_delta(std::size_t view, const view_update& update);
  bool work_out(view_pipeline& pipeline, const stored_view& view, const view_update& update) const;

  const view_tree& tree_;
  snapshot_reader read_;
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
