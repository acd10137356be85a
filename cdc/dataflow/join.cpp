// Every kind of join. Each side's rows are kept by their keys, and a change to one side meets the
// other as it stands. A row that can come out alone also counts its partners.
#include "cdc/dataflow/stage.hpp"

namespace millrace::relational::dataflow {
namespace {

struct joined_side {
  std::span<const column_id> columns;
  std::string prefix;
  bool counts_partners = false;

  /// The keys, then what its rows are sorted by within a key, and then the least and the greatest
  /// of that in a row's partners. Each of the last three may be null.
  std::vector<expr> keys;
  expr sorted_by;
  expr least;
  expr greatest;
  /// Whether nothing else is read of its rows, as with a subquery that gives a threshold.
  bool only_bounds = false;
};

/// One changed row, and where its partners lie.
struct probe {
  const change* given;
  std::string key;
  std::string place;  ///< Within the key.
  key_range partners;
  bool can_match = true;
};

class join_stage final : public stage {
public:
  join_stage(workspace& within, const node& at) : stage{within, at} {
    for (const std::size_t number : {0, 1}) {
      auto& side = sides_.at(number);
      side.columns = at.inputs[number].outputs;
      side.prefix = prefix_ + static_cast<char>(number);
      side.counts_partners =
          number == 0 ? how_.is != join::form::inner : how_.is == join::form::full;
      for (const auto& key : how_.keys) side.keys.push_back(number == 0 ? key.left : key.right);
    }
    choose_range(sides_[0], sides_[1]);
    choose_range(sides_[1], sides_[0]);
  }

  void push(std::size_t input, std::span<const change> rows) override {
    each_batch(sides_.at(input).columns, rows, [&](std::span<const change> batch, selection all) {
      auto probes = locate(input, batch, all);
      if (sides_.at(input).only_bounds) narrow(sides_.at(input), probes);
      const auto views = lane_.views_of(sides_.at(input).columns);
      for (const auto& one : probes) {
        const auto row = static_cast<std::size_t>(one.given - batch.data());
        for (std::size_t i = 0; i < views.size(); ++i)
          lane_.columns[sides_.at(input).columns[i]] = column_view::constant(views[i].values + row);
        apply(input, one);
      }
    });
  }

private:
  // Sorts `sorted` by the first thing that an inequality bounds with a value of `other`.
  void choose_range(joined_side& sorted, joined_side& other) const {
    const auto is_of = [](const expr& tree, const joined_side& side) {
      return tree->varies && std::ranges::includes(side.columns, columns_of(tree));
    };
    for (const auto& test : how_.conditions)
      for (const std::size_t own : {0, 1}) {
        const auto orders =
            test->is == expression::form::call ? test->callee->orders & ~if_equal : 0;
        if ((orders != if_less && orders != if_greater) || !is_of(test->args[own], sorted) ||
            !is_of(test->args[1 - own], other) ||
            (sorted.sorted_by && !same(sorted.sorted_by, test->args[own])))
          continue;
        sorted.sorted_by = test->args[own];
        ((orders == if_greater) == (own == 0) ? other.least : other.greatest) = test->args[1 - own];
      }
    other.only_bounds = how_.is == join::form::inner && how_.conditions.size() == 1 &&
                        sorted.sorted_by &&
                        std::ranges::find_first_of(at_.outputs, other.columns) == at_.outputs.end();
  }

  std::vector<probe> locate(std::size_t input, std::span<const change> batch, selection rows) {
    const auto& own = sides_.at(input);
    std::vector<probe> probes;
    const auto weight_of = [&](std::uint32_t row) { return batch[row].weight; };
    without_failures(rows, weight_of, [&](selection sound) {
      probes.assign(sound.size(), {});
      const auto keys = evaluate_each(own.keys, lane_, sound);
      const auto add = [&](const expr& tree, const auto& bytes_of) {
        if (!tree) return;
        const auto values = evaluate(*tree, lane_, sound);
        for (std::size_t i = 0; i < sound.size(); ++i) {
          append_order(bytes_of(probes[i]), values[sound[i]]);
          probes[i].can_match &= !values[sound[i]].is_null();
        }
      };
      for (std::size_t i = 0; i < sound.size(); ++i) {
        probes[i].given = &batch[sound[i]];
        add_key(probes[i], keys, sound[i]);
        probes[i].partners.from = probes[i].partners.to =
            sides_.at(1 - input).prefix + probes[i].key;
      }
      add(own.sorted_by, [](probe& one) -> auto& { return one.place; });
      add(own.least, [](probe& one) -> auto& { return one.partners.from; });
      add(own.greatest, [](probe& one) -> auto& { return one.partners.to; });
    });
    probes.resize(rows.size());
    for (auto& one : probes) one.partners.to = past(std::move(one.partners.to));
    return probes;
  }

  void add_key(probe& one, std::span<const column_view> keys, std::uint32_t row) const {
    for (std::size_t i = 0; i < keys.size(); ++i) {
      const auto part = keys[i][row];
      how_.keys[i].test->calls("groups with") ? append_group(one.key, part)
                                              : append_order(one.key, part);
      one.can_match &= !part.is_null() || how_.keys[i].nulls_match();
    }
  }

  // When a threshold moves, the rows beyond both of its values would leave and come back.
  static void narrow(const joined_side& own, std::vector<probe>& probes) {
    std::map<std::string_view, std::vector<probe*>> by_key;
    for (auto& one : probes)
      if (one.can_match) by_key[one.key].push_back(&one);
    for (const auto& [key, together] : by_key) {
      std::int64_t weight = 0;
      auto shared = together.front()->partners;
      for (const auto* one : together) {
        weight += one->given->weight;
        shared = {std::max(shared.from, one->partners.from), std::min(shared.to, one->partners.to)};
      }
      if (weight != 0) continue;
      shared.to.pop_back();
      for (auto* one : together)
        own.least ? one->partners.to = past(shared.from) : one->partners.from = shared.to;
    }
  }

  void apply(std::size_t input, const probe& one) {
    const auto& own = sides_.at(input);
    const auto weight = one.given->weight;
    std::int64_t partners = 0;
    if (one.can_match) {
      auto key = key_of_row(own.prefix + one.key + one.place, one.given->row);
      const auto effect =
          input == 0 || how_.gives_pairs() ? weight : change_of_presence(key, weight);
      if (effect != 0)
        within_.state.each_batch(one.partners, [&](const circuit_state::entries& found) {
          partners += meet(input, effect, found);
        });
      within_.state.add(std::move(key), {weight, own.counts_partners ? weight * partners : 0});
    }
    if (own.counts_partners) emit_alone(input, 0, partners > 0, weight);
  }

  // To a semi, anti or mark join, copies of a right row are as one.
  std::int64_t change_of_presence(const std::string& key, std::int64_t weight) const {
    const auto before = within_.state.find(key).weight;
    return int{before + weight > 0} - int{before > 0};
  }

  // Pairs the row in hand with some of the other side. Returns how many are its partners.
  std::int64_t meet(std::size_t input, std::int64_t effect, const circuit_state::entries& found) {
    const arena::scope passing{lane_.scratch};
    const auto& other = sides_.at(1 - input);
    const auto copies_of = [&](std::uint32_t row) {
      return input == 1 || how_.gives_pairs() ? found[row].second.weight : 1;
    };
    auto rows = load(other.columns, found);
    selection passed;
    without_failures(
        rows, [&](std::uint32_t row) { return effect * copies_of(row); },
        [&](selection sound) { passed = keep_true(how_.conditions, lane_, sound); });
    std::int64_t partners = 0;
    for (const auto row : rows.empty() ? rows : passed) {
      const auto& [key, entry] = found[row];
      const auto pairs = effect * copies_of(row);
      const bool turns =
          other.counts_partners && (entry.matches == 0 || entry.matches + pairs == 0);
      partners += copies_of(row);
      if (other.counts_partners) within_.state.add(key, {.matches = pairs});
      if (turns) emit_alone(1 - input, row, effect < 0, -entry.weight);
      if (how_.gives_pairs()) emit(encode(at_.outputs, row), pairs);
      if (turns) emit_alone(1 - input, row, effect > 0, entry.weight);
    }
    return partners;
  }

  // Emits what a row of one side gives by itself, if it has partners or has none.
  void emit_alone(std::size_t side, std::uint32_t row, bool has_partners, std::int64_t weight) {
    if (!how_.mark && has_partners != (how_.is == join::form::semi)) return;
    std::string bytes;
    for (const auto id : at_.outputs)
      append_value(bytes, id == how_.mark ? value::boolean(has_partners)
                          : std::ranges::binary_search(sides_.at(side).columns, id)
                              ? lane_.columns[id][row]
                              : value{});
    emit(std::move(bytes), weight);
  }

  const join& how_ = *at_.as<join>();
  std::array<joined_side, 2> sides_;
};

}  // namespace

std::unique_ptr<stage> make_join(workspace& within, const node& at) {
  return std::make_unique<join_stage>(within, at);
}

}  // namespace millrace::relational::dataflow
