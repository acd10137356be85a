#include "cdc/view/operators.hpp"

#include <fmt/format.h>

#include "cdc/view/row.hpp"
#include "engine/json/sort_key.hpp"
#include "engine/json/writer.hpp"
#include "engine/query/aggregate.hpp"
#include "engine/query/evaluate.hpp"
#include "engine/query/phrase.hpp"
#include "engine/sqlite/jsonb.hpp"

namespace millrace {
namespace {

constexpr std::size_t bytes_per_entry = 160;

// Orders tuples as a scan meets them.
std::string key_in(key_space space, const tuple_origin& from) {
  std::string key{static_cast<char>(space)};
  for (const json::value part : {from.rowid, from.ordinal}) append_sort_key(key, &part);
  return key;
}

error blame(const tuple_origin& from, const error& failure) {
  auto details = failure.details();
  details.collection = from.input.collection;
  details.key = from.key;
  return {failure.code(),
          fmt::format("the view fails on the document {} of \"{}\": {}", excerpt(from.key),
                      from.input.collection, failure.reason()),
          std::move(details)};
}

void set_row(view_delta& delta, std::string key, std::optional<view_row> row) {
  const auto size = row ? row->items.size() : 0;
  const bool is_new = delta.rows.insert_or_assign(std::move(key), std::move(row)).second;
  delta.bytes += size + (is_new ? bytes_per_entry : 0);
}

void set_failure(view_delta& delta, key_space space, const tuple_origin& from, std::int64_t weight,
                 const error& failure) {
  set_row(delta, key_in(space, from),
          weight > 0 ? std::optional{failed_row(blame(from, failure))} : std::nullopt);
}

class projection final : public weighted_operator {
public:
  projection(const view_plan& plan, query::frame& run, view_delta& delta)
      : plan_{plan}, run_{run}, delta_{delta} {}

  void push(const tuple_origin& from, std::int64_t weight) override {
    std::optional<view_row> row;
    if (weight > 0)
      row = render_row(plan_, run_, [&](const error& failure) { return blame(from, failure); });
    set_row(delta_, key_in(key_space::tuple, from), std::move(row));
  }

  void fail(const tuple_origin& from, std::int64_t weight, const error& failure) override {
    set_failure(delta_, key_space::tuple, from, weight, failure);
  }

private:
  const view_plan& plan_;
  query::frame& run_;
  view_delta& delta_;
};

class aggregation final : public weighted_operator {
public:
  aggregation(const view_plan& plan, query::frame& run, view_delta& delta)
      : plan_{plan}, run_{run}, delta_{delta}, keys_(plan.keys.size()) {}

  void push(const tuple_origin& from, std::int64_t weight) override {
    auto& group = group_of_tuple();
    group.tuples += weight;
    for (const auto index : from.input.aggregates) {
      auto& into = group.aggregates[index];
      try {
        feed(plan_.aggregates[index], weight, into);
      } catch (const error& failure) {
        add_term(into.failures, key_in(key_space::failure, from), weight,
                 error_text(blame(from, failure)));
      }
    }
  }

  void fail(const tuple_origin& from, std::int64_t weight, const error& failure) override {
    set_failure(delta_, key_space::failure, from, weight, failure);
  }

private:
  group_delta& group_of_tuple() {
    key_.assign(1, static_cast<char>(key_space::group));
    for (std::size_t i = 0; i < keys_.size(); ++i) {
      keys_[i] = single(*plan_.keys[i].value, run_);
      append_sort_key(key_, keys_[i].get());
    }
    const auto [found, is_new] = delta_.groups.try_emplace(key_);
    auto& group = found->second;
    if (is_new) {
      for (const auto& key : keys_) group.keys.push_back(key ? std::optional{*key} : std::nullopt);
      group.aggregates.resize(plan_.aggregates.size());
      delta_.bytes += 2 * key_.size() + bytes_per_entry * (1 + group.aggregates.size());
    }
    return group;
  }

  void feed(const view_aggregate& aggregate, std::int64_t weight, aggregate_delta& into) {
    each(*aggregate.argument, run_, [&](const query::item& next) {
      if (aggregate.ranks()) {
        check_extreme(*next, *aggregate.argument);
        std::string term;
        append_sort_key(term, next.get());
        add_term(into.values, std::move(term), weight, scalar_text(*next));
      } else if (aggregate.computes != view_aggregate::function::count) {
        check_summand(*next, *aggregate.argument);
        into.sum.add(*next, weight);
      }
      into.count += weight;
      return true;
    });
  }

  void add_term(multiset_delta& terms, std::string term, std::int64_t weight, std::string value) {
    const auto [found, is_new] = terms.try_emplace(std::move(term));
    if (is_new) delta_.bytes += bytes_per_entry + 2 * value.size();
    found->second.weight += weight;
    if (weight > 0) found->second.value = std::move(value);
  }

  const view_plan& plan_;
  query::frame& run_;
  view_delta& delta_;
  std::vector<query::item> keys_;  // Of the tuple in hand, as is `key_`.
  std::string key_;
};

}  // namespace

std::unique_ptr<weighted_operator> make_output(const view_plan& plan, query::frame& run,
                                               view_delta& delta) {
  if (plan.grouped) return std::make_unique<aggregation>(plan, run, delta);
  return std::make_unique<projection>(plan, run, delta);
}

void push_document(tuple_origin from, std::string_view image, std::int64_t weight,
                   query::frame& run, weighted_operator& next) {
  try {
    const auto document = run.own(jsonb::decode(image), image.size());
    each_tuple_of(*from.input.phrase->as<query::phrase>(), *from.input.driver, document, run, [&] {
      next.push(from, weight);
      ++from.ordinal;
      return true;
    });
  } catch (const error& failure) {
    next.fail(from, weight, failure);
  }
}

}  // namespace millrace
