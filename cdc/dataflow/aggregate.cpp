// Groups. A count or a sum keeps running totals. Any other aggregate keeps its rows in order, and
// reads them again: only the first, if that is its result.
#include "cdc/dataflow/stage.hpp"
#include "engine/query/executor/key_table.hpp"
#include "engine/query/executor/ordered_rows.hpp"
#include "engine/query/values/stored_numbers.hpp"

namespace millrace::relational::dataflow {
namespace {

constexpr std::uint32_t only_group = 0;

struct kept_call {
  const aggregate_call& call;
  std::string prefix;  ///< Of its bag, which running totals need only under DISTINCT.
  std::vector<sort_key> order;
  bool takes_first = false;

  bool has_totals() const { return call.callee->has(retracts); }
};

/// What is stored of a group, apart from its bags.
struct group_record {
  std::int64_t rows = 0;
  std::string keys;
  std::string totals;
  std::optional<std::string> row;  ///< As it was last emitted,
  std::string failure;             ///< or else why there was none.

  static group_record from(const state_entry& entry) {
    if (entry.weight == 0) return {};
    std::string_view rest = entry.value;
    const auto take = [&] { return std::string{intact(take_sized(rest))}; };
    group_record read{entry.weight, take(), take(), {}, take()};
    if (!rest.empty()) read.row = take();
    return read;
  }

  std::string bytes() const {
    std::string all;
    for (const auto* field : {&keys, &totals, &failure}) append_sized(all, *field);
    if (row) append_sized(all, *row);
    return all;
  }
};

/// The groups that one batch of changes touches, with their totals unpacked.
class touched_groups {
public:
  touched_groups(std::span<const kept_call> calls, arena& memory) {
    for (const auto& one : calls)
      totals.push_back(one.has_totals() ? start_totals(*one.call.callee, memory) : nullptr);
  }

  std::size_t add(const std::string& key, const state_entry& stored) {
    const auto number = records.size();
    std::string_view rest = records.emplace_back(group_record::from(stored)).totals;
    for (const auto& each : totals) {
      if (each) each->resize(number + 1);
      if (each && !rest.empty()) each->load(number, rest);
    }
    changes.push_back(0);
    return numbers[key] = number;
  }

  std::map<std::string, std::size_t> numbers;
  std::deque<group_record> records;
  std::vector<std::int64_t> changes;  ///< To each one's count of rows.
  std::vector<std::unique_ptr<running_totals>> totals;
};

class aggregate_stage final : public stage {
public:
  aggregate_stage(workspace& within, const node& at) : stage{within, at} {
    bool lists = false;
    for (const auto& call : form_.calls) {
      const auto name = call.callee->name;
      const bool is_extreme = name == "min" || name == "max";
      auto& kept =
          calls_.emplace_back(call, prefix_, call.order, is_extreme || name == "any_value");
      append_varint(kept.prefix, calls_.size());
      if (is_extreme) kept.order = {{call.args[0], name == "max"}};
      lists |= !kept.has_totals() && !kept.takes_first;
    }
    // A backfill would otherwise read the lists, or all that depends on a total, at every step.
    is_open_ |= !lists && !form_.keys.empty();
  }

  void push(std::size_t /*input*/, std::span<const change> rows) override {
    arena memory;
    touched_groups groups{calls_, memory};
    each_batch(at_.inputs[0].outputs, rows,
               [&](std::span<const change> batch, selection all) { add(batch, all, groups); });
    settle(groups);
  }

  void open() override {
    if (std::exchange(is_open_, true)) return;
    // With no keys there is a group even for no rows, so it counts one more than it has.
    if (form_.keys.empty())
      within_.state.add(records_, {1, 0, group_record::from(within_.state.find(records_)).bytes()});
    within_.state.each_batch({records_, past(records_)}, [&](const circuit_state::entries& found) {
      arena memory;
      touched_groups groups{calls_, memory};
      for (const auto& [key, entry] : found) groups.add(key.substr(records_.size()), entry);
      settle(groups);
    });
  }

private:
  /// One call's share of a batch.
  struct share {
    selection rows;
    std::span<const column_view> args;
    std::span<const column_view> order;
    std::unique_ptr<running_totals> totals;  ///< Of each row alone.
  };

  share share_of(const kept_call& kept, selection rows) {
    const auto& call = kept.call;
    share made{call.only_if ? keep_true({&call.only_if, 1}, lane_, rows) : rows};
    if (made.rows.empty()) return made;
    made.args = evaluate_each(call.args, lane_, made.rows);
    made.order = evaluate_each(kept.order, lane_, made.rows, &sort_key::key);
    if (!call.callee->has(counts_nulls))
      made.rows = keep_if(made.rows, lane_.scratch,
                          [&](std::uint32_t row) { return !made.args[0][row].is_null(); });
    if (!kept.has_totals()) return made;
    made.totals = start_totals(*call.callee, totals_memory_);
    made.totals->resize(rows.back() + 1);
    placed(call.place,
           [&] { made.totals->add(made.rows, first_rows(batch_rows).data(), made.args); });
    return made;
  }

  void add(std::span<const change> batch, selection rows, touched_groups& groups) {
    std::span<const column_view> keys;
    std::vector<share> shares;
    without_failures(
        rows, [&](std::uint32_t row) { return batch[row].weight; },
        [&](selection sound) {
          keys = evaluate_each(form_.keys, lane_, sound, &definition::tree);
          shares.clear();
          for (const auto& kept : calls_) shares.push_back(share_of(kept, sound));
        });
    if (rows.empty()) return;
    std::vector<std::string> key_of(batch.size());
    std::vector<std::size_t> group_of(batch.size());
    for (const auto row : rows) {
      for (const auto part : keys) append_group(key_of[row], part[row]);
      const auto known = groups.numbers.find(key_of[row]);
      const auto group = group_of[row] =
          known != groups.numbers.end()
              ? known->second
              : groups.add(key_of[row], within_.state.find(records_ + key_of[row]));
      if (groups.records[group].keys.empty()) groups.records[group].keys = values_in(keys, row);
      groups.changes[group] += batch[row].weight;
    }
    for (std::size_t i = 0; i < calls_.size(); ++i)
      for (const auto row : shares[i].rows) {
        const auto weight = batch[row].weight;
        if (!calls_[i].has_totals())
          add_to_bag(calls_[i], key_of[row], shares[i], row, weight);
        else if (calls_[i].call.distinct)
          add_distinct(calls_[i], key_of[row], shares[i], row, weight, *groups.totals[i],
                       group_of[row]);
        else
          groups.totals[i]->add_times(group_of[row], *shares[i].totals, row, weight);
      }
  }

  static std::string values_in(std::span<const column_view> views, std::uint32_t row) {
    std::string bytes;
    for (const auto view : views) append_value(bytes, view[row]);
    return bytes;
  }

  void add_to_bag(const kept_call& kept, const std::string& group, const share& given,
                  std::uint32_t row, std::int64_t weight) const {
    auto place = kept.prefix + group;
    for (std::size_t i = 0; i < kept.order.size(); ++i)
      append_order(place, given.order[i][row], kept.order[i]);
    within_.state.add(key_of_row(std::move(place), values_in(given.args, row)), {weight});
  }

  // 1 and 1.0 are one value, so the totals lose the share of the one that they took.
  void add_distinct(const kept_call& kept, const std::string& group, const share& given,
                    std::uint32_t row, std::int64_t weight, running_totals& totals,
                    std::size_t number) const {
    auto key = kept.prefix + group;
    for (const auto view : given.args) append_group(key, view[row]);
    const auto before = within_.state.find(key);
    state_entry change{weight};
    if (before.weight == 0) {
      given.totals->save(row, change.value);
      totals.add_times(number, *given.totals, row, 1);
    } else if (before.weight + weight == 0) {
      std::string_view taken = before.value;
      given.totals->load(row, taken);
      totals.add_times(number, *given.totals, row, -1);
    }
    within_.state.add(std::move(key), change);
  }

  void settle(touched_groups& groups) {
    std::vector<change> rows;
    for (const auto& [key, number] : groups.numbers) {
      auto& record = groups.records[number];
      if (record.row) rows.push_back({*std::exchange(record.row, std::nullopt), -1});
      if (!record.failure.empty()) fail(std::exchange(record.failure, {}), -1);
      if (is_open_ && record.rows + groups.changes[number] > 0)
        record.failure = failure_of([&] { record.row = render(key, number, groups); }).value_or("");
      if (record.row) rows.push_back({*record.row, 1});
      if (!record.failure.empty()) fail(record.failure, 1);
      record.totals.clear();
      for (const auto& each : groups.totals)
        if (each) each->save(number, record.totals);
      within_.state.add(records_ + key, {groups.changes[number], 0, record.bytes()});
    }
    for (auto& [row, weight] : rows) emit(std::move(row), weight);
  }

  std::string render(const std::string& key, std::size_t number, const touched_groups& groups) {
    const arena::scope passing{lane_.scratch};
    const auto set = [&](column_id id, value result) {
      lane_.columns[id] = {&(*lane_.scratch.allocate<value>(1) = result)};
    };
    std::string_view rest = groups.records[number].keys;
    for (const auto& each : form_.keys) set(each.id, take_value(rest, lane_.scratch));
    for (std::size_t i = 0; i < calls_.size(); ++i)
      set(calls_[i].call.id, placed(calls_[i].call.place, [&] {
            return groups.totals[i] ? groups.totals[i]->result(number, lane_.scratch)
                                    : result_of_bag(calls_[i], calls_[i].prefix + key);
          }));
    return encode(at_.outputs, 0);
  }

  value result_of_bag(const kept_call& kept, const std::string& bag) {
    const auto& call = kept.call;
    arena memory{&within_.running.budget};
    const auto state = call.callee->start(memory);
    state->resize(1);
    key_table seen{call.args.size(), &within_.running.budget};
    std::vector<value> args(call.args.size());
    std::vector<column_view> views;
    views.reserve(args.size());
    for (const auto& one : args) views.push_back({&one});
    const auto take = [&](const circuit_state::entries& found) {
      for (const auto& [key, entry] : found) {
        const arena::scope passing{lane_.scratch};
        auto rest = row_in(key);
        for (auto& one : args) one = take_value(rest, lane_.scratch);
        auto copies = kept.takes_first ? 1 : entry.weight;
        if (call.distinct) copies = std::ssize(seen.add_new(views, first_rows(1), lane_.scratch));
        for (; copies > 0; --copies) state->add(first_rows(1), &only_group, views);
      }
    };
    if (kept.takes_first)
      take(within_.state.read({bag, past(bag)}, 1));
    else
      within_.state.each_batch({bag, past(bag)}, take);
    return state->result(0, memory).kept_in(lane_.scratch);
  }

  const aggregate& form_ = *at_.as<aggregate>();
  std::string records_ = prefix_ + '\0';
  std::vector<kept_call> calls_;
  arena totals_memory_;
};

}  // namespace

std::unique_ptr<stage> make_aggregate(workspace& within, const node& at) {
  return std::make_unique<aggregate_stage>(within, at);
}

}  // namespace millrace::relational::dataflow
