#include <fmt/format.h>

#include "app/sim/workload.hpp"

namespace millrace::app {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t account_count = 6;
constexpr std::size_t transaction_budget = 24;

struct changed_mind {};

class writes final : public workload {
public:
  explicit writes(rig& shared) : rig_{shared}, sim_{shared.sim}, past_{shared.past} {
    rig_.collections["accounts"] = parse_json(R"({"key": "/id", "schema": {"type": "object",
        "properties": {"id": {"type": "string"}, "branch": {}, "balance": {"type": "integer"}}}})");
    rig_.collections["marks"] = parse_json(R"({"key": null, "identity": "integer", "schema": {}})");
    rig_.settings.capture = history::sources();
    if (rig_.one_in(4)) rig_.settings.max_pending_writes = 2;
    sim_.eventually("writes go through once faults stop",
                    [this] { return writers_.use_count() == 1; });
    sim_.eventually("the history settles",
                    [this](const store& db) { return past_.settle(db), true; });
  }

  void start(simulation::process& self, const store& db) override {
    for (const auto* name : {"writer 1", "writer 2"})
      self.spawn(name, [this, &db, counted = writers_] { keep_writing(db); });
  }

private:
  void keep_writing(const store& db) {
    for (; sim_.faults_active(); rig_.pause(160ms)) {
      if (past_.size() < transaction_budget) rig_.one_in(3) ? use_callback(db) : use_lists(db);
      if (rig_.one_in(3)) read(db);
    }
    auto& last = past_.begin();
    last.operations = {history::mark_of(last)};
    finish(last, false, [&] { return db.apply(last.operations); });
    sim_.check(last.outcome == transaction::fate::acknowledged,
               "writes go through once faults stop");
  }

  // Sends a few at once, so that they share commits.
  void use_lists(const store& db) {
    struct sent {
      transaction& one;
      bool doomed;
      future<receipt> answer;
    };
    std::vector<sent> burst;
    for (auto left = 1 + sim_.random(3); left > 0; --left) {
      auto& one = past_.begin();
      one.operations = random_operations();
      one.operations.push_back(history::mark_of(one));
      auto list = one.operations;
      const bool doomed = rig_.one_in(5);
      if (doomed) list.insert(list.end() - 1, op::increment{"accounts", "nobody", "/balance"});
      if (left == 1 && rig_.one_in(2)) {
        finish(one, doomed, [&] { return db.apply(list); });
        break;
      }
      burst.push_back({one, doomed, db.apply_async(list)});
      const auto in_flight =
          std::ranges::count_if(burst, [](auto& next) { return !next.answer.ready(); });
      sim_.check(std::cmp_less_equal(in_flight, rig_.settings.max_pending_writes),
                 "permits bound the writes in flight");
    }
    for (auto& next : burst) finish(next.one, next.doomed, [&] { return next.answer.get(); });
  }

  void use_callback(const store& db) {
    auto& one = past_.begin();
    const bool doomed = rig_.one_in(5);
    receipt whole;
    const auto keep = [&](const std::vector<operation>& list) {
      const auto part = db.apply(list);
      one.operations.insert(one.operations.end(), list.begin(), list.end());
      whole.results.insert(whole.results.end(), part.results.begin(), part.results.end());
      whole.position = part.position;
    };
    finish(one, doomed, [&] {
      db.transaction([&] {
        keep(random_operations());
        if (rig_.one_in(2)) write_and_undo(db);
        rig_.pause(10ms);
        db.transaction([&] { keep(random_operations()); });
        keep({history::mark_of(one)});
        if (doomed) db.collection("accounts").increment("nobody", "/balance");
      });
      return whole;
    });
  }

  void write_and_undo(const store& db) {
    try {
      db.transaction([&] {
        db.apply(random_operations());
        throw changed_mind{};
      });
    } catch (const changed_mind&) {
      sim_.note("undoes a nested transaction");
    }
  }

  void finish(transaction& one, bool doomed, const std::function<receipt()>& outcome) {
    try {
      past_.acknowledge(one, outcome());
      sim_.note(fmt::format("transaction {} is acknowledged", one.id));
      sim_.check(!doomed, "a transaction with a bad operation is refused");
    } catch (const error& failure) {
      sim_.note(fmt::format("transaction {} fails: {}", one.id, failure.what()));
      if (failure.code() != errc::outcome_unknown) one.outcome = transaction::fate::refused;
      const bool own_fault = doomed && failure.code() == errc::no_such_document;
      sim_.check(own_fault || simulation::is_transient(std::current_exception()),
                 "callers never share a fate", failure.what());
    }
  }

  void read(const store& db) {
    const auto reading = past_.begin_read();
    const auto table = db.collection("accounts");
    rig::attempt([&] {
      auto rows = rig_.one_in(2) ? table.all() : table.async().all().get();
      past_.saw(reading, "reading accounts", rows.to_array(),
                [](const accounts& state) { return json::array(state.begin(), state.end()); });
    });
  }

  // None of these can fail, whatever has gone before.
  std::vector<operation> random_operations() {
    std::vector<operation> list;
    for (auto left = 1 + sim_.random(2); left > 0; --left) {
      const auto doc = random_account();
      const auto kind = sim_.random(5);
      if (kind == 0) {
        list.emplace_back(op::remove{"accounts", doc.at("id")});
      } else if (kind < 3) {
        list.emplace_back(op::put{"accounts", doc});
      } else {
        list.emplace_back(op::insert{"accounts", doc, true});
        list.emplace_back(op::increment{"accounts", doc.at("id"), "/balance", number_below(3)});
      }
    }
    return list;
  }

  // Few values, so that rows tie and some puts change nothing. Padding spreads a commit over
  // several pages, and now and then over several chunks of the log.
  json::value random_account() {
    json::object doc;
    doc["id"] = fmt::format("a{}", sim_.random(account_count));
    doc["branch"] = number_below(3);
    doc["balance"] = number_below(4);
    doc["rate"] = 0.1 * static_cast<double>(rig_.one_in(2) ? 1 : sim_.random(50));
    if (rig_.one_in(12)) doc["padding"] = std::string(rig_.one_in(200) ? 1'100'000 : 5000, 'x');
    return doc;
  }

  std::int64_t number_below(std::uint64_t bound) {
    return static_cast<std::int64_t>(sim_.random(bound));
  }

  rig& rig_;
  const simulation& sim_;
  history& past_;
  std::shared_ptr<int> writers_ = std::make_shared<int>();  // Each running writer holds a copy.
};

}  // namespace

std::unique_ptr<workload> write_workload(rig& shared) {
  return std::make_unique<writes>(shared);
}

}  // namespace millrace::app
