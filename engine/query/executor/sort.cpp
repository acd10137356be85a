// ORDER BY, LIMIT and OFFSET.
#include "engine/query/executor/operators.hpp"
#include "engine/query/executor/sorter.hpp"

namespace millrace::relational {
namespace {

// As in SQLite, a negative count is as none.
std::size_t count_of(const expr& given, lane& in, std::size_t otherwise) {
  const auto count = given ? constant_of(*given, in).bits() : -1;
  return count < 0 ? otherwise : static_cast<std::size_t>(count);
}

// Whether no row after one with the first key `latest` can come before `cutoff`.
bool has_passed(const sort& form, value latest, value cutoff) {
  if (!form.presorted_within || compare_as(form.keys[0], latest, cutoff) <= 0) return false;
  if (*form.presorted_within == 0 || latest.is_null() || cutoff.is_null()) return true;
  return latest.is_time() && cutoff.is_time() &&
         std::abs(latest.bits() - cutoff.bits()) > *form.presorted_within;
}

bool send_sorted(const sort& form, const node& at, std::size_t wanted, lane& in, sink out) {
  const auto keys = form.keys.size();
  sorter rows{in.owner, at, form.keys, keys + at.outputs.size(), wanted};
  std::vector<column_view> views;
  const auto add = [&](lane& on, selection batch) {
    views.clear();
    for (const auto& key : form.keys) views.push_back(evaluate(*key.key, on, batch));
    for (const auto id : at.outputs) views.push_back(on.columns[id]);
    rows.add(views, batch, on.scratch);
    const auto cutoff = rows.cutoff();
    return !cutoff || !has_passed(form, views[0][batch.back()], *cutoff);
  };
  produce(at.inputs[0], in,
          {add, form.presorted_within ? sink::appetite::some : sink::appetite::all});
  return rows.drain([&](std::span<const column_view> sorted, selection batch) {
    const arena::scope passing{in.scratch};
    in.bind(at.outputs, sorted.subspan(keys));
    return out.take(in, batch);
  });
}

}  // namespace

bool execute(const sort& form, const node& at, lane& in, sink out) {
  constexpr std::size_t no_limit = INT64_MAX;
  auto to_skip = count_of(form.offset, in, 0);
  auto to_give = count_of(form.limit, in, no_limit);
  if (to_give == 0) return true;
  bool more = true;
  const auto cut = [&](lane& on, selection rows) {
    const auto skipped = std::min(to_skip, rows.size());
    rows = rows.subspan(skipped, std::min(to_give, rows.size() - skipped));
    to_skip -= skipped;
    to_give -= rows.size();
    more = rows.empty() || out.take(on, rows);
    return more && to_give > 0;
  };
  if (form.keys.empty())
    produce(at.inputs[0], in, {cut});
  else
    send_sorted(form, at, to_skip + to_give, in, {cut});
  return more;
}

}  // namespace millrace::relational
