#include "engine/query/executor/ordered_rows.hpp"

#include <numeric>

#include "engine/query/executor/operators.hpp"
#include "engine/query/executor/sorter.hpp"

namespace millrace::relational {
namespace {

// Keeps each group's rows, and gives them to the aggregate once they can be sorted.
class ordered_rows final : public accumulators {
public:
  ordered_rows(const aggregate_call& call, run& in, arena& memory)
      : call_{call}, run_{in}, memory_{memory}, width_{call.args.size() + call.order.size()} {}

  void resize(std::size_t groups) override {
    if (groups > groups_.size())
      memory_.charge(2 * (groups - groups_.size()) * sizeof(std::vector<value>));
    groups_.resize(groups);
  }

  void reset(std::size_t group) override { groups_[group].clear(); }

  void add(selection rows, const std::uint32_t* group_of,
           std::span<const column_view> args) override {
    for (const auto row : rows) {
      auto& values = groups_[group_of[row]];
      const auto before = values.capacity();
      for (const auto view : args) values.push_back(view[row].kept_in(memory_));
      if (values.capacity() > before) memory_.charge((values.capacity() - before) * sizeof(value));
    }
  }

  void merge(std::size_t group, const accumulators& from, std::size_t other) override {
    const auto& later = static_cast<const ordered_rows&>(from).groups_[other];
    groups_[group].insert(groups_[group].end(), later.begin(), later.end());
  }

  value result(std::size_t group, arena& memory) const override {
    static constexpr std::uint32_t only_group = 0;
    const auto& values = groups_[group];
    arena own{&run_.budget};
    const auto state = call_.callee->start(own);
    state->resize(1);
    std::vector<column_view> args(call_.args.size());
    for (const auto first : starts_in_order(values)) {
      for (std::size_t i = 0; i < args.size(); ++i) args[i] = {&values[first + i]};
      state->add(first_rows(1), &only_group, args);
    }
    return state->result(0, own).kept_in(memory);
  }

private:
  std::vector<std::size_t> starts_in_order(std::span<const value> values) const {
    constexpr std::size_t comparisons_between_interrupts = 4096;
    std::vector<std::size_t> starts;
    for (std::size_t first = 0; first < values.size(); first += width_) starts.push_back(first);
    const auto keys = values.subspan(std::min(values.size(), call_.args.size()));
    std::size_t comparisons = 0;
    std::ranges::stable_sort(starts, [&](std::size_t a, std::size_t b) {
      if (++comparisons % comparisons_between_interrupts == 0) run_.interrupt();
      for (std::size_t i = 0; i < call_.order.size(); ++i)
        if (const int order = compare_as(call_.order[i], keys[a + i], keys[b + i]); order != 0)
          return order < 0;
      return false;
    });
    return starts;
  }

  const aggregate_call& call_;
  run& run_;
  arena& memory_;
  std::size_t width_;
  std::vector<std::vector<value>> groups_;
};

}  // namespace

std::unique_ptr<accumulators> start_call(const aggregate_call& call, run& in, arena& memory) {
  if (call.order.empty()) return call.callee->start(memory);
  return std::make_unique<ordered_rows>(call, in, memory);
}

std::vector<expr> inputs_of(const aggregate_call& call) {
  auto trees = call.args;
  for (const auto& key : call.order) trees.push_back(key.key);
  return trees;
}

}  // namespace millrace::relational
