#include "cdc/plain/operators.hpp"

#include <fmt/format.h>

#include "cdc/plain/row.hpp"
#include "engine/json/sort_key.hpp"
#include "engine/json/writer.hpp"
#include "engine/query/aggregate.hpp"
#include "engine/query/evaluate.hpp"

namespace millrace {
namespace {

constexpr std::size_t bytes_per_entry = 200;

std::string key_in(key_space space, const tuple_origin& from) {
  std::string key{static_cast<char>(space)};
  append_identity(key, from);
  return key;
}

// The key of its document, or a list of those of its documents.
json::value name_of(const tuple_origin& from) {
  json::array names;
  for (const auto& part : from) {
    if (part.ordinal == 0)
      names.push_back(part.key);
    else
      names.push_back(parse_json(item_name(to_json(part.key), part.ordinal)));
  }
  if (names.size() == 1) return std::move(names.front());
  return names;
}

// What both kinds of output share: the rows of single tuples, and blame for a failure.
class output : public weighted_operator {
protected:
  output(const view_plan& plan, query::frame& run, view_delta& delta)
      : plan_{plan}, run_{run}, delta_{delta} {}

  error blame(const tuple_origin& from, const error& failure) const {
    std::vector<std::string> documents;
    for (const auto& part : from)
      if (part.input)
        documents.push_back(
            fmt::format("{} of \"{}\"", excerpt(part.key), plan_.inputs[*part.input].collection));
    auto details = failure.details();
    details.collection = plan_.inputs[*from.front().input].collection;
    details.key = from.front().key;
    return {failure.code(),
            fmt::format("the query fails on the document {}: {}", fmt::join(documents, " with "),
                        failure.reason()),
            std::move(details)};
  }

  void set_row(std::string key, std::optional<view_row> row) {
    const auto size = row ? row->items.size() + row->sort.size() : 0;
    const bool is_new = delta_.rows.insert_or_assign(std::move(key), std::move(row)).second;
    delta_.bytes += size + (is_new ? bytes_per_entry : 0);
  }

  void set_failure(key_space space, const tuple_origin& from, std::int64_t weight,
                   const error& failure) {
    set_row(key_in(space, from),
            weight > 0 ? std::optional{failed_row(plan_, blame(from, failure))} : std::nullopt);
  }

  const view_plan& plan_;
  query::frame& run_;
  view_delta& delta_;
};

class projection final : public output {
public:
  projection(const view_plan& plan, query::frame& run, view_delta& delta)
      : output{plan, run, delta} {}

  void push(tuple_origin& from, std::int64_t weight) override {
    std::optional<view_row> row;
    if (weight > 0)
      row = render_row(plan_, run_, name_of(from),
                       [&](const error& failure) { return blame(from, failure); });
    set_row(key_in(key_space::tuple, from), std::move(row));
  }

  void fail(const tuple_origin& from, std::int64_t weight, const error& failure) override {
    set_failure(key_space::tuple, from, weight, failure);
  }
};

class aggregation final : public output {
public:
  aggregation(const view_plan& plan, query::frame& run, view_delta& delta)
      : output{plan, run, delta}, keys_(plan.keys.size()) {}

  void push(tuple_origin& from, std::int64_t weight) override {
    const auto& fed = plan_.inputs[*from.front().input].aggregates;
    if (plan_.skips_failures)  // A tuple is left out of every aggregate or of none.
      for (const auto index : fed) each_checked(plan_.aggregates[index], [](const json::value&) {});
    auto& group = group_of_tuple();
    group.tuples += weight;
    for (const auto index : fed) {
      auto& into = group.aggregates[index];
      try {
        feed(plan_.aggregates[index], weight, into);
      } catch (const error& failure) {
        add_term(into.failures, key_in(key_space::failure, from), weight > 0 ? 1 : -1,
                 weight > 0 ? error_text(blame(from, failure)) : "");
      }
    }
  }

  void fail(const tuple_origin& from, std::int64_t weight, const error& failure) override {
    set_failure(key_space::failure, from, weight, failure);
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
      for (const auto& key : keys_)
        group.keys.push_back(key ? std::optional{with_sorted_members(*key)} : std::nullopt);
      group.aggregates.resize(plan_.aggregates.size());
      delta_.bytes += 2 * key_.size() + bytes_per_entry * (1 + group.aggregates.size());
    }
    return group;
  }

  template <class Visit>
  void each_checked(const view_aggregate& aggregate, const Visit& visit) {
    each(*aggregate.argument, run_, [&](const query::item& next) {
      if (aggregate.ranks())
        check_extreme(*next, *aggregate.argument);
      else if (aggregate.computes != view_aggregate::function::count)
        check_summand(*next, *aggregate.argument);
      visit(*next);
      return true;
    });
  }

  void feed(const view_aggregate& aggregate, std::int64_t weight, aggregate_delta& into) {
    const bool only_counts = aggregate.computes == view_aggregate::function::count;
    each_checked(aggregate, [&](const json::value& value) {
      if (weight == kept_weight && !aggregate.ranks()) return;
      if (aggregate.keeps_values()) {
        std::string term;
        const json::value number = value.is_bool() && value.get_bool() ? 1 : 0;
        append_sort_key(term, aggregate.sql && value.is_bool() ? &number : &value);
        if (weight == kept_weight)
          return add_term(into.expired, std::move(term), 1, scalar_text(value));
        return add_term(into.values, std::move(term), weight,
                        only_counts ? "" : scalar_text(value));
      }
      into.count += weight;
      if (!only_counts) into.sum.add(value, weight);
      if (aggregate.squares()) into.squares.add_square(value, weight);
    });
  }

  void add_term(multiset_delta& terms, std::string term, std::int64_t weight, std::string value) {
    const auto [found, is_new] = terms.try_emplace(std::move(term));
    if (is_new) delta_.bytes += bytes_per_entry + found->first.size() + value.size();
    found->second.weight += weight;
    if (!value.empty()) found->second.value = std::move(value);
  }

  std::vector<query::item> keys_;  // Of the tuple in hand, as is `key_`.
  std::string key_;
};

}  // namespace

void append_identity(std::string& out, const tuple_origin& from) {
  for (const auto& part : from) {
    for (const json::value& number : {json::value(part.rowid), json::value(part.ordinal)})
      append_sort_key(out, &number);
    out += static_cast<char>(part.input ? *part.input + 1 : 0);
  }
}

std::unique_ptr<weighted_operator> make_output(const view_plan& plan, query::frame& run,
                                               view_delta& delta) {
  if (plan.grouped) return std::make_unique<aggregation>(plan, run, delta);
  return std::make_unique<projection>(plan, run, delta);
}

}  // namespace millrace
