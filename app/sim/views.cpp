#include <algorithm>

#include <boost/config.hpp>
#include <fmt/format.h>

#include "app/sim/workload.hpp"
#include "engine/json/number.hpp"

namespace millrace::app {
namespace {

using namespace std::chrono_literals;

std::int64_t balance_of(const json::value& account) {
  return account.at("balance").as_int64();
}

// No rate is written with more decimal places than this.
constexpr int rate_places = 17;

boost::int128_type scaled_rate(const json::value& account) {
  const auto [digits, exponent] = shortest_decimal(account.at("rate").as_double());
  boost::int128_type scaled = digits;
  for (int place = -rate_places; place < exponent; ++place) scaled *= 10;
  return scaled;
}

// The rates add up as decimals, and the sum is rounded once, as a view's is.
json::value by_branch(const accounts& state) {
  struct totals {
    std::int64_t count = 0;
    std::int64_t most = 0;
    boost::int128_type rates = 0;
  };
  std::map<std::int64_t, totals> branches;
  for (const auto& account : state) {
    auto& sums = branches[account.at("branch").as_int64()];
    ++sums.count;
    sums.most = std::max(sums.most, balance_of(account));
    sums.rates += scaled_rate(account);
  }
  json::array rows;
  for (const auto& [branch, sums] : branches)
    rows.emplace_back(
        json::object{{"branch", branch},
                     {"count", sums.count},
                     {"most", sums.most},
                     {"rates", std::stod(fmt::format("{}e-{}", sums.rates, rate_places))}});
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

// Each account's branch is paired with every account there, and the pairs are added up by branch.
json::value pairs(const accounts& state) {
  std::int64_t count = 0;
  for (const auto& account : state)
    count += std::ranges::count(state, account.at("branch"),
                                [](const auto& other) { return other.at("branch"); });
  return json::array(1, json::object{{"pairs", count}});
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
    modelled_view{"pairs", R"("SELECT coalesce(sum(n), 0) AS pairs FROM branch_pairs")", pairs},
    modelled_view{
        "joined",
        R"("SELECT count(*) AS pairs FROM accounts a JOIN accounts b ON a.branch = b.branch")",
        pairs},
    modelled_view{
        "windowed",
        R"sql("SELECT coalesce(sum(n), 0) AS pairs FROM (SELECT count(*) OVER (PARTITION BY branch) AS n FROM accounts) t")sql",
        pairs},
    modelled_view{
        "nested",
        R"sql("SELECT total(n) AS pairs FROM (SELECT (SELECT count(*) FROM accounts b WHERE b.branch = a.branch) AS n FROM accounts a) t")sql",
        pairs},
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
    if (settings.views.contains("pairs"))
      settings.views["branch_pairs"] = {
          "SELECT branch, count(*) * count(*) AS n FROM accounts GROUP BY branch"};
  }

  void start(simulation::process& self, const store& db) override {
    self.spawn("view reader", [this, &db] {
      for (; rig_.sim.faults_active(); rig_.pause(300ms)) rig::attempt([&] { read(db); });
    });
  }

private:
  static std::vector<view_status> modelled_views(const store& db) {
    auto known = db.views();
    std::erase_if(known, [](const auto& view) {
      return std::ranges::count(modelled, view.name, &modelled_view::name) == 0;
    });
    return known;
  }

  static auto model_of(const view_status& view) {
    return std::ranges::find(modelled, view.name, &modelled_view::name)->expected;
  }

  void read(const store& db) {
    const auto known = modelled_views(db);
    const auto& chosen = known.at(rig_.sim.random(known.size()));
    const view_read_options how{.stale = rig_.one_in(3)};
    const auto reading = how.stale ? history::reading{} : rig_.past.begin_read();
    const auto view = db.view(chosen.name);
    auto found = rig_.one_in(2) ? view.read(how) : view.read_async(how).get();
    rig_.past.saw(reading, "the view " + chosen.name, found.rows.to_array(), model_of(chosen),
                  found.position);
  }

  bool caught_up(const store& db) const {
    return std::ranges::all_of(modelled_views(db), [&](const view_status& view) {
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

// Each life of each process watches two of the queries. A small backlog makes some fall behind.
class watchers final : public workload {
public:
  explicit watchers(rig& shared) : rig_{shared} {
    rig_.sim.eventually("live queries catch up", [this] {
      std::erase_if(copies_, [](const auto& copy) { return copy.expired(); });
      return std::ranges::all_of(copies_, [&](const auto& copy) {
        return std::ranges::all_of(*copy.lock(), [&](const auto& query) {
          return json_equal(query.second, expected(query.first)(rig_.past.final_state()));
        });
      });
    });
  }

  void start(simulation::process& self, const store& db) override {
    self.spawn("watcher", [this, &db] {
      std::vector<live_query> queries;
      for (const auto* name :
           {rig_.one_in(2) ? "branches" : "joined", rig_.one_in(2) ? "richest" : "total"})
        queries.push_back(
            {name, parse_json(std::ranges::find(modelled, name, &modelled_view::name)->query)});
      const live_options how{.max_backlog_bytes = rig_.one_in(2) ? 1U : 1U << 20};
      while (!rig::attempt([&] { follow(db, queries, how); })) rig_.sim.sleep(100ms);
    });
  }

private:
  using copy = std::map<std::string, json::array>;

  static decltype(modelled_view::expected) expected(std::string_view name) {
    return std::ranges::find(modelled, name, &modelled_view::name)->expected;
  }

  void follow(const store& db, const std::vector<live_query>& queries, const live_options& how) {
    const auto reading = rig_.past.begin_read();
    const auto rows = std::make_shared<copy>();
    for (const auto& query : queries) (*rows)[query.id] = {"no snapshot yet"};
    copies_.push_back(rows);
    const auto source = db.watch(queries, how);
    for (log_position seen = 0;; rig_.pause(rig_.one_in(4) ? 300ms : 0ms)) {
      const auto event = source.next().get();
      for (const auto& update : event.updates) update.apply_to(rows->at(update.id));
      rig_.sim.check(std::exchange(seen, event.position) <= event.position,
                     "a live query never goes back");
      json::array both{rows->at(queries[0].id), rows->at(queries[1].id)};
      rig_.past.saw(
          reading, "a watcher", std::move(both),
          [first = expected(queries[0].id), second = expected(queries[1].id)](
              const accounts& state) { return json::array{first(state), second(state)}; },
          event.position);
    }
  }

  rig& rig_;
  std::vector<std::weak_ptr<copy>> copies_;
};

}  // namespace

std::unique_ptr<workload> live_workload(rig& shared) {
  return std::make_unique<watchers>(shared);
}

std::unique_ptr<workload> view_workload(rig& shared) {
  return std::make_unique<views>(shared);
}

}  // namespace millrace::app
