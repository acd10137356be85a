// Reads a table: from the column cache if it has it, and otherwise through SQLite.
#include <fmt/format.h>

#include "engine/on_exit.hpp"
#include "engine/query/executor/operators.hpp"
#include "engine/query/executor/scan_statement.hpp"

namespace millrace::relational {
namespace {

class table_scan {
public:
  table_scan(const scan& form, const node& at, lane& in, sink out)
      : form_{form}, access_{*form.access}, at_{at}, in_{in}, run_{in.owner}, out_{out} {
    for (const auto* keys : in.key_filters)
      if (std::ranges::count(columns_, keys->column, &stored_column::id) > 0)
        key_filters_.push_back(keys);
    for (const auto* keys : key_filters_) consider(*keys);
  }

  bool run() {
    if (std::ranges::any_of(key_filters_, [](const key_filter* keys) { return keys->size() == 0; }))
      return true;
    const auto cached = from_cache();
    return cached ? send_cached(*cached) : send_stored();
  }

private:
  const collection_model& model() const { return *run_.planned.sources[form_.source].model; }

  void consider(const key_filter& keys) {
    const auto lookup = std::ranges::find(access_.lookups, keys.column, &key_lookup::column);
    if (lookup == access_.lookups.end()) return;
    const auto share = lookup->share_per_key * static_cast<double>(keys.size());
    if (lookup_ != nullptr ? share >= share_
                           : !access_.prefers_lookup(share, run_.refuses_full_scan))
      return;
    share_ = share;
    lookup_ = &*lookup;
    keys_ = &keys;
  }

  std::shared_ptr<const cached_table> from_cache() {
    // Testing a cached row costs about this much of finding one through an index.
    constexpr double cached_cost = 1.0 / 200;
    if (run_.services.cache == nullptr || share_ < cached_cost ||
        out_.takes == sink::appetite::some || access_.is_restricted || run_.refuses_full_scan ||
        !form_.order.empty())
      return nullptr;
    auto table =
        run_.services.cache->read(run_.db, model(), columns_, std::min(1.0, share_ * search_cost),
                                  run_.services.context.interrupt);
    if (table) run_.pin(table);
    return table;
  }

  selection keep_wanted(lane& on, selection rows) const {
    for (const auto* keys : key_filters_) {
      const auto values = on.columns[keys->column];
      rows =
          keep_if(rows, on.scratch, [&](std::uint32_t row) { return keys->may_hold(values[row]); });
    }
    return keep_true(form_.filters, on, rows);
  }

  bool send_stored() {
    scan_statement statement{access_, lookup_, keys_, in_};
    if (statement.finds_nothing()) return true;
    if (run_.refuses_full_scan && run_.is_new_statement(statement.sql().text()))
      planner::require_search(statement.sql(), model().name, run_.db);
    auto rows = statement.sql().prepare(run_.db);
    if (access_.statement.only_counts) return rows.step() && send_empty_rows(rows.integer(0));
    row_reader reader{access_.layout, rows};
    // Batches start small, for a query that needs few rows.
    constexpr std::int64_t usual_first = 16;
    const auto limit = form_.limit ? constant_of(*form_.limit, in_).bits() : usual_first;
    for (auto most = std::clamp<std::size_t>(limit, 1, batch_rows);;
         most = std::min<std::size_t>(2 * most, batch_rows)) {
      const arena::scope batch{in_.scratch};
      const auto count = reader.fetch(most, in_.scratch, [] {});
      if (count == 0) return true;
      if (!send_fetched(reader, first_rows(count))) return false;
    }
  }

  bool send_fetched(const row_reader& reader, selection rows) {
    const std::span vectors{in_.scratch.allocate<value*>(columns_.size()), columns_.size()};
    for (std::size_t i = 0; i < columns_.size(); ++i)
      in_.columns[columns_[i].id] = {vectors[i] = in_.new_vector(rows)};
    reader.decode_tested(rows, vectors, in_.scratch);
    rows = keep_wanted(in_, rows);
    reader.decode_others(rows, vectors, in_.scratch);
    return rows.empty() || out_.take(in_, rows);
  }

  bool send_empty_rows(std::int64_t count) {
    for (; count > 0; count -= batch_rows) {
      const arena::scope batch{in_.scratch};
      run_.interrupt();
      if (!out_.take(in_, first_rows(std::min<std::size_t>(count, batch_rows)))) return false;
    }
    return true;
  }

  using segment_action = function_ref<bool(lane&, std::size_t segment, selection)>;

  // Calls `action` for each segment from `first` up to `end`, as the lane's batch.
  bool each_segment(const cached_table& table, std::size_t first, std::size_t end, lane& on,
                    segment_action action) const {
    for (auto i = first; i < end; ++i) {
      const arena::scope batch{on.scratch};
      const auto& part = *table.segments[i];
      run_.interrupt();
      for (std::size_t c = 0; c < columns_.size(); ++c)
        on.columns[columns_[c].id] = {part.columns[places_[c]]->values.data()};
      if (part.rows > 0 && !action(on, i, first_rows(part.rows))) return false;
    }
    return true;
  }

  void fan_out(const cached_table& table, segment_action action) {
    const auto lanes = run_.services.cores;
    const auto count = table.segments.size();
    run_.is_parallel = true;
    const on_exit serial{[&] { run_.is_parallel = false; }};
    run_.services.in_parallel(lanes, [&](std::size_t number) {
      lane own{run_, number};
      each_segment(table, count * number / lanes, count * (number + 1) / lanes, own, action);
    });
  }

  bool send_cached(const cached_table& table) {
    constexpr std::size_t least_to_fan_out = 32;
    const auto count = table.segments.size();
    for (const auto& column : columns_) places_.push_back(table.place_of(column));
    if (auto* measured = run_.measured(at_))
      for (const auto& part : table.segments) measured->cached_rows += part->rows;
    const auto send = [&](lane& on, std::size_t, selection rows) {
      rows = keep_wanted(on, rows);
      return rows.empty() || out_.take(on, rows);
    };
    const bool fans_out = count >= least_to_fan_out && run_.services.cores > 1 && !run_.is_parallel;
    if (fans_out && out_.takes == sink::appetite::concurrently) {
      fan_out(table, send);
      return true;
    }
    if (!fans_out || (form_.filters.empty() && key_filters_.empty()))
      return each_segment(table, 0, count, in_, send);

    // Only the filters can then run side by side.
    std::vector<std::vector<std::uint32_t>> passed(count);
    fan_out(table, [&](lane& on, std::size_t segment, selection rows) {
      rows = keep_wanted(on, rows);
      passed[segment].assign(rows.begin(), rows.end());
      return true;
    });
    return each_segment(table, 0, count, in_, [&](lane& on, std::size_t segment, selection) {
      return passed[segment].empty() || out_.take(on, passed[segment]);
    });
  }

  const scan& form_;
  const scan_access& access_;
  const std::vector<stored_column>& columns_ = access_.layout.columns();
  const node& at_;
  lane& in_;
  relational::run& run_;
  sink out_;
  std::vector<const key_filter*> key_filters_;
  std::vector<std::size_t> places_;  // Of the columns in the cached table.

  // The narrowest search that SQLite could make.
  double share_ = access_.share;
  const key_lookup* lookup_ = nullptr;
  const key_filter* keys_ = nullptr;
};

}  // namespace

bool execute(const scan& form, const node& at, lane& in, sink out) {
  return table_scan{form, at, in, out}.run();
}

}  // namespace millrace::relational
