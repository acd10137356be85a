#include "engine/query/order.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "engine/json/number.hpp"
#include "engine/json/sort_key.hpp"
#include "engine/json/writer.hpp"
#include "engine/query/evaluate.hpp"

namespace millrace::query {
namespace {

std::weak_ordering order_numbers(const json::value& a, const json::value& b) {
  const auto order = compare_numbers(a, b);
  if (order < 0) return std::weak_ordering::less;
  if (order > 0) return std::weak_ordering::greater;
  if (order == 0) return std::weak_ordering::equivalent;
  return std::isnan(exact_value(b)) <=> std::isnan(exact_value(a));
}

std::weak_ordering order_strings(const order_spec& spec, std::string_view a, std::string_view b) {
  if (!spec.collation) return a <=> b;
  try {
    return spec.collation(a, b) <=> 0;
  } catch (const std::exception& failure) {
    fail(errc::query_function_threw, fmt::format("the collation failed: {}", failure.what()),
         spec.doc_path);
  }
}

std::weak_ordering ascending(const order_spec& spec, const json::value* a, const json::value* b) {
  if (a == nullptr || b == nullptr)
    return spec.empty_greatest ? (a == nullptr) <=> (b == nullptr)
                               : (a != nullptr) <=> (b != nullptr);
  if (a->is_number() && b->is_number()) return order_numbers(*a, *b);
  if (a->is_string() && b->is_string())
    return order_strings(spec, a->get_string(), b->get_string());
  if (spec.mode == order_mode::strict)
    fail(errc::query_incomparable,
         fmt::format(
             "cannot order {0} against {1}; make every key a string with {{\"$string\": {2}}}, "
             "or a number with {{\"$number\": {2}}}",
             excerpt(*a), excerpt(*b), spelling(*spec.key)),
         spec.doc_path);
  std::string left;
  std::string right;
  append_sort_key(left, a);
  append_sort_key(right, b);
  return left <=> right;
}

// Keeps the first `most` tuples in order. Rows lie side by side in flat vectors, and once there are
// `most` of them `ranks_` is a heap with the last in order on top.
class sorter {
public:
  sorter(const phrase& clauses, std::size_t most, frame& run)
      : clauses_{clauses}, most_{most}, run_{run}, cost_{run.memory()} {
    spare_ = new_row();
  }

  void add_tuple() {
    read_keys();
    const bool full = ranks_.size() == most_;
    if (full && (most_ == 0 || !before(spare_, ranks_.front()))) return;
    if (most_ != SIZE_MAX && !yields()) return;
    for (std::size_t i = 0; i < clauses_.carried.size(); ++i)
      carried(spare_)[i] = run_.get(clauses_.carried[i]);
    if (full) {
      std::ranges::pop_heap(ranks_, by_order{this});
      std::swap(ranks_.back(), spare_);
      std::ranges::push_heap(ranks_, by_order{this});
    } else {
      ranks_.push_back(std::exchange(spare_, new_row()));
      if (ranks_.size() == most_) std::ranges::make_heap(ranks_, by_order{this});
    }
  }

  bool each(tuple_sink visit) {
    // A merge sort stays within bounds even if a collation is inconsistent.
    std::ranges::stable_sort(ranks_, by_order{this});
    return std::ranges::all_of(ranks_, [&](std::size_t row) {
      for (std::size_t i = 0; i < clauses_.carried.size(); ++i)
        run_.set(clauses_.carried[i], std::move(carried(row)[i]));
      return visit();
    });
  }

private:
  struct by_order {
    sorter* rows;
    bool operator()(std::size_t a, std::size_t b) const { return rows->before(a, b); }
  };

  std::span<item> keys(std::size_t row) {
    return std::span{keys_}.subspan(row * clauses_.order.size(), clauses_.order.size());
  }

  std::span<slot_value> carried(std::size_t row) {
    return std::span{carried_}.subspan(row * clauses_.carried.size(), clauses_.carried.size());
  }

  std::size_t new_row() {
    cost_.add(2 * (clauses_.order.size() * sizeof(item) +
                   clauses_.carried.size() * sizeof(slot_value) + 2 * sizeof(std::size_t)));
    keys_.resize(keys_.size() + clauses_.order.size());
    carried_.resize(carried_.size() + clauses_.carried.size());
    arrivals_.push_back(0);
    return arrivals_.size() - 1;
  }

  void read_keys() {
    const auto row = keys(spare_);
    for (std::size_t i = 0; i < row.size(); ++i) row[i] = order_key(clauses_.order[i], run_);
    arrivals_[spare_] = arrived_++;
    // A full sort would meet any mix of kinds in the major key, so a window must as well.
    if (!sample_) sample_ = row[0];
    if (row[0] && row[0]->is_string() != sample_->is_string())
      (void)compare_keys(clauses_.order[0], sample_.get(), row[0].get());
  }

  bool before(std::size_t a, std::size_t b) {
    for (const auto& key : keys(a))
      if (key) run_.tick_over(*key);
    run_.tick();
    const auto order = compare_keys(clauses_.order, keys(a), keys(b));
    return order != 0 ? order < 0 : arrivals_[a] < arrivals_[b];
  }

  // A tuple with no result must not take a place in the window. One that fails keeps its place, and
  // fails again if it is reached.
  bool yields() {
    try {
      return clauses_.result->count == cardinality::one || exists(*clauses_.result, run_);
    } catch (const error& failure) {
      if (!is_data_error(failure)) throw;
      return true;
    }
  }

  const phrase& clauses_;
  std::size_t most_;
  frame& run_;
  lease cost_;
  std::vector<item> keys_;
  std::vector<slot_value> carried_;
  std::vector<std::size_t> arrivals_;
  std::vector<std::size_t> ranks_;
  std::size_t spare_ = 0;  // The row for the tuple in hand.
  std::size_t arrived_ = 0;
  item sample_;
};

}  // namespace

item order_key(const order_spec& spec, frame& run) {
  auto [key, more] = first_of(*spec.key, run);
  if (more)
    fail(errc::query_incomparable,
         fmt::format("a sort key has several values; pick one, as {{\"$min\": {}}} does",
                     spelling(*spec.key)),
         spec.doc_path);
  if (!key || key->is_number() || key->is_string()) return std::move(key);
  if (spec.mode == order_mode::sql) {
    if (key->is_bool()) return item::integer(key->get_bool() ? 1 : 0);
    return key->is_null() ? item{} : std::move(key);
  }
  const auto written = spelling(*spec.key);
  const auto remedy =
      key->is_null()
          ? fmt::format(
                R"(to sort nulls as missing values, order by {{"$if": [{{"$ne": [{0}, null]}}, {0}]}})",
                written)
      : key->is_bool() ? fmt::format(R"(order by {{"$number": {}}})", written)
                       : "order by something inside it";
  fail(errc::query_incomparable,
       fmt::format("a sort key is a number or a string, but this one is {}; {}", excerpt(*key),
                   remedy),
       spec.doc_path);
}

std::weak_ordering compare_keys(const order_spec& spec, const json::value* a,
                                const json::value* b) {
  return spec.descending ? ascending(spec, b, a) : ascending(spec, a, b);
}

std::weak_ordering compare_keys(std::span<const order_spec> specs, std::span<const item> a,
                                std::span<const item> b) {
  for (std::size_t i = 0; i < specs.size(); ++i)
    if (const auto order = compare_keys(specs[i], a[i].get(), b[i].get()); order != 0) return order;
  return std::weak_ordering::equivalent;
}

bool each_sorted(const phrase& clauses, function_ref<bool(tuple_sink)> unsorted, std::size_t wanted,
                 frame& run, tuple_sink visit) {
  // With `$count`, whether a tuple yields anything may depend on its place.
  const bool windowed = !clauses.counter || clauses.result->count == cardinality::one;
  sorter rows{clauses, windowed ? wanted : SIZE_MAX, run};
  unsorted([&] {
    rows.add_tuple();
    return true;
  });
  return rows.each(visit);
}

}  // namespace millrace::query
