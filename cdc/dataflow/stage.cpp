#include "cdc/dataflow/stage.hpp"

#include "engine/bytes.hpp"
#include "engine/json/writer.hpp"

namespace millrace::relational::dataflow {

void net(std::vector<change>& rows) {
  std::ranges::sort(rows, {}, &change::row);
  for (std::size_t i = 1; i < rows.size(); ++i)
    if (rows[i].row == rows[i - 1].row) rows[i].weight += std::exchange(rows[i - 1].weight, 0);
  std::erase_if(rows, [](const change& one) { return one.weight == 0; });
  std::ranges::stable_partition(rows, [](const change& one) { return one.weight < 0; });
}

std::optional<std::string> failure_of(function_ref<void()> work) {
  try {
    work();
    return std::nullopt;
  } catch (const error& failure) {
    const bool is_unstorable =
        failure.code() == errc::limit_exceeded || failure.code() == errc::bad_json;
    if (!failure.id().starts_with("JQ") && !is_unstorable) throw;
    return to_json(failure.to_object());
  }
}

node over(const node& at, node input) {
  node made{.form = at.form, .outputs = at.outputs};
  made.inputs.push_back(std::move(input));
  return made;
}

stage::stage(workspace& within, const node& at) : within_{within}, at_{at} {
  append_varint(prefix_, ++within.stages);
}

void stage::emit(std::string row, std::int64_t weight) {
  constexpr std::size_t most = 16 * std::size_t{batch_rows};
  emitted_.push_back({std::move(row), weight});
  if (emitted_.size() >= most) flush();
}

void stage::flush() {
  within_.step.make_room();
  auto rows = std::exchange(emitted_, {});
  net(rows);
  if (rows.empty()) return;
  for (const auto& [reader, input] : readers_) {
    reader->push(input, rows);
    reader->flush();
  }
}

void stage::fail(const std::string& failure, std::int64_t weight) const {
  const auto key = std::string{'\0', 'f'} + failure;
  within_.state.add(key, {weight});
  within_.step.set_failure(failure, within_.state.find(key).weight > 0);
}

selection stage::load(std::span<const column_id> ids, std::size_t count,
                      function_ref<std::string_view(std::size_t)> row_at) {
  auto* values = lane_.scratch.allocate<value>(count * ids.size());
  for (std::size_t row = 0; row < count; ++row) {
    auto rest = row_at(row);
    for (std::size_t i = 0; i < ids.size(); ++i)
      values[i * count + row] = take_value(rest, lane_.scratch);
  }
  for (std::size_t i = 0; i < ids.size(); ++i) lane_.columns[ids[i]] = {values + i * count};
  return first_rows(count);
}

selection stage::load(std::span<const column_id> ids, const circuit_state::entries& bag) {
  return load(ids, bag.size(), [&](std::size_t row) { return row_in(bag[row].first); });
}

void stage::each_batch(std::span<const column_id> ids, std::span<const change> rows,
                       function_ref<void(std::span<const change>, selection)> visit) {
  while (!rows.empty()) {
    const arena::scope passing{lane_.scratch};
    const auto batch = rows.first(std::min<std::size_t>(batch_rows, rows.size()));
    rows = rows.subspan(batch.size());
    visit(batch, load(ids, batch.size(),
                      [&](std::size_t row) -> std::string_view { return batch[row].row; }));
  }
}

std::string stage::encode(std::span<const column_id> ids, std::uint32_t row) const {
  std::string bytes;
  for (const auto id : ids) append_value(bytes, lane_.columns[id][row]);
  return bytes;
}

void stage::without_failures(selection& rows, weight_lookup weight_of,
                             function_ref<void(selection)> work) {
  set_failures_aside(rows, work, [&](std::uint32_t row, const std::string& failure) {
    fail(failure, weight_of(row));
  });
}

void stage::set_failures_aside(selection& rows, function_ref<void(selection)> work,
                               function_ref<void(std::uint32_t, const std::string&)> failed) {
  if (rows.empty() || !failure_of([&] { work(rows); })) return;
  rows = keep_if(rows, lane_.scratch, [&](std::uint32_t row) {
    const arena::scope trial{lane_.scratch};
    const auto failure = failure_of([&] { work({&row, 1}); });
    if (failure) failed(row, *failure);
    return !failure;
  });
  if (!rows.empty()) work(rows);
}

node stage::given_rows(std::span<const column_id> ids) const {
  reference read{within_.planned.given_rows};
  for (column_id place = 0; const auto id : ids) read.columns.push_back({place++, id});
  return {.form = std::move(read), .outputs = {ids.begin(), ids.end()}};
}

void stage::execute_on(const node& root, std::shared_ptr<const row_store> rows,
                       function_ref<void(selection)> take) {
  within_.running.set_working(within_.planned.given_rows, std::move(rows));
  const auto send = [&](lane& /*on*/, selection batch) {
    take(batch);
    return true;
  };
  produce(root, lane_, {send, sink::appetite::all});
}

}  // namespace millrace::relational::dataflow
