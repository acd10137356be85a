// Advances a tree of views by one step, on the write connection.
#include <deque>

#include <fmt/format.h>

#include "cdc/plain/merge.hpp"
#include "cdc/plain/pipeline.hpp"
#include "cdc/plain/row.hpp"
#include "cdc/views/publisher.hpp"
#include "cdc/views/restatement.hpp"
#include "cdc/views/tree.hpp"
#include "engine/json/sort_key.hpp"
#include "engine/json/writer.hpp"
#include "engine/storage/scratch.hpp"

namespace millrace {
namespace {

// Each bounds how long one step keeps other writers waiting. A backfill scans only at the head of
// the log, so replaying has to outpace the writes between two steps.
constexpr std::size_t rows_per_step = 5'000;
constexpr std::size_t changes_per_step = 4 * rows_per_step;

// One view's state during a step.
class advancing_view {
public:
  /// `changed` is called with each change to the view's collection, once its backfill is over.
  advancing_view(const stored_view& view, sqlite::connection& db, timestamp now,
                 std::function<void(const log_record&)> changed)
      : view_{view},
        db_{db},
        storage_{view.storage(db)},
        publisher_{db, view.name()},
        changed_{std::move(changed)},
        progress_{read_progress(db, view.name())},
        restates_{progress_.backfill && is_being_restated(db, view.name())},
        republishes_{restates_ || view.plan.has_window() || fails()} {
    if (view.plan.rerun_reason) return;
    pipeline_.emplace(view.plan, &storage_).when_full = [this] { store(pipeline_->take()); };
    pipeline_->now = now;
    pipeline_->is_backfilling = progress_.backfill.has_value();
  }

  const view_progress& progress() const { return progress_; }

  // Rows that a backfill has yet to scan are left to the scan.
  void add_change(const log_record& record) {
    if (!pipeline_)
      must_rerun_ =
          must_rerun_ || view_.plan.original.collections.contains(std::string{record.collection});
    for (std::size_t input = 0; input < view_.plan.inputs.size(); ++input)
      if (!progress_.backfill || scan_cursor{input, record.rowid} < *progress_.backfill)
        pipeline_->add_change(input, record);
  }

  void store(const view_delta& delta) {
    bool moved = false;
    merge(view_.plan, storage_, delta,
          [&](std::string_view, const view_row* before, const view_row* after) {
            moved = true;
            if (republishes_) return;
            if (before != nullptr)
              each_item_of(*before, [&](const auto& item) { publisher_.remove(item.name()); });
            if (after != nullptr)
              each_item_of(*after,
                           [&](const auto& item) { publisher_.add(item.name(), item.text); });
          });
    if (!moved) return;
    republishes_ = republishes_ || fails();
    must_republish_ = republishes_;
    if (republishes_)
      publisher_.discard();
    else
      publish();
  }

  // `tables` is given if a backfill may scan them.
  void finish(const table_set* tables) {
    const bool scans = progress_.backfill && tables != nullptr;
    const bool ends_backfill = scans && (!pipeline_ || backfill(*tables));
    if (pipeline_) pipeline_->work_out(storage_, ends_backfill);
    if (pipeline_) store(pipeline_->take());
    if (pipeline_ && ends_backfill) store(initial_delta(view_.plan));
    if (!pipeline_ && (ends_backfill || (must_rerun_ && !progress_.backfill))) rerun();
    const bool publishes_at_end = progress_.backfill && (restates_ || view_.plan.has_window());
    if (publishes_at_end ? ends_backfill : must_republish_) republish();
    if (ends_backfill) progress_.backfill.reset();
    if (ends_backfill && restates_) set_being_restated(db_, view_.name(), false);
  }

  void save(log_position reached) {
    progress_.position = std::max(progress_.position, reached);
    write_progress(db_, view_.name(), progress_);
  }

private:
  void publish() {
    publisher_.apply([&](const log_record& record) {
      if (!progress_.backfill || restates_) changed_(record);
    });
  }

  bool fails() const {
    try {
      require_answer(view_.plan, storage_);
      return false;
    } catch (const sqlite::failure&) {
      throw;
    } catch (const error&) {
      return true;
    }
  }

  void republish() {
    if (fails()) return;  // Readers get the error, and the change that ends it publishes the rows.
    // A small window is rewritten at most commits, so it avoids the cost of a scratch database.
    if (view_.plan.end - view_.plan.first > rows_per_step) return republish_in_pieces();
    publisher_.each_name([&](std::string_view name) { publisher_.remove(name); });
    if (try_read([&](const auto& item) { publisher_.add(item.name(), item.text); })) publish();
  }

  // Handles an answer of any size by reading it twice. The first read also proves that the second
  // will not fail.
  void republish_in_pieces() {
    const auto kept = open_scratch();
    kept->execute("CREATE TABLE names (name TEXT PRIMARY KEY) WITHOUT ROWID");
    const auto keep = [&](const view_item& item) {
      kept->run("INSERT OR IGNORE INTO names VALUES (?)", item.name());
    };
    if (!try_read(keep)) return;
    publisher_.each_name([&](std::string_view name) {
      if (kept->query("SELECT 1 FROM names WHERE name = ?", name).step()) return;
      publisher_.remove(name);
      publish();
    });
    read_answer(view_.plan, storage_, [&](const view_item& item) {
      publisher_.add(item.name(), item.text);
      publish();
    });
  }

  bool try_read(item_visitor visit) const {
    try {
      read_answer(view_.plan, storage_, visit);
      return true;
    } catch (const sqlite::failure&) {
      throw;
    } catch (const error&) {
      return false;  // A later sort key mixes types, which only a full read finds.
    }
  }

  // Returns whether it reached the end.
  bool backfill(const table_set& tables) {
    auto& cursor = *progress_.backfill;
    for (std::size_t scanned = 0; cursor.source < view_.plan.inputs.size();
         cursor = {cursor.source + 1, first_rowid}) {
      const auto& source = tables.at(view_.plan.inputs[cursor.source].collection);
      for (auto row = source.scan(db_, cursor.rowid); row.step(); ++scanned) {
        cursor.rowid = row.integer(1);
        if (scanned == rows_per_step) return false;
        pipeline_->add_document(cursor.source, cursor.rowid, source.scanned_key(row), row.bytes(0));
      }
    }
    return true;
  }

  // Stores the fresh answer by position. `merge` writes only the rows that differ.
  void rerun() {
    view_delta delta;
    std::size_t count = 0;
    const auto next_key = [&] {
      std::string key{static_cast<char>(key_space::tuple)};
      const json::value position = count++;
      append_sort_key(key, &position);
      return key;
    };
    const auto add = [&](std::optional<view_row> row) {
      delta.bytes += sizeof row + (row ? row->items.size() : 0);
      delta.rows.emplace(next_key(), std::move(row));
      if (delta.full()) store(std::exchange(delta, {}));
    };
    std::size_t stored = 0;
    storage_.each_row([&](const view_row&) { return ++stored > 0; });
    try {
      for (const auto& item : view_.run(db_))
        add(view_row{.name = std::to_string(count), .items = to_document_json(item) + '\n'});
    } catch (const error& failure) {
      if (failure.code() == errc::database) throw;
      add(failed_row(view_.plan, failure));
    }
    while (count < stored) add(std::nullopt);
    store(delta);
  }

  const stored_view& view_;
  sqlite::connection& db_;
  view_storage storage_;
  view_publisher publisher_;
  std::function<void(const log_record&)> changed_;
  view_progress progress_;
  bool restates_;
  // Whether the collection is rewritten from the whole answer, and not row by row. While a view
  // fails, its collection keeps the last good answer, so that nobody sees rows that the query would
  // not give.
  bool republishes_;
  std::optional<view_pipeline> pipeline_;
  bool must_rerun_ = false;
  bool must_republish_ = false;
};

class tree_step {
public:
  tree_step(const view_tree& tree, writer& out, timestamp now)
      : tree_{tree}, out_{out}, head_{out.position()} {
    for (const auto* view : tree.views())
      views_.emplace_back(*view, out.db(), now,
                          [this, next = views_.size() + 1](const log_record& record) {
                            out_.record(record);
                            for (auto above = next; above < views_.size(); ++above)
                              views_[above].add_change(record);
                          });
  }

  // Takes the update's deltas, and the log for the views that have none.
  void take(const view_update& update) {
    std::vector<advancing_view*> unfolded;
    for (std::size_t i = 0; i < views_.size(); ++i) {
      if (update.deltas[i])
        views_[i].store(*update.deltas[i]);
      else if (reads_collections(*tree_.views()[i]))
        unfolded.push_back(&views_[i]);
    }
    if (!unfolded.empty()) replay(unfolded, update.after, update.through);
    finish(update.through);
  }

  void catch_up(log_position from, bool to_head) {
    std::vector<advancing_view*> all;
    all.reserve(views_.size());
    for (auto& view : views_) all.push_back(&view);
    finish(replay(all, from, to_head ? head_ : std::min(head_, from + changes_per_step)));
  }

private:
  bool reads_collections(const stored_view& view) const {
    return std::ranges::any_of(tree_.collections(), [&](const auto& name) {
      return view.plan.original.collections.contains(name);
    });
  }

  // Goes on to the first end of a transaction at or past `until`, and returns where that is.
  // Views' own changes are passed on as they are made, so the log's copies are skipped.
  log_position replay(const std::vector<advancing_view*>& views, log_position from,
                      log_position until) {
    if (from >= until) return from;
    change_log{out_.db()}.scan(from, [&](const log_record& record) {
      for (auto* view : views)
        if (!record.from_view && record.position > view->progress().position)
          view->add_change(record);
      from = record.position;
      return from < until || !record.ends_transaction;
    });
    return from;
  }

  void finish(log_position reached) {
    bool may_scan = reached == head_;
    for (auto& view : views_) {
      view.finish(may_scan ? &tree_.tables() : nullptr);
      may_scan = may_scan && !view.progress().backfill;  // Later views may read this one.
    }
    // The changes past `head_` are the tree's own output, which it need not read back.
    for (auto& view : views_) view.save(reached == head_ ? out_.position() : reached);
  }

  const view_tree& tree_;
  writer& out_;
  log_position head_;
  std::deque<advancing_view> views_;
};

}  // namespace

tree_progress view_tree::advance(writer& out, const view_update& update) const {
  const auto stored = progress(out.db());
  // A query that is run again reads the tables, which are always at the head.
  const bool reruns =
      std::ranges::any_of(views_, [](const auto* view) { return view->query != nullptr; });
  const bool fits = update.follows(stored) && !reruns;
  if (!fits) out.flush_log();
  out.atomically([&] {
    tree_step step{*this, out, update.now};
    if (fits)
      step.take(update);
    else
      step.catch_up(stored.position, reruns);
  });
  out.end_transaction();
  return progress(out.db());
}

}  // namespace millrace
