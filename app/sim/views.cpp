#include <algorithm>

#include "app/sim/workload.hpp"

namespace millrace::app {
namespace {

using namespace std::chrono_literals;

std::int64_t balance_of(const json::value& account) {
  return account.at("balance").as_int64();
}

// These few rates add up exactly in a long double, so the sum is rounded once, as a view's is.
json::value by_branch(const accounts& state) {
  struct totals {
    std::int64_t count = 0;
    std::int64_t most = 0;
    long double rates = 0;
  };
  std::map<std::int64_t, totals> branches;
  for (const auto& account : state) {
    auto& sums = branches[account.at("branch").as_int64()];
    ++sums.count;
    sums.most = std::max(sums.most, balance_of(account));
    sums.rates += account.at("rate").as_double();
  }
  json::array rows;
  for (const auto& [branch, sums] : branches)
    rows.emplace_back(json::object{{"branch", branch},
                                   {"count", sums.count},
                                   {"most", sums.most},
                                   {"rates", static_cast<double>(sums.rates)}});
  return rows;
}

json::value richest(const accounts& state) {
  std::multimap<std::int64_t, json::value, std::greater<>> ranked;  // Ties keep their order.
  for (const auto& account : state) ranked.emplace(balance_of(account), account.at("id"));
  json::array rows;
  for (const auto& [balance, id] : ranked)
    if (rows.size() < 3) rows.push_back(id);
  return rows;
}

json::value total(const accounts& state) {
  std::int64_t sum = 0;
  for (const auto& account : state) sum += balance_of(account);
  return json::array{sum};
}

struct modelled_view {
  std::string_view name;
  std::string_view query;
  json::value (*expected)(const accounts&);
};

constexpr std::array modelled{
    modelled_view{"branches", R"({"$for": {"a": "$.accounts[*]"}, "$groupby": {"b": "$a.branch"},
        "$return": {"branch": "$b", "count": {"$count": "$a"}, "most": {"$max": "$a.balance"},
                    "rates": {"$sum": "$a.rate"}}})",
                  by_branch},
    modelled_view{"richest", R"({"$subsequence": [{"$for": {"a": "$.accounts[*]"},
        "$orderby": [{"$key": "$a.balance", "$dir": "desc"}], "$return": "$a.id"}, 0, 3]})",
                  richest},
    modelled_view{"total", R"({"$sum": "$.accounts[*].balance"})", total},
};

// One view is there from the start. Another comes with a later open, and so has to backfill.
class views final : public workload {
public:
  explicit views(rig& shared)
      : rig_{shared},
        first_{shared.sim.random(modelled.size())},
        throttle_{rig_.one_in(3) ? 400 : 0} {
    rig_.sim.eventually("views catch up unasked",
                        [this](const store& db) { return caught_up(db); });
  }

  void configure(options& settings) override {
    for (std::size_t i = 0; i < (rig_.past.size() < 4 ? 1U : 2U); ++i) {
      const auto& view = modelled.at((first_ + i) % modelled.size());
      settings.views[std::string{view.name}] = {parse_json(view.query), throttle_};
    }
  }

  void start(simulation::process& self, const store& db) override {
    self.spawn("view reader", [this, &db] {
      for (; rig_.sim.faults_active(); rig_.pause(300ms)) rig::attempt([&] { read(db); });
    });
  }

private:
  static auto model_of(const view_status& view) {
    return std::ranges::find(modelled, view.name, &modelled_view::name)->expected;
  }

  void read(const store& db) {
    const auto known = db.views();
    const auto& chosen = known.at(rig_.sim.random(known.size()));
    const view_read_options how{.stale = rig_.one_in(3)};
    const auto reading = how.stale ? history::reading{} : rig_.past.begin_read();
    const auto view = db.view(chosen.name);
    auto found = rig_.one_in(2) ? view.read(how) : view.read_async(how).get();
    rig_.past.saw(reading, "the view " + chosen.name, found.rows.to_array(), model_of(chosen),
                  found.position);
  }

  bool caught_up(const store& db) const {
    return std::ranges::all_of(db.views(), [&](const view_status& view) {
      if (view.lag > 0 || view.mode == "backfilling") return false;
      const json::value rows = db.view(view.name).read({.stale = true}).rows.to_array();
      const auto expected = model_of(view)(rig_.past.final_state());
      rig_.sim.check(json_equal(rows, expected), "incremental equals recomputed",
                     view.name + " has " + brief(rows) + ", and the model " + brief(expected));
      return true;
    });
  }

  rig& rig_;
  std::size_t first_;
  std::chrono::milliseconds throttle_;
};

}  // namespace

std::unique_ptr<workload> view_workload(rig& shared) {
  return std::make_unique<views>(shared);
}

}  // namespace millrace::app
