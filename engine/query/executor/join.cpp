// Hash joins. One side is read into a table, whose keys narrow the scans of the other side. If it
// outgrows memory, both sides are divided by key, and joined a part at a time.
#include "engine/on_exit.hpp"
#include "engine/query/executor/join_table.hpp"
#include "engine/query/executor/spill.hpp"

namespace millrace::relational {
namespace {

// Runs `action` while the scans under `side` know the keys that the other side has.
bool narrowed_to(const key_table& keys, const join_side& side, lane& in,
                 function_ref<bool()> action) {
  std::deque<key_filter> filters;
  const auto before = in.key_filters.size();
  const on_exit forget{[&] { in.key_filters.resize(before); }};
  for (std::size_t part = 0; part < side.how.keys.size(); ++part)
    if (const auto column = side.how.keys[part].narrows.at(side.number))
      in.key_filters.push_back(&filters.emplace_back(*column, keys, part));
  return action();
}

class hash_join {
public:
  hash_join(const join& form, const node& at, lane& in, sink out)
      : how_{form},
        at_{at},
        in_{in},
        out_{out},
        built_{form, at, form.builds_left ? 0U : 1U},
        probing_{form, at, form.builds_left ? 1U : 0U} {}

  bool run() {
    if (how_.looks_up > 0) return look_up();
    return join_rows([&](sink to) { return produce(built_.input, in_, to); },
                     [&](sink to) { return produce(probing_.input, in_, to); }, 0);
  }

private:
  bool join_rows(producer build, producer probe, std::size_t depth) {
    const bool may_spill = !how_.keys.empty() && !how_.keeps_order && depth < partitions::deepest;
    std::optional<join_table> table{std::in_place, built_, probing_, in_.owner};
    std::optional<partitions> spilled;
    const auto spill = [&](lane& on, selection rows) { return divide(built_, *spilled, on, rows); };
    const auto add = [&](lane& on, selection rows) {
      if (spilled) return spill(on, rows);
      table->add(on, rows);
      if (!may_spill || table->bytes() <= on.owner.spill_bytes) return true;
      const auto& ids = built_.input.outputs;
      const auto batch = on.views_of(ids);
      spilled.emplace(at_, ids, depth);
      send(table->rows(), ids, on, {spill});
      on.bind(ids, batch);
      table.reset();
      return true;
    };
    build({add, sink::appetite::all});
    return spilled ? join_parts(*spilled, probe, depth) : probe_table(*table, probe);
  }

  bool probe_table(join_table& table, producer probe) {
    if (table.rows().size() == 0 && !probing_.is_preserved) return true;
    const auto take = [&](lane& on, selection rows) { return table.probe(on, rows, out_); };
    // Rows that come after those of several lanes would have no fixed place among them.
    const auto takes = !table.has_last_word() ? out_.takes
                       : how_.gives_pairs()   ? out_.serially()
                                              : sink::appetite::concurrently;
    return narrowed_to(table.keys(), probing_, in_, [&] { return probe({take, takes}); }) &&
           table.finish(in_, out_);
  }

  static bool divide(const join_side& side, partitions& parts, lane& in, selection rows) {
    parts.add(in, rows, hash_rows(side.keys(in, rows), rows, in.scratch));
    return true;
  }

  bool join_parts(partitions& built, producer probe, std::size_t depth) {
    partitions probing{at_, probing_.input.outputs, depth};
    const auto spill = [&](lane& on, selection rows) {
      return divide(probing_, probing, on, rows);
    };
    probe({spill, sink::appetite::all});
    for (std::size_t part = 0; part < partitions::count; ++part)
      if (!join_rows([&](sink to) { return built.send(part, in_, to); },
                     [&](sink to) { return probing.send(part, in_, to); }, depth + 1))
        return false;
    return true;
  }

  // Each left batch fetches only its own matches, until that has cost as much as
  // reading them all.
  bool look_up() {
    constexpr double cost_of_a_lookup = 8;
    std::optional<join_table> table;
    double lookups = 0;
    bool is_whole = false;
    const auto add = [&](lane& on, selection rows) {
      table->add(on, rows);
      return true;
    };
    const auto build = [&] { return produce(built_.input, in_, {add, sink::appetite::all}); };
    const auto take = [&](lane& on, selection rows) {
      if (is_whole) return table->probe(on, rows, out_);
      table.emplace(built_, probing_, on.owner);
      lookups += static_cast<double>(rows.size());
      is_whole = lookups * cost_of_a_lookup > how_.looks_up && !on.owner.refuses_full_scan;
      key_table wanted{how_.keys.size(), &on.owner.budget};
      const auto keys = probing_.keys(on, rows);
      if (const auto keyed = probing_.matchable(keys, rows, on.scratch); !keyed.empty())
        wanted.add_new(keys, keyed, on.scratch);
      is_whole ? build() : narrowed_to(wanted, built_, on, build);
      return table->probe(on, rows, out_);
    };
    return produce(probing_.input, in_, {take, out_.serially()});
  }

  const join& how_;
  const node& at_;
  lane& in_;
  sink out_;
  join_side built_;
  join_side probing_;
};

}  // namespace

bool execute(const join& form, const node& at, lane& in, sink out) {
  return hash_join{form, at, in, out}.run();
}

}  // namespace millrace::relational
