// Hash aggregation. Each lane groups its own rows, and their tables are then merged. Once a table
// is full, the rows of new groups wait in partitions.
#include "engine/query/executor/key_table.hpp"
#include "engine/query/executor/operators.hpp"
#include "engine/query/executor/ordered_rows.hpp"
#include "engine/query/executor/spill.hpp"

namespace millrace::relational {
namespace {

class group_table {
public:
  group_table(const aggregate& form, const node& at, run& in, std::size_t depth)
      : form_{form}, at_{at}, run_{in}, depth_{depth} {
    for (const auto& call : form.calls)
      states_.push_back({inputs_of(call), start_call(call, in, memory_),
                         call.distinct
                             ? std::make_unique<key_table>(call.args.size() + 1, &in.budget)
                             : nullptr});
    if (form.keys.empty()) groups_.find_or_add({}, 0, 0);
    resize();
  }

  bool add(lane& in, selection rows) {
    static constexpr std::array<std::uint32_t, batch_rows> one_group{};
    const auto* group_of = form_.keys.empty() ? one_group.data() : find_groups(in, rows);
    for (std::size_t i = 0; i < states_.size(); ++i) {
      const auto& call = form_.calls[i];
      auto counted = call.only_if ? keep_true({&call.only_if, 1}, in, rows) : rows;
      if (counted.empty()) continue;
      const auto args = evaluate_each(states_[i].inputs, in, counted);
      if (call.distinct)
        counted =
            first_sightings(*states_[i].seen, args.first(call.args.size()), group_of, in, counted);
      placed(call.place, [&] { states_[i].totals->add(counted, group_of, args); });
    }
    return true;
  }

  /// Adds the groups of a later lane, which must outlive this.
  void merge(const group_table& later, arena& scratch) {
    for (std::size_t first = 0; first < later.groups_.size(); first += batch_rows) {
      const arena::scope batch{scratch};
      const auto rows = later.batch_from(first);
      const auto keys = later.keys_of(first, rows, scratch);
      const auto* hashes = hash_rows(keys, rows, scratch);
      auto* group_of = scratch.allocate<std::uint32_t>(rows.size());
      for (const auto row : rows) group_of[row] = groups_.find_or_add(keys, row, hashes[row]);
      resize();
      for (std::size_t i = 0; i < states_.size(); ++i)
        for (const auto row : rows)
          states_[i].totals->merge(group_of[row], *later.states_[i].totals, first + row);
    }
  }

  std::unique_ptr<partitions> take_spilled() { return std::move(spilled_); }

  bool send(lane& in, sink out) const {
    for (std::size_t first = 0; first < groups_.size(); first += batch_rows) {
      const arena::scope batch{in.scratch};
      run_.interrupt();
      const auto rows = batch_from(first);
      const auto keys = keys_of(first, rows, in.scratch);
      for (std::size_t i = 0; i < keys.size(); ++i) in.columns[form_.keys[i].id] = keys[i];
      for (std::size_t i = 0; i < states_.size(); ++i) {
        auto* results = in.new_vector(rows);
        placed(form_.calls[i].place, [&] {
          for (const auto row : rows)
            results[row] = states_[i].totals->result(first + row, in.scratch);
        });
        in.columns[form_.calls[i].id] = {results};
      }
      if (!out.take(in, rows)) return false;
    }
    return true;
  }

private:
  struct call_state {
    std::vector<expr> inputs;
    std::unique_ptr<accumulators> totals;
    std::unique_ptr<key_table> seen;  // For DISTINCT: each group's number with each of its values.
  };

  selection batch_from(std::size_t first) const {
    return first_rows(std::min<std::size_t>(batch_rows, groups_.size() - first));
  }

  std::vector<column_view> keys_of(std::size_t first, selection rows, arena& scratch) const {
    std::vector<column_view> keys(form_.keys.size());
    for (std::size_t i = 0; i < keys.size(); ++i)
      keys[i] = groups_.keys(i, first, rows.size(), scratch);
    return keys;
  }

  void resize() {
    for (const auto& state : states_) state.totals->resize(groups_.size());
  }

  bool is_full() const {
    auto bytes = groups_.bytes() + memory_.bytes();
    for (const auto& state : states_) bytes += state.seen ? state.seen->bytes() : 0;
    return bytes > run_.spill_bytes && groups_.size() > 0 && depth_ < partitions::deepest;
  }

  // Leaves in `rows` only those whose groups are here.
  const std::uint32_t* find_groups(lane& in, selection& rows) {
    const auto keys = evaluate_each(form_.keys, in, rows, &definition::tree);
    const auto* hashes = hash_rows(keys, rows, in.scratch);
    auto* group_of = in.scratch.allocate<std::uint32_t>(rows.back() + 1);
    if (!is_full()) {
      for (const auto row : rows) group_of[row] = groups_.find_or_add(keys, row, hashes[row]);
      resize();
      return group_of;
    }
    for (const auto row : rows) group_of[row] = groups_.find(keys, row, hashes[row]);
    const auto is_here = [&](std::uint32_t row) { return group_of[row] != key_table::absent; };
    if (!spilled_) spilled_ = std::make_unique<partitions>(at_, at_.inputs[0].outputs, depth_);
    spilled_->add(in, keep_if(rows, in.scratch, std::not_fn(is_here)), hashes);
    rows = keep_if(rows, in.scratch, is_here);
    return group_of;
  }

  static selection first_sightings(key_table& seen, std::span<const column_view> args,
                                   const std::uint32_t* group_of, lane& in, selection rows) {
    auto* numbers = in.new_vector(rows);
    for (const auto row : rows) numbers[row] = value::integer(group_of[row]);
    std::vector keys{column_view{numbers}};
    keys.insert(keys.end(), args.begin(), args.end());
    return seen.add_new(keys, rows, in.scratch);
  }

  const aggregate& form_;
  const node& at_;
  run& run_;
  std::size_t depth_;
  arena memory_{&run_.budget};
  key_table groups_{form_.keys.size(), &run_.budget};
  std::vector<call_state> states_;
  std::unique_ptr<partitions> spilled_;
};

using lane_tables = std::vector<std::unique_ptr<group_table>>;

// A group that one lane has spilled may be in another's table, so spilled rows are offered again.
void merge_lanes(const lane_tables& tables, lane& in) {
  if (std::ranges::count_if(tables, [](const auto& table) { return table != nullptr; }) == 1)
    return;
  auto& first = *tables.front();
  std::vector<std::unique_ptr<partitions>> waiting;
  for (const auto& table : tables) {
    if (!table) continue;
    if (auto spilled = table->take_spilled()) waiting.push_back(std::move(spilled));
    if (table.get() != &first) first.merge(*table, in.scratch);
  }
  const auto add = [&](lane& on, selection rows) { return first.add(on, rows); };
  for (const auto& spilled : waiting)
    for (std::size_t part = 0; part < partitions::count; ++part) spilled->send(part, in, {add});
}

bool group_rows(const aggregate& form, const node& at, producer input, std::size_t depth, lane& in,
                sink out) {
  const bool merges = std::ranges::none_of(form.calls, &aggregate_call::distinct);
  lane_tables tables(in.owner.services.cores);
  const auto table_of = [&](std::size_t number) -> group_table& {
    if (!tables[number]) tables[number] = std::make_unique<group_table>(form, at, in.owner, depth);
    return *tables[number];
  };
  const auto add = [&](lane& on, selection rows) { return table_of(on.number).add(on, rows); };
  auto& first = table_of(0);
  input({add, merges ? sink::appetite::concurrently : sink::appetite::all});
  merge_lanes(tables, in);
  if (!first.send(in, out)) return false;
  const auto spilled = first.take_spilled();
  tables.clear();
  for (std::size_t part = 0; spilled && part < partitions::count; ++part) {
    const auto waiting = [&](sink to) { return spilled->send(part, in, to); };
    if (!group_rows(form, at, waiting, depth + 1, in, out)) return false;
  }
  return true;
}

}  // namespace

bool execute(const aggregate& form, const node& at, lane& in, sink out) {
  const auto input = [&](sink to) { return produce(at.inputs[0], in, to); };
  return group_rows(form, at, input, 0, in, out);
}

}  // namespace millrace::relational
