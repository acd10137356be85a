#include "cdc/live/answer.hpp"

#include <forward_list>

#include <fmt/format.h>

#include "cdc/plain/merge.hpp"
#include "engine/model/offset_index.hpp"
#include "engine/query/planner/deciding.hpp"
#include "engine/query/planner/statement.hpp"
#include "engine/query/values/time_text.hpp"
#include "engine/storage/sqlite/jsonb.hpp"

namespace millrace {
namespace {

// A bound was crossed. This is not an `error`, because the stages would treat that as one
// document's failure.
struct out_of_bounds : std::exception {
  explicit out_of_bounds(const error& why) : cause{why} {}
  std::optional<error> cause;
};

// Returns the query's own error, if any. A database error is thrown on.
std::optional<error> failure_of(query::function_ref<void()> work) {
  try {
    work();
    return std::nullopt;
  } catch (const error& failure) {
    if (failure.code() == errc::database) throw;
    return failure;
  }
}

bool is_bound(errc code) {
  return code == errc::profile_refused || code == errc::too_many_rows || code == errc::query_limit;
}

// How far a scan by an index of times must go on once a window is full.
class time_margin {
public:
  time_margin(sqlite::connection& db, const collection_model& table,
              const planner::sort_term& order)
      : path_{order.path} {
    const auto probe = offset_probe(db, table, path_);
    const bool in_utc = order.column->epoch != nullptr || (probe && !db.query(*probe).step());
    // Both the window's last row and a row that is yet to come may be out of order.
    width_ = 2 * (in_utc ? disorder_in_utc : disorder_with_offsets).count();
  }

  bool ends_at(std::string_view document) {
    const auto text = jsonb::decode_at(document, path_);
    const auto time =
        text && text->is_string() ? relational::parse_time(text->get_string()) : std::nullopt;
    if (time && !start_) start_ = time->instant();
    return start_ && (!time || std::abs(time->instant() - *start_) > width_);
  }

private:
  const member_path& path_;
  std::int64_t width_;
  std::optional<std::int64_t> start_;
};

std::string order_of(const view_row& row, std::string_view key, std::size_t ordinal) {
  auto order = row.sort + std::string{key};
  if (ordinal > 0) order += fmt::format("{:016x}", ordinal);
  return order;
}

}  // namespace

live_answer::live_answer(std::shared_ptr<const live_plan> plan, const live_workspace& shared,
                         std::int64_t number)
    : plan_{std::move(plan)},
      shared_{shared},
      number_{number},
      stages_{plan_->shape->stages},
      options_{.externals = &plan_->externals} {
  if (plan_->bounds)
    options_.interrupt = [this] {
      if (shared_.now() < *deadline_) return;
      throw out_of_bounds{
          {errc::timeout,
           fmt::format("the live query ran past its {} ms; narrow it, or add an index",
                       plan_->bounds->timeout.count())}};
    };
  else
    options_.interrupt = [] {};
}

void live_answer::bounded(query::function_ref<void()> work) {
  if (plan_->bounds) deadline_ = shared_.now() + plan_->bounds->timeout;
  try {
    work();
  } catch (const out_of_bounds& crossed) {
    reset(crossed.cause);
    rows_ = {};
    state_ = state::ended;
  }
}

void live_answer::reset(std::optional<error> why) {
  if (has_ended()) return;
  pipeline_.reset();
  window_.reset();
  shows_window_ = false;
  if (storage_) storage_->clear();
  storage_.reset();
  failure_ = std::move(why);
  state_ = state::unstarted;
}

void live_answer::add_change(std::size_t source, const log_record& record) {
  if (state_ != state::running) return;
  auto seen = record;
  if (const auto& visible = plan_->shape->predicates; visible.binds(record.collection))
    for (auto* image : {&seen.old_image, &seen.new_image})
      if (!image->empty() && !visible.admits(record.collection, jsonb::decode(*image))) *image = {};
  if (seen.old_image.empty() && seen.new_image.empty()) return;
  if (plan_->reruns())
    state_ = state::unstarted;
  else
    bounded([&] { pipeline().add_change(source, seen); });
}

void live_answer::finish_changes() {
  if (pipeline_) bounded([&] { update_rows(); });
}

void live_answer::start(sqlite::connection& db) {
  reset();
  if (!reported_failure_) rows_.drop_patch();
  bounded([&] {
    while (state_ == state::unstarted) {
      state_ = state::running;
      if (plan_->reruns())
        rerun(db);
      else
        seed(db);
    }
  });
}

void live_answer::rerun(sqlite::connection& db) {
  failure_ = failure_of([&] {
    std::vector<std::string> items;
    std::size_t bytes = 0;
    plan_->run(db, options_.interrupt, [&](std::string_view item) {
      require_room(items.size() + 1, bytes += item.size());
      items.emplace_back(item);
    });
    rows_.assign(std::vector<std::string_view>(items.begin(), items.end()));
  });
}

void live_answer::seed(sqlite::connection& db) {
  // Only a real run tells whether the query is within every bound of the profile.
  if (plan_->bounds)
    if (auto failure =
            failure_of([&] { plan_->run(db, options_.interrupt, [](std::string_view) {}); });
        failure && is_bound(failure->code()))
      throw out_of_bounds{*std::move(failure)};

  if (live_window::supports(stages_) && !needs_all_rows_)
    window_.emplace(stages_);
  else
    storage_.emplace(shared_.scratch(), number_);
  if (!stages_.has_window()) {
    rows_ = {};
    rows_.drop_patch();
  }
  store(initial_delta(stages_));
  for (auto source = plan_->sources().size(); source-- > 0;) {
    auto candidates = plan_->sources()[source].candidates;
    if (!window_) candidates.order.clear();
    try {
      scan(db, source, candidates);
    } catch (const planner::unsortable&) {
      candidates.order.clear();
      scan(db, source, candidates);
    }
  }
  update_rows();
}

// If the documents come in the answer's order, the scan stops once the window is full.
void live_answer::scan(sqlite::connection& db, std::size_t source,
                       const planner::scan_plan& candidates) {
  const auto& table = *plan_->sources()[source].table;
  std::optional<time_margin> margin;
  if (plan_->shape->follows_time_index && !candidates.order.empty())
    margin.emplace(db, table.model(), candidates.order.front());
  const bool in_order = window_ && (margin || candidates.order.size() == stages_.order.size());
  query::frame run{stages_.program, options_};
  std::size_t count = 0;
  planner::each_rowid(candidates, db, run, [&](std::int64_t rowid) {
    options_.interrupt();
    auto row = table.scan(db, rowid);
    if (!row.step()) return true;
    pipeline().add_document(source, rowid, table.scanned_key(row), row.bytes(0));
    if (!in_order || ++count <= window_->capacity()) return true;
    store(pipeline().take());
    return !window_->has_cutoff() || (margin && !margin->ends_at(row.bytes(0)));
  });
}

view_pipeline& live_answer::pipeline() {
  if (!pipeline_) {
    pipeline_ = std::make_unique<view_pipeline>(stages_, storage_ ? &*storage_ : nullptr, options_);
    pipeline_->when_full = [this] { store(pipeline_->take()); };
  }
  return *pipeline_;
}

void live_answer::store(view_delta delta) {
  shows_window_ = false;
  if (window_) {
    window_->merge(std::move(delta));
    return;
  }
  merge(
      stages_, *storage_, delta,
      [&](std::string_view key, const view_row* before, const view_row* after) {
        if (!stages_.has_window()) show(key, before, after);
      },
      options_);
  require_room(0, rows_.bytes());
}

void live_answer::show(std::string_view key, const view_row* before, const view_row* after) {
  const auto lines = [](const view_row* row) {
    return row != nullptr ? static_cast<std::size_t>(std::ranges::count(row->items, '\n')) : 0;
  };
  const bool stays = before != nullptr && after != nullptr && before->sort == after->sort;
  for (auto ordinal = lines(before); ordinal-- > (stays ? lines(after) : 0);)
    rows_.remove(order_of(*before, key, ordinal));
  if (after != nullptr)
    each_item_of(*after, [&](const view_item& item) {
      rows_.put(order_of(*after, key, item.ordinal), item.text);
    });
}

void live_answer::update_rows() {
  std::optional<live_window::movement> moved;
  if (pipeline_ && std::exchange(shows_window_, false))
    moved = window_->merge(pipeline_->take());
  else if (pipeline_)
    store(pipeline_->take());
  pipeline_.reset();
  needs_all_rows_ = needs_all_rows_ || (window_ && window_->may_hide_mixed_keys());
  if (window_ && (window_->needs_refill() || needs_all_rows_)) return reset();
  const auto& stored = window_ ? static_cast<const row_source&>(*window_) : *storage_;
  failure_ = failure_of([&] {
    if (!stages_.has_window())
      require_answer(stages_, stored);
    else if (!moved || !window_->apply_move(*moved, rows_))
      read_window(stored);
    require_room(rows_.size(), rows_.bytes());
  });
  shows_window_ = window_ && !failure_;
}

void live_answer::read_window(const row_source& stored) {
  std::vector<std::string_view> items;
  std::forward_list<std::string> copies;  // Of rows that are not in memory.
  items.reserve(rows_.size() + 1);
  read_answer(stages_, stored, [&](const view_item& item) {
    items.push_back(window_ ? item.text : copies.emplace_front(item.text));
  });
  rows_.assign(items);
}

void live_answer::require_room(std::size_t rows, std::size_t bytes) const {
  if (bytes > shared_.max_bytes)
    throw out_of_bounds{
        {errc::live_too_large,
         fmt::format("the live query's rows take more than {} bytes; filter them, or add a limit",
                     shared_.max_bytes)}};
  if (const auto& bounds = plan_->bounds;
      bounds && rows > std::min(bounds->max_rows, bounds->result_items))
    throw out_of_bounds{
        {errc::too_many_rows,
         fmt::format(
             "the live query has grown past the {} rows that the profile allows; add a limit",
             std::min(bounds->max_rows, bounds->result_items))}};
}

std::optional<live_news> live_answer::take_news() {
  const auto before = std::exchange(reported_failure_, failure_ ? failure_->what() : "");
  if (before == reported_failure_ && (failure_ || !rows_.changed())) return std::nullopt;
  snapshot_.reset();
  if (before != reported_failure_) rows_.drop_patch();
  if (!failure_)
    if (auto patch = rows_.take_patch())
      return live_news{{.patch = std::make_shared<const json::array>(std::move(patch->first))},
                       patch->second};
  return snapshot();
}

live_news live_answer::snapshot() {
  if (failure_) return {{.failure = failure_}, std::string_view{failure_->what()}.size()};
  auto rows = snapshot_.lock();
  if (!rows) snapshot_ = rows = std::make_shared<const json::array>(rows_.snapshot());
  return {{.rows = std::move(rows)}, rows_.bytes()};
}

}  // namespace millrace
