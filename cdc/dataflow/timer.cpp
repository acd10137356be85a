// A comparison with the clock, which turns at most once for each row. Bisection finds that moment,
// and the rows that have yet to turn are kept in the order of it. A row on which it fails gets
// the error, as text, in place of a truth.
#include "cdc/dataflow/stage.hpp"

namespace millrace::relational::dataflow {
namespace {

constexpr timestamp dawn{};
constexpr timestamp doomsday{std::chrono::sys_days{std::chrono::year{3000} / 1 / 1}};

class timer_stage final : public stage {
public:
  timer_stage(workspace& within, const node& at) : stage{within, at} {
    test_ = rewrite(result_.tree, [&](const expr& part) {
      return part->calls("now") ? column_expr(moment_, type::timestamptz) : nullptr;
    });
    kept_.insert(kept_.end(), columns_.begin(), columns_.end());
  }

  void push(std::size_t /*input*/, std::span<const change> rows) override {
    each_batch(columns_, rows, [&](std::span<const change> batch, selection sound) {
      column_view in_the_end;
      // Whether a row fails must not depend on the time, or its failure could not be retracted.
      const auto try_ends = [&](selection tried) {
        truth_at(dawn, tried);
        in_the_end = truth_at(doomsday, tried);
      };
      set_failures_aside(sound, try_ends, [&](std::uint32_t row, const std::string& failure) {
        const auto text = value::text(failure);
        lane_.columns[result_.id] = column_view::constant(&text);
        emit(encode(at_.outputs, row), batch[row].weight);
      });
      if (sound.empty()) return;
      const auto at_present = truth_at(clock_, sound);
      const auto turning = keep_if(sound, lane_.scratch, [&](std::uint32_t row) {
        return !equal(at_present[row], in_the_end[row]);
      });
      if (!turning.empty()) find_moments(turning, in_the_end);
      lane_.columns[result_.id] = in_the_end;
      for (const auto row : turning)
        within_.state.add(key_of_row(place_of(lane_.columns[moment_][row]), encode(kept_, row)),
                          {batch[row].weight});
      lane_.columns[result_.id] = at_present;
      for (const auto row : sound) emit(encode(at_.outputs, row), batch[row].weight);
    });
  }

  void tick(timestamp now) override {
    clock_ = now;
    const key_range turned{prefix_, past(place_of(value::instant(now)))};
    within_.state.each_batch(turned, [&](const circuit_state::entries& found) {
      const arena::scope passing{lane_.scratch};
      for (const auto row : load(kept_, found)) {
        const auto weight = found[row].second.weight;
        const auto after = lane_.columns[result_.id];
        const auto before = value::boolean(!is_true(after[row]));
        within_.state.add(found[row].first, {-weight});
        lane_.columns[result_.id] = column_view::constant(&before);
        emit(encode(at_.outputs, row), -weight);
        lane_.columns[result_.id] = after;
        emit(encode(at_.outputs, row), weight);
      }
    });
  }

  std::optional<timestamp> due() override {
    const auto next = within_.state.read({prefix_, past(prefix_)}, 1);
    if (next.empty()) return std::nullopt;
    load(kept_, next);
    return timestamp{std::chrono::milliseconds{lane_.columns[moment_][0].bits() / 1000}};
  }

private:
  std::string place_of(value moment) const {
    auto place = prefix_;
    append_order(place, moment);
    return place;
  }

  column_view truth_at(timestamp when, selection rows) {
    lane_.columns[moment_] =
        column_view::constant(&(*lane_.scratch.allocate<value>(1) = value::instant(when)));
    return evaluate(*test_, lane_, rows);
  }

  // Leaves in the column `moment_` the first millisecond at which each row has turned.
  void find_moments(selection rows, column_view in_the_end) {
    auto* moments = lane_.new_vector(rows);
    std::vector<timestamp> latest_before(rows.back() + 1, clock_);
    lane_.columns[moment_] = {moments};
    const auto span = static_cast<std::uint64_t>((doomsday - clock_).count());
    for (auto stride = std::bit_floor(span); stride > 0; stride /= 2) {
      const arena::scope passing{lane_.scratch};
      const auto tried = [&](std::uint32_t row) {
        return std::min(doomsday, latest_before[row] + timestamp::duration{stride});
      };
      for (const auto row : rows) moments[row] = value::instant(tried(row));
      const auto truths = evaluate(*test_, lane_, rows);
      for (const auto row : rows)
        if (!equal(truths[row], in_the_end[row])) latest_before[row] = tried(row);
    }
    for (const auto row : rows)
      moments[row] = value::instant(latest_before[row] + timestamp::duration{1});
  }

  const definition& result_ = at_.as<project>()->columns.front();
  std::span<const column_id> columns_ = at_.inputs[0].outputs;
  column_id moment_ = within_.planned.spare;
  std::vector<column_id> kept_{moment_, result_.id};  // And then the input's.
  expr test_;                                         // With `moment_` for the clock.
  timestamp clock_ = within_.clock;
};

}  // namespace

std::unique_ptr<stage> make_timer(workspace& within, const node& at) {
  return std::make_unique<timer_stage>(within, at);
}

}  // namespace millrace::relational::dataflow
