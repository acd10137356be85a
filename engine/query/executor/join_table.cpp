#include "engine/query/executor/join_table.hpp"

namespace millrace::relational {
namespace {

std::vector<bool> keys_as_groups(const join& how) {
  std::vector<bool> flags;
  flags.reserve(how.keys.size());
  for (const auto& key : how.keys) flags.push_back(key.test->calls("groups with"));
  return flags;
}

}  // namespace

join_side::join_side(const join& form, const node& at, std::size_t which)
    : how{form},
      input{at.inputs[which]},
      number{which},
      is_preserved{which == 0 ? form.is != join::form::inner && form.is != join::form::semi
                              : form.is == join::form::full} {
  column_set read;
  if (form.gives_pairs()) read.insert(at.outputs.begin(), at.outputs.end());
  for (const auto& condition : form.conditions) add_columns(condition, read);
  std::ranges::set_intersection(input.outputs, read, std::back_inserter(paired));
}

std::span<column_view> join_side::keys(lane& in, selection rows) const {
  return evaluate_each(how.keys, in, rows, number == 0 ? &join::key::left : &join::key::right);
}

selection join_side::matchable(key_views views, selection rows, arena& memory) const {
  for (std::size_t i = 0; i < views.size(); ++i)
    if (!how.keys[i].nulls_match())
      rows = keep_if(rows, memory, [&](std::uint32_t row) { return !views[i][row].is_null(); });
  return rows;
}

// Collects the candidate pairs of one probing batch, and tests them a batch at a time. A pair with
// `no_row` stands for a probing row that has had no match.
class join_table::pairing {
public:
  pairing(join_table& table, lane& in, selection rows, sink out)
      : table_{table}, how_{table.how_}, in_{in}, out_{out} {
    found_ = in.scratch.allocate<std::uint8_t>(rows.back() + 1);
    for (const auto row : rows) found_[row] = 0;
  }

  const std::uint8_t* found() const { return found_; }

  // `match` starts the row's chain.
  bool add_row(std::uint32_t row, std::uint32_t match) {
    const bool is_sure = match != no_row && how_.conditions.empty();
    if (!how_.gives_pairs()) return is_sure ? settle(row, match) : add_undecided(row, match);
    for (; match != no_row; match = table_.next_[match])
      if (!add(row, match)) return false;
    return is_sure || !table_.probing_.is_preserved || add(row, no_row);
  }

  bool flush() {
    if (count_ == 0) return true;
    const arena::scope batch{in_.scratch};
    const auto count = std::exchange(count_, 0);
    how_.keys.empty() ? in_.owner.spend(count) : in_.owner.interrupt();
    const gathered probing{in_, table_.probing_.paired, {probing_.data(), count}};
    const auto& held = table_.built_.input.outputs;
    for (const auto id : table_.built_.paired) {
      const auto column =
          static_cast<std::size_t>(std::ranges::lower_bound(held, id) - held.begin());
      in_.columns[id] = gather(table_.rows_.view(column), {built_.data(), count}, in_.scratch);
    }
    const auto rows = tested(first_rows(count));
    return !how_.gives_pairs() || rows.empty() || out_.take(in_, rows);
  }

private:
  bool add(std::uint32_t row, std::uint32_t match) {
    probing_[count_] = row;
    built_[count_] = match;
    return ++count_ < batch_rows || flush();
  }

  // With no conditions, the key alone decides whether a left row has a match.
  bool settle(std::uint32_t row, std::uint32_t match) {
    found_[row] = 1;
    if (table_.built_.number == 0 && !table_.is_matched(match))
      for (; match != no_row; match = table_.next_[match]) table_.set_matched(match);
    return true;
  }

  bool add_undecided(std::uint32_t row, std::uint32_t match) {
    for (; match != no_row; match = table_.next_[match]) {
      if (table_.built_.number == 1 && found_[row] != 0) break;
      if (table_.built_.number == 1 || !table_.is_matched(match)) add(row, match);
    }
    return true;
  }

  selection tested(selection all) {
    if (how_.is == join::form::inner) return keep_true(how_.conditions, in_, all);
    const auto is_pair = [&](std::uint32_t i) { return built_[i] != no_row; };
    auto passed = keep_true(how_.conditions, in_, keep_if(all, in_.scratch, is_pair));
    for (const auto i : passed) {
      found_[probing_[i]] = 1;
      if (table_.has_last_word()) table_.set_matched(built_[i]);
    }
    return keep_if(all, in_.scratch, [&](std::uint32_t i) {
      if (passed.empty() || passed.front() != i) return !is_pair(i) && found_[probing_[i]] == 0;
      passed = passed.subspan(1);
      return true;
    });
  }

  join_table& table_;
  const join& how_;
  lane& in_;
  sink out_;
  std::uint8_t* found_;  // By probing row.
  std::span<std::uint32_t> probing_{in_.scratch.allocate<std::uint32_t>(batch_rows), batch_rows};
  std::span<std::uint32_t> built_{in_.scratch.allocate<std::uint32_t>(batch_rows), batch_rows};
  std::size_t count_ = 0;
};

join_table::join_table(const join_side& built, const join_side& probing, run& in)
    : how_{built.how},
      built_{built},
      probing_{probing},
      rows_{built.input.outputs.size(), &in.budget},
      keys_{keys_as_groups(how_), &in.budget} {}

void join_table::add(lane& in, selection rows) {
  const auto views = built_.keys(in, rows);
  const auto* hashes = hash_rows(views, rows, in.scratch);
  auto keyed = built_.matchable(views, rows, in.scratch);
  if (!built_.is_preserved) rows = keyed;
  rows_.append(in.views_of(built_.input.outputs), rows);
  for (const auto row : rows) {
    const auto number = static_cast<std::uint32_t>(next_.size());
    next_.push_back(no_row);
    if (keyed.empty() || keyed.front() != row) continue;
    keyed = keyed.subspan(1);
    if (const auto key = keys_.find_or_add(views, row, hashes[row]); key < first_.size()) {
      next_[std::exchange(last_[key], number)] = number;
    } else {
      first_.push_back(number);
      last_.push_back(number);
    }
  }
  if (has_last_word()) matched_.resize(next_.size());
}

bool join_table::probe(lane& in, selection rows, sink out) {
  const auto views = probing_.keys(in, rows);
  const auto* hashes = hash_rows(views, rows, in.scratch);
  pairing pairs{*this, in, rows, out};
  // The table holds a NULL key only where one can match.
  for (const auto row : rows) {
    const auto key = keys_.find(views, row, hashes[row]);
    if (!pairs.add_row(row, key == key_table::absent ? no_row : first_[key])) return false;
  }
  if (!pairs.flush()) return false;
  return how_.gives_pairs() || built_.number == 0 || send_left_rows(in, rows, pairs.found(), out);
}

bool join_table::send_left_rows(lane& in, selection rows, const std::uint8_t* matched,
                                sink out) const {
  if (how_.mark) {
    auto* marks = in.new_vector(rows);
    for (const auto row : rows) marks[row] = value::boolean(matched[row] != 0);
    in.columns[*how_.mark] = {marks};
  } else {
    const bool wanted = how_.is == join::form::semi;
    rows =
        keep_if(rows, in.scratch, [&](std::uint32_t row) { return (matched[row] != 0) == wanted; });
  }
  return rows.empty() || out.take(in, rows);
}

bool join_table::finish(lane& in, sink out) {
  if (!has_last_word()) return true;
  static const value none{};
  const auto* matched = matched_.data();
  const auto take = [&](lane& on, selection rows) {
    for (const auto id : probing_.paired) on.columns[id] = column_view::constant(&none);
    return send_left_rows(on, rows, std::exchange(matched, matched + rows.size()), out);
  };
  return send(rows_, built_.input.outputs, in, {take});
}

}  // namespace millrace::relational
