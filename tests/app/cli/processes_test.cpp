#include <csignal>
#include <map>
#include <numeric>
#include <random>
#include <set>
#include <sstream>

#include <fmt/format.h>

#include "tests/app/cli/shop.hpp"

namespace millrace::test {
namespace {

// What the store should hold: each order's total, by its number.
using ledger = std::map<std::int64_t, std::int64_t>;

// Writes random transactions against a ledger. Each changes the store, and none can be refused.
class workload {
public:
  workload(ledger start, std::uint64_t seed) : orders_{std::move(start)}, random_{seed} {}

  const ledger& orders() const { return orders_; }

  std::string next() {
    if (below(3) > 0) return operation() + '\n';
    auto text = "[" + operation();
    for (auto more = 1 + below(4); more > 0; --more) text += "," + operation();
    return text + "]\n";
  }

private:
  std::int64_t below(std::int64_t limit) { return static_cast<std::int64_t>(random_() % limit); }

  std::string operation() {
    const auto total = below(1'000'000'000);
    const auto kind = below(10);
    const auto found = orders_.lower_bound(below(1'000'000'000'000));
    if (kind < 4 || found == orders_.end()) {
      const auto id = below(1'000'000'000'000);
      orders_[id] = total;
      return fmt::format(
          R"({{"op":"insert","in":"orders","doc":{{"id":"{}","customer":"c{}","total":{}}}}})", id,
          id % 7, total);
    }
    const auto target = fmt::format(R"("in":"orders","key":"{}")", found->first);
    if (kind < 7) {
      found->second = total;
      return fmt::format(
          R"({{"op":"patch",{},"patch":[{{"op":"replace","path":"/total","value":{}}}]}})", target,
          total);
    }
    orders_.erase(found);
    return fmt::format(R"({{"op":"delete",{}}})", target);
  }

  ledger orders_;
  std::mt19937_64 random_;
};

struct killed_run {
  std::size_t acknowledged = 0;
  std::size_t sent = 0;
};

// Kills `apply` once it has given `answers` answers, with its input `lead` lines ahead of them.
killed_run kill_after(const shop& project, workload writes, std::size_t answers, std::size_t lead) {
  killed_run run;
  auto child = project.start({"apply"});
  for (; run.acknowledged < answers; ++run.acknowledged) {
    for (; run.sent <= run.acknowledged + lead; ++run.sent) child.send(writes.next());
    if (!child.read_line().value_or("").starts_with("{\"position")) break;
  }
  child.kill();
  const auto rest = child.wait();
  INFO(rest.err);
  REQUIRE(run.acknowledged == answers);
  REQUIRE(rest.status == 128 + SIGKILL);
  REQUIRE(rest.out.find("error") == std::string::npos);
  run.acknowledged += std::ranges::count(rest.out, '\n');
  return run;
}

ledger stored_orders(const shop& project) {
  const auto documents = project.ok({"export", "orders"});
  ledger orders;
  for (const auto& order : documents.as_array())
    orders[std::stoll(order.at("id").as_string().c_str())] = order.at("total").as_int64();
  return orders;
}

json::value revenue_of(const ledger& orders) {
  std::map<std::int64_t, std::pair<std::int64_t, std::int64_t>> groups;
  for (const auto& [id, total] : orders) {
    groups[id % 7].first += 1;
    groups[id % 7].second += total;
  }
  json::array rows;
  for (const auto& [customer, sums] : groups)
    rows.push_back(json::object{{"customer", fmt::format("c{}", customer)},
                                {"orders", sums.first},
                                {"total", sums.second}});
  return rows;
}

TEST_CASE_METHOD(shop, "killing apply loses no acknowledged write and halves no transaction") {
  std::mt19937_64 moments{2001};
  ledger orders;
  int cut_short = 0;
  for (std::uint64_t round = 0; round < 50; ++round) {
    const auto answers = 1 + moments() % 200;
    const auto killed = kill_after(*this, {orders, round}, answers, moments() % 100);
    CAPTURE(round, killed.acknowledged, killed.sent);

    // The store must be as it was after some whole transaction, no earlier than the last answer.
    const auto stored = stored_orders(*this);
    workload replay{orders, round};
    std::size_t applied = 0;
    for (; applied < killed.acknowledged; ++applied) replay.next();
    for (; applied < killed.sent && replay.orders() != stored; ++applied) replay.next();
    REQUIRE((replay.orders() == stored));
    orders = stored;
    cut_short += applied < killed.sent ? 1 : 0;
    ok({"check"});
  }
  CHECK(ok({"view", "revenue"}) == revenue_of(orders));
  CHECK(cut_short > 0);
  CHECK(orders.size() > 100);
}

TEST_CASE_METHOD(shop, "two processes that each make 200 increments reach 400") {
  ok({"import", "counters", "-"}, R"({"id": 1, "n": 0})");
  std::array children{start({"apply"}), start({"apply"})};
  std::set<std::int64_t> seen;
  // In step, so that each increment contends with one from the other process.
  for (int i = 0; i < 200; ++i) {
    for (const auto& child : children)
      child.send(R"({"op": "increment", "in": "counters", "key": 1, "path": "/n", "by": 1})"
                 "\n");
    for (auto& child : children) {
      const auto answer = child.read_line().value();
      REQUIRE_THAT(answer, Catch::StartsWith("{\"position"));
      seen.insert(parse_json(answer).at("results").at(0).at("n").as_int64());
    }
  }
  for (auto& child : children) CHECK(child.finish().status == 0);
  CHECK(seen.size() == 400);
  CHECK(ok({"get", "counters", "1"}) == R"([{"id": 1, "n": 400}])"_json);
  CHECK(ok({"changes", "--after", "1"}).as_array().size() == 400);
}

finished_process run_example(const arguments& extra) {
  const temp_dir folder;
  arguments command{"env", std::string{"MILLRACE="} + program,
                    MILLRACE_SOURCE_DIR "/examples/flights/run.sh"};
  command.insert(command.end(), extra.begin(), extra.end());
  auto done = process{command, folder.path()}.finish();
  INFO(done.err);
  REQUIRE(done.status == 0);
  return done;
}

TEST_CASE("the flights example runs twice on its own sample, with the same result") {
  const auto first = run_example({}).out;
  CHECK_THAT(first, Catch::Contains("5000 flights from 12 airports") && Catch::Contains("\nORD "));
  CHECK(run_example({}).out == first);
}

std::string delay_line(std::string_view key, const std::vector<std::int64_t>& delays) {
  const auto sum = std::accumulate(delays.begin(), delays.end(), 0.0);
  return fmt::format("{:6}  {:7}  {:7.2f}  {:5}  {:5}\n", key, delays.size(),
                     sum / static_cast<double>(delays.size()), std::ranges::min(delays),
                     std::ranges::max(delays));
}

TEST_CASE("the flights example shows the real delays") {
  const auto file = shared_path("data/flights-20k.json");
  if (!file) return;
  const auto flights = parse_json(read_file(*file));
  std::map<std::string, std::vector<std::int64_t>> by_origin;
  for (const auto& flight : flights.as_array())
    by_origin[flight.at("origin").as_string().c_str()].push_back(flight.at("delay").as_int64());
  std::multimap<std::size_t, std::string, std::greater<>> busiest_first;
  for (const auto& [origin, delays] : by_origin)
    busiest_first.emplace(delays.size(), delay_line(origin, delays));
  std::string rows;
  for (const auto& [count, row] : busiest_first) rows += row;

  std::vector<std::int64_t> texas;
  std::istringstream airports{read_file(file->parent_path() / "airports.csv")};
  for (std::string line; std::getline(airports, line);)
    if (line.find(",TX,USA,") != std::string::npos)
      std::ranges::copy(by_origin[line.substr(0, line.find(','))], back_inserter(texas));

  CHECK_THAT(run_example({std::filesystem::absolute(*file)}).out,
             Catch::Contains(delay_line("TX", texas)) &&
                 Catch::Contains("20000 flights from 220 airports") &&
                 Catch::EndsWith("max\n" + rows));
}

}  // namespace
}  // namespace millrace::test
