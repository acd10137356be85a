#include "engine/query/phrase.hpp"

#include <algorithm>
#include <deque>

#include <fmt/format.h>

#include "engine/query/evaluate.hpp"
#include "engine/query/order.hpp"

namespace millrace::query {
namespace {

bool each_unpacked(const for_binding& loop, frame& run, sink out) {
  return each(*loop.source, run, [&](const item& next) {
    if (!loop.unpacks || !next->is_array()) return out(next);
    return std::ranges::all_of(next->get_array(), [&](const json::value& element) {
      run.tick();
      return out(next.part(element));
    });
  });
}

bool each_window(const for_binding& loop, frame& run, function_ref<bool(const slot_value&)> out) {
  const window& shape = *loop.windows;
  std::deque<item> open;
  lease cost{run.memory()};
  std::size_t paid = 0;
  std::size_t to_skip = 0;
  const auto emit = [&] {
    auto items = std::make_shared<sequence>(run.memory());
    for (const auto& held : open) items->push_back(held);
    run.tick(open.size());
    const auto dropped = std::min(shape.step, open.size());
    open.erase(open.begin(), open.begin() + static_cast<std::ptrdiff_t>(dropped));
    to_skip = shape.step - dropped;
    return out(std::move(items));
  };
  const bool finished = each_unpacked(loop, run, [&](const item& next) {
    if (to_skip > 0) {
      --to_skip;
      run.step(*loop.source);  // Otherwise a huge step over a $range would be free.
      return true;
    }
    for (; paid <= open.size(); ++paid) cost.add(sizeof(item));
    open.push_back(next);
    return open.size() < shape.size || emit();
  });
  if (!finished) return false;
  while (!shape.sliding && !open.empty())
    if (!emit()) return false;
  return true;
}

bool finish_tuple(const phrase& clauses, frame& run, tuple_sink visit) {
  for (const auto& let : clauses.lets) run.set(let.slot, bound_value(*let.value, run));
  for (const auto& assertion : clauses.assertions)
    each(*assertion, run, [](const item&) { return true; });
  return (clauses.where && !truth(*clauses.where, run)) || visit();
}

bool bind_from(std::size_t level, const phrase& clauses, frame& run, tuple_sink visit) {
  if (level == clauses.fors.size()) return finish_tuple(clauses, run, visit);
  const auto& loop = clauses.fors[level];
  std::int64_t position = 0;
  const auto bind = [&](const auto& value) {
    run.set(loop.slot, value);
    if (loop.position) run.set(*loop.position, item::integer(position));
    ++position;
    return bind_from(level + 1, clauses, run, visit);
  };
  if (!(loop.windows ? each_window(loop, run, bind) : each_unpacked(loop, run, bind))) return false;
  if (position > 0 || !loop.allowing_empty) return true;
  position = -1;
  return bind(item{});
}

// Visits the tuples that reach `$return`.
bool each_final_tuple(const phrase& clauses, std::size_t wanted, frame& run, tuple_sink visit) {
  std::int64_t number = 0;
  const auto numbered = [&] {
    if (clauses.counter) run.set(*clauses.counter, item::integer(number++));
    return visit();
  };
  const auto unsorted = [&](tuple_sink next) {
    return clauses.group ? each_group(clauses, run, next) : each_tuple(clauses, run, next);
  };
  if (clauses.order.empty()) return unsorted(numbered);
  return each_sorted(clauses, unsorted, wanted, run, numbered);
}

void check_length(std::size_t length, const node& at, const frame& run) {
  if (const auto most = run.limits().sequence_items; most && length > *most)
    fail(errc::query_limit,
         fmt::format("a phrase may yield at most {} items; narrow it with $where", *most),
         at.doc_path);
}

bool run_fold(const node& what, const phrase& clauses, frame& run, sink out) {
  const auto accumulate = [&](const node& next) {
    auto value = bound_value(next, run);
    if (const auto* several = std::get_if<std::shared_ptr<const sequence>>(&value))
      check_length((*several)->size(), what, run);
    run.set(clauses.fold->slot, std::move(value));
    return true;
  };
  accumulate(*clauses.fold->value);
  each_final_tuple(clauses, SIZE_MAX, run, [&] { return accumulate(*clauses.result); });
  return each_held(run.get(clauses.fold->slot), run, out);
}

}  // namespace

bool each_tuple(const phrase& clauses, frame& run, tuple_sink visit) {
  return bind_from(0, clauses, run, visit);
}

bool each_tuple_of(const phrase& clauses, const scan& driver, const item& document, frame& run,
                   tuple_sink visit) {
  return run.with_document(driver, document, [&] { return each_tuple(clauses, run, visit); });
}

bool run_phrase(const node& what, std::size_t wanted, frame& run, sink out) {
  const auto& clauses = *what.as<phrase>();
  if (clauses.fold) return run_fold(what, clauses, run, out);
  std::size_t length = 0;
  const auto counted = [&](const item& next) {
    check_length(++length, what, run);
    return out(next);
  };
  return each_final_tuple(clauses, wanted, run,
                          [&] { return each(*clauses.result, run, counted); });
}

}  // namespace millrace::query
