#pragma once

#include "cdc/views/answer.hpp"
#include "cdc/views/stored_view.hpp"
#include "engine/storage/writer.hpp"

namespace millrace {

struct tree_progress {
  log_position position = 0;
  std::vector<bool> backfilling;  ///< By view.

  std::optional<timestamp> due;  ///< When the clock will next change one of its views.

  bool is_due(timestamp now) const { return due && *due <= now; }
  bool is_backfilling() const { return std::ranges::count(backfilling, true) > 0; }
};

/// The effect on a tree of the changes that follow `after`, up to `through`.
struct view_update {
  log_position after = 0;
  log_position through = 0;
  bool ends_transaction = false;
  /// By view. The owner works out the effect on one that has none.
  std::vector<std::optional<view_delta>> deltas;
  timestamp now;
  /// As it was stored when the deltas were made. Time moves a tree on without moving its position.
  std::optional<timestamp> due;

  /// Whether the deltas take the tree from `stored` to the end of a transaction.
  bool follows(const tree_progress& stored) const {
    return ends_transaction && stored.position == after && stored.due == due &&
           !stored.is_backfilling();
  }
};

/// Views that read each other, and so advance together: in order, and in one commit. A view that
/// stands alone is a tree too. It holds no connection, and any thread may use it.
class view_tree {
public:
  /// `version` is the catalog's when the schema was read.
  view_tree(std::shared_ptr<const view_schema> schema, std::vector<const stored_view*> views,
            std::int64_t version);

  const std::vector<const stored_view*>& views() const { return views_; }
  const table_set& tables() const { return schema_->tables(); }
  std::size_t index_of(std::string_view view) const;

  /// The collections that its views read, not counting each other.
  const std::vector<std::string>& collections() const { return collections_; }
  std::chrono::milliseconds throttle() const;

  /// Whether a view's changes can be folded into a delta without the write connection. For a
  /// circuit, that takes a reader.
  bool can_fold(std::size_t view, bool has_reader) const;
  bool has_circuit() const;

  tree_progress progress(sqlite::connection& db) const;

  /// Moves the stored views on, to the end of a transaction. `update` is used only if it starts at
  /// the stored checkpoint, so no change counts twice, whoever else advances the tree. Otherwise
  /// this reads on from the log for a while. It also takes one step of a backfill.
  /// Throws MR2010 once a definition has changed.
  tree_progress advance(writer& out, const view_update& update) const;

  /// Throws the error of the view, or of one beneath it, while a document makes it fail.
  void require_sound(sqlite::connection& db, std::size_t view) const;

  /// Visits the view's answer, or throws as `require_sound` does.
  void read(sqlite::connection& db, std::size_t view, item_visitor visit) const;

private:
  std::vector<std::size_t> views_under(std::size_t view) const;

  std::shared_ptr<const view_schema> schema_;
  std::vector<const stored_view*> views_;
  std::vector<std::string> collections_;
  std::int64_t version_;
};

/// Every view in the file, as of one version of its definitions.
struct view_forest {
  std::int64_t version = 0;
  std::shared_ptr<const view_schema> schema;
  std::vector<std::shared_ptr<const view_tree>> trees;
  /// The views that this model cannot run, or that share a tree with one, and why.
  std::map<std::string, error> unfit;

  /// The tree that has the view. Throws JD2004, or why it is unfit.
  const std::shared_ptr<const view_tree>& tree_of(std::string_view view) const;
};

/// A view's failure without its message, which may quote a document that a profile hides.
error without_cause(std::string_view view, const error& failure);

/// The caller holds a snapshot.
view_forest load_views(sqlite::connection& db, const table_set& model, environment& env);

}  // namespace millrace
