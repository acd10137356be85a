#include "cdc/plain/join.hpp"

#include <cmath>
#include <ranges>

#include "engine/json/sort_key.hpp"
#include "engine/on_exit.hpp"
#include "engine/query/evaluate.hpp"
#include "engine/query/phrase.hpp"

namespace millrace {
namespace {

using query::item;
using query::slot_id;

// A tuple as it is stored: where it came from, and the values of its variables.
struct stored_tuple {
  tuple_origin from;
  std::vector<item> values;
};

std::string encode(const tuple_origin& from, std::span<const slot_id> slots,
                   const query::frame& run) {
  json::array parts;
  for (const auto& part : from)
    parts.push_back({part.input ? json::value(*part.input) : json::value(), part.rowid,
                     part.ordinal, part.key});
  auto text = '[' + to_json(parts);
  for (const auto slot : slots) {
    const auto& value = std::get<item>(run.get(slot));
    text += ",[" + (value ? to_json(*value) : "") + ']';
  }
  return text + ']';
}

stored_tuple decode(std::string_view text, query::frame& run) {
  const auto whole = run.own(parse_json(text), text.size());
  stored_tuple tuple;
  for (const auto& part : whole->at(0).as_array())
    tuple.from.push_back(
        {part.at(0).is_null() ? std::nullopt : std::optional{part.at(0).to_number<std::size_t>()},
         part.at(1).as_int64(), part.at(2).to_number<std::size_t>(), part.at(3)});
  for (std::size_t i = 1; i < whole->as_array().size(); ++i) {
    const auto& held = whole->at(i).as_array();
    tuple.values.push_back(held.empty() ? item{} : whole.part(held.front()));
  }
  return tuple;
}

// Passes tuples on, and their failures.
class stage : public weighted_operator {
public:
  stage(query::frame& run, weighted_operator& next) : run_{run}, next_{next} {}

  void fail(const tuple_origin& from, std::int64_t weight, const error& failure) override {
    next_.fail(from, weight, failure);
  }

protected:
  void pass_with(tuple_origin& from, tuple_part part, std::int64_t weight) {
    from.push_back(std::move(part));
    const on_exit restore{[&] { from.pop_back(); }};
    attempt(from, weight, [&] { next_.push(from, weight); });
  }

  query::frame& run_;
  weighted_operator& next_;
};

// Runs a phrase's `$for`, or its `$let` and `$where`, for each tuple.
class clauses_stage final : public stage {
public:
  clauses_stage(const query::node& clauses, query::frame& run, weighted_operator& next)
      : stage{run, next}, clauses_{*clauses.as<query::phrase>()} {}

  void push(tuple_origin& from, std::int64_t weight) override {
    std::size_t ordinal = 0;
    each_tuple(clauses_, run_, [&] {
      if (clauses_.fors.empty())
        next_.push(from, weight);
      else
        pass_with(from, {.ordinal = ordinal++}, weight);
      return true;
    });
  }

private:
  const query::phrase& clauses_;
};

// An inner join, a left join or a test for existence. `push` takes the tuples so far.
class join final : public stage {
public:
  join(const view_step& step, query::frame& run, const view_storage& storage,
       weighted_operator& next)
      : stage{run, next}, step_{step}, storage_{storage} {}

  void push(tuple_origin& from, std::int64_t weight) override {
    const auto key = key_of(&join_key::left);
    bool matched = false;
    if (key) {
      keep(side(false), *key, from, encode(from, step_.carried, run_), weight);
      storage_.each_joined(side(true), *key, [&](std::string_view text) {
        matched = meet(from, decode(text, run_), weight) || matched;
        return !matched || step_.does != view_step::kind::exists || step_.test != nullptr;
      });
    }
    conclude(from, matched, weight);
  }

  // A row that comes or goes is stored only while it is not the one in hand.
  void push_row(const tuple_origin& from, std::int64_t weight) {
    const stored_tuple row{from, {std::get<item>(run_.get(step_.row))}};
    bind(row);
    const auto key = key_of(&join_key::right);
    if (!key) return;
    const auto text = encode(from, std::array{step_.row}, run_);
    if (weight < 0) keep(side(true), *key, from, text, weight);
    const bool changes_nothing =
        step_.does == view_step::kind::exists && !step_.test && has_match(*key);
    if (!changes_nothing)
      storage_.each_joined(side(false), *key, [&](std::string_view text) {
        offer(decode(text, run_), row, *key, weight);
        return true;
      });
    if (weight > 0) keep(side(true), *key, from, text, weight);
  }

private:
  std::size_t side(bool right) const { return 2 * step_.input + (right ? 1 : 0); }

  // Returns nothing if a key has a value that equals no other.
  std::optional<std::string> key_of(query::expr join_key::* operand) {
    std::string bytes;
    for (const auto& pair : step_.keys) {
      auto key = single(*(pair.*operand), run_);
      if (!key || (pair.sql && key->is_null()) ||
          (key->is_double() && std::isnan(key->get_double())))
        return std::nullopt;
      if (pair.sql && key->is_bool()) key = item::integer(key->get_bool() ? 1 : 0);
      append_sort_key(bytes, key.get());
    }
    return bytes;
  }

  // A retraction is encoded too, so that a tuple which could not be stored fails again.
  void keep(std::size_t where, std::string_view key, const tuple_origin& from,
            std::string_view text, std::int64_t weight) {
    std::string identity;
    append_identity(identity, from);
    storage_.set_joined(where, key, identity,
                        weight > 0 ? std::optional<std::string_view>{text} : std::nullopt);
  }

  void bind(const stored_tuple& row) {
    run_.set(step_.row, row.values.front());
    if (step_.does != view_step::kind::exists) run_.set(step_.slot, row.values.front());
  }

  // Pairs the tuple in the frame with a row, and returns whether they match.
  bool meet(tuple_origin& from, const stored_tuple& row, std::int64_t weight) {
    bind(row);
    bool matches = !step_.test;
    if (step_.test) {
      from.push_back(row.from.front());
      attempt(from, weight, [&] { matches = truth(*step_.test, run_); });
      from.pop_back();
    }
    if (matches && step_.does != view_step::kind::exists) pass_with(from, row.from.front(), weight);
    return matches;
  }

  // Passes on what a tuple gives for having a match, or for having none.
  void conclude(tuple_origin& from, bool matched, std::int64_t weight) {
    if (step_.does == view_step::kind::exists) {
      run_.set(step_.slot, item::boolean(matched));
      attempt(from, weight, [&] { next_.push(from, weight); });
    } else if (step_.does == view_step::kind::left && !matched) {
      run_.set(step_.slot, item{});
      pass_with(from, {}, weight);
    }
  }

  void offer(stored_tuple tuple, const stored_tuple& row, std::string_view key,
             std::int64_t weight) {
    for (std::size_t i = 0; i < step_.carried.size(); ++i)
      run_.set(step_.carried[i], tuple.values[i]);
    if (!meet(tuple.from, row, weight) || step_.does == view_step::kind::inner || has_match(key))
      return;
    conclude(tuple.from, weight < 0, -1);  // It is the tuple's only match, so the verdict flips.
    conclude(tuple.from, weight > 0, +1);
  }

  // Whether a stored row matches the tuple in the frame.
  bool has_match(std::string_view key) {
    bool found = false;
    storage_.each_joined(side(true), key, [&](std::string_view text) {
      if (step_.test) bind(decode(text, run_));
      try {
        found = !step_.test || truth(*step_.test, run_);
      } catch (const error&) {
        found = false;  // `meet` has recorded this pair's failure.
      }
      return !found;
    });
    return found;
  }

  const view_step& step_;
  const view_storage& storage_;
};

class joined_rows final : public stage {
public:
  joined_rows(query::frame& run, join& into) : stage{run, into}, join_{into} {}
  void push(tuple_origin& from, std::int64_t weight) override { join_.push_row(from, weight); }

private:
  join& join_;
};

}  // namespace

join_stages::join_stages(const view_plan& plan, query::frame& run, const view_storage& storage,
                         weighted_operator& output)
    : entries_(plan.inputs.size()) {
  auto* next =
      stages_.emplace_back(std::make_unique<clauses_stage>(*plan.finish, run, output)).get();
  for (const auto& step : std::views::reverse(plan.steps)) {
    if (step.does == view_step::kind::unnest) {
      stages_.push_back(std::make_unique<clauses_stage>(*step.unnested, run, *next));
    } else {
      auto joined = std::make_unique<join>(step, run, storage, *next);
      entries_[step.input] =
          stages_.emplace_back(std::make_unique<joined_rows>(run, *joined)).get();
      stages_.push_back(std::move(joined));
    }
    next = stages_.back().get();
  }
  entries_[0] = next;
}

}  // namespace millrace
