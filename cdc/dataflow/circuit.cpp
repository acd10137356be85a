#include "cdc/dataflow/circuit.hpp"

#include "cdc/dataflow/stage.hpp"
#include "engine/json/writer.hpp"
#include "engine/query/select/results.hpp"
#include "engine/query/values/json_form.hpp"
#include "engine/query/values/stored_numbers.hpp"

namespace millrace::relational::dataflow {
namespace {

std::string clock_key() {
  return {'\0', 'c'};
}

clock_reading clock_in(const state_entry& entry) {
  std::string_view rest = entry.value;
  const auto take = [&] { return timestamp{timestamp::duration{take_integer(rest)}}; };
  clock_reading read{rest.empty() ? timestamp{} : take()};
  if (!rest.empty()) read.due = take();
  return read;
}

void write_clock(circuit_state& state, const clock_reading& reading) {
  state_entry change{1 - state.find(clock_key()).weight};
  append_integer(change.value, reading.time.time_since_epoch().count());
  if (reading.due) append_integer(change.value, reading.due->time_since_epoch().count());
  state.add(clock_key(), change);
}

// A scan, or the one row of a SELECT with no FROM.
class leaf_stage final : public stage {
public:
  using stage::stage;

  void push(std::size_t /*input*/, std::span<const change> rows) override {
    for (const auto& [row, weight] : rows) emit(row, weight);
  }

  void open() override {
    if (at_.as<one_row>() != nullptr) emit("", 1);
  }
};

class result_stage final : public stage {
public:
  using stage::stage;

  void push(std::size_t /*input*/, std::span<const change> rows) override {
    const auto& planned = within_.planned;
    each_batch(at_.outputs, rows, [&](std::span<const change> batch, selection all) {
      for (const auto row : all) {
        named_row made;
        const auto failure = failure_of([&] {
          made = {to_json(as_json(lane_.columns[planned.name][row])),
                  to_document_json(result_row(lane_, row))};
        });
        if (failure)
          fail(*failure, batch[row].weight);
        else
          within_.step.set_row(
              lane_.columns[planned.order][row].bytes(),
              batch[row].weight > 0 ? std::optional{std::move(made)} : std::nullopt);
      }
    });
  }
};

/// The stages of a plan, each after those that feed it.
class wiring {
public:
  explicit wiring(workspace& within) : within_{within} {
    const auto& root = within.planned.tree.root;
    auto& last = build(root, nullptr);
    last.feed(*stages.emplace_back(std::make_unique<result_stage>(within, root)), 0);
  }

  std::vector<std::unique_ptr<stage>> stages;
  std::map<std::size_t, stage*> scans;  ///< By source.

private:
  stage& build(const node& at, const filter* above) {
    std::vector<const node*> inputs;
    inputs.reserve(at.inputs.size());
    for (const auto& input : at.inputs) inputs.push_back(&input);
    const filter* lowest = nullptr;
    std::unique_ptr<stage> made;
    if (takes_a_row_at_a_time(at)) {
      made = make_row_stage(within_, at, inputs[0]);
      for (const auto* link = &at; link != inputs[0]; link = link->inputs.data())
        lowest = link->as<filter>();
    } else {
      made = make_stage(at, above);
    }
    for (std::size_t i = 0; i < inputs.size(); ++i) build(*inputs[i], lowest).feed(*made, i);
    if (const auto* read = at.as<reference>()) shared(read->shared).feed(*made, 0);
    if (const auto* read = at.as<scan>()) scans[read->source] = made.get();
    return *stages.emplace_back(std::move(made));
  }

  std::unique_ptr<stage> make_stage(const node& at, const filter* above) const {
    if (at.as<reference>() != nullptr || at.as<union_all>() != nullptr)
      return make_renaming(within_, at);
    if (at.inputs.empty()) return std::make_unique<leaf_stage>(within_, at);
    if (at.as<join>() != nullptr) return make_join(within_, at);
    if (at.as<aggregate>() != nullptr) return make_aggregate(within_, at);
    if (at.as<project>() != nullptr) return make_timer(within_, at);
    return make_partitions(within_, at, above);
  }

  stage& shared(std::size_t which) {
    auto*& built = shared_[which];
    if (built == nullptr) built = &build(within_.planned.tree.shared[which].root, nullptr);
    return *built;
  }

  workspace& within_;
  std::map<std::size_t, stage*> shared_;
};

}  // namespace

clock_reading read_clock(const state_table& stored) {
  return clock_in(stored.find(clock_key()));
}

circuit::circuit(const circuit_plan& planned)
    : planned_{planned}, gathered_(planned.inputs.size()) {}

void circuit::add(std::size_t input, std::int64_t rowid, const json::value& key,
                  std::string_view image, std::int64_t weight) {
  gathered_[input].push_back({planned_.inputs[input].reader.read(rowid, key, image), weight});
  bytes_ += 2 * sizeof(change) + gathered_[input].back().row.size();
}

void circuit::run(const state_table& stored, state_changes& changed, std::size_t& changed_bytes,
                  const circuit_step& step) {
  circuit_state state{stored, changed, changed_bytes};
  const auto before = planned_.reads_clock ? clock_in(state.find(clock_key())) : clock_reading{};
  if (bytes_ == 0 && !step.ends_backfill && before.due.value_or(timestamp::max()) > step.now)
    return;
  auto inputs = std::exchange(gathered_, decltype(gathered_)(gathered_.size()));
  bytes_ = 0;

  const run_services services{{.interrupt = [] {}}};
  relational::run running{planned_.tree, stored.db(), {}, std::nullopt, services};
  workspace within{planned_, running, state, step, before.time};
  const wiring wired{within};
  const auto each_stage = [&](function_ref<void(stage&)> act) {
    for (const auto& one : wired.stages) {
      act(*one);
      one->flush();
    }
  };
  // A row that has left never comes back, even if the clock is set back.
  clock_reading after{std::max(before.time, step.now)};
  if (planned_.reads_clock) each_stage([&](stage& one) { one.tick(after.time); });
  // The last first, so that a left join finds its partners there already.
  for (auto i = inputs.size(); i-- > 0;) {
    net(inputs[i]);
    auto& entry = *wired.scans.at(planned_.inputs[i].source);
    entry.push(0, inputs[i]);
    entry.flush();
  }
  if (step.ends_backfill) each_stage([](stage& one) { one.open(); });
  if (!planned_.reads_clock) return;
  for (const auto& one : wired.stages)
    if (const auto due = one->due()) after.due = std::min(*due, after.due.value_or(*due));
  write_clock(state, after);
}

}  // namespace millrace::relational::dataflow
