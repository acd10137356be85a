// The rows of arrays, and of generate_series.
#include "engine/query/executor/operators.hpp"
#include "engine/query/values/json_form.hpp"

namespace millrace::relational {
namespace {

// The elements of one list in one row.
class list_cursor {
public:
  list_cursor(const unnest::list& list, std::span<const column_view> args, std::uint32_t row,
              arena& memory) {
    if (std::ranges::any_of(args, [&](column_view one) { return one[row].is_null(); })) return;
    if (!list.is_series) {
      if (args[0][row].type() != kind::array) refuse_value("unnest", "an array", args[0][row]);
      rest_ = args[0][row].bytes();
      return;
    }
    const auto bound = [&](value given) {
      return given.is_time() || given.type() == kind::interval
                 ? given
                 : to_number(given, "generate_series", memory);
    };
    set_next(bound(args[0][row]));
    last_ = bound(args[1][row]);
    step_ = args.size() > 2 ? bound(args[2][row]) : value::integer(1);
    direction_ = compare(step_, step_.is_numeric() ? value::integer(0) : value::of_interval({}));
    if (direction_ == 0) refuse_value("generate_series", "a step other than zero", step_);
  }

  bool is_done() const {
    return direction_ == 0 ? rest_.empty() : compare(upcoming(), last_) * direction_ > 0;
  }

  value take(arena& memory) {
    if (is_done()) return {};
    if (direction_ == 0) return from_element(jsonb::take(rest_), memory);
    const auto taken = upcoming().kept_in(memory);
    set_next(add_values(taken, step_, memory));
    return taken;
  }

private:
  // The next value outlives the batch, so a wide one needs its own bytes.
  void set_next(value next) {
    next_ = next;
    if (next.borrows()) next_bytes_ = next.bytes();
  }
  value upcoming() const { return next_.borrows() ? next_.pointing_to(next_bytes_) : next_; }

  std::string_view rest_;
  value next_{};
  std::string next_bytes_;
  value last_{};
  value step_{};
  int direction_ = 0;
};

// Unnests one batch.
class unnester {
public:
  unnester(const unnest& form, const node& at, lane& in, selection rows)
      : form_{form}, at_{at}, in_{in}, rows_{rows}, bounds_{&in.owner.budget} {
    for (const auto& list : form.lists) args_.emplace_back(evaluate_each(list.args, in, rows));
  }

  bool send(sink out) {
    constexpr std::size_t first_size = 16;
    for (auto size = first_size;; size = std::min<std::size_t>(4 * size, batch_rows)) {
      const arena::scope batch{in_.scratch};
      const auto parents = fill(size);
      if (parents.empty()) return true;
      in_.owner.spend(parents.size());
      const gathered repeated{in_, at_.inputs[0].outputs, parents};
      if (!out.take(in_, first_rows(parents.size()))) return false;
    }
  }

private:
  // Makes up to `size` rows, and returns the input row of each.
  std::span<const std::uint32_t> fill(std::size_t size) {
    auto* parents = in_.scratch.allocate<std::uint32_t>(size);
    auto* values = in_.scratch.allocate<value>(size * (form_.lists.size() + 1));
    auto* ordinals = values + size * form_.lists.size();
    std::size_t count = 0;
    for (; count < size && find_element(); ++count) {
      parents[count] = row_;
      ordinals[count] = value::integer(++ordinal_);
      for (std::size_t i = 0; i < cursors_.size(); ++i)
        values[i * size + count] =
            placed(form_.lists[i].place, [&] { return cursors_[i].take(in_.scratch); });
    }
    for (std::size_t i = 0; i < form_.lists.size(); ++i)
      in_.columns[form_.lists[i].id] = {values + i * size};
    if (form_.ordinal) in_.columns[*form_.ordinal] = {ordinals};
    return {parents, count};
  }

  bool find_element() {
    while (std::ranges::all_of(cursors_, &list_cursor::is_done)) {
      if (rows_.empty()) return false;
      row_ = rows_.front();
      rows_ = rows_.subspan(1);
      ordinal_ = 0;
      cursors_.clear();
      for (std::size_t i = 0; i < args_.size(); ++i)
        placed(form_.lists[i].place,
               [&] { cursors_.emplace_back(form_.lists[i], args_[i], row_, bounds_); });
    }
    return true;
  }

  const unnest& form_;
  const node& at_;
  lane& in_;
  selection rows_;  // Those that have not been started.
  arena bounds_;
  std::vector<std::span<const column_view>> args_;
  std::vector<list_cursor> cursors_;
  std::uint32_t row_ = 0;
  std::int64_t ordinal_ = 0;
};

}  // namespace

bool execute(const unnest& form, const node& at, lane& in, sink out) {
  const auto take = [&](lane& on, selection rows) {
    return unnester{form, at, on, rows}.send(out);
  };
  return produce(at.inputs[0], in, {take, out.takes});
}

}  // namespace millrace::relational
