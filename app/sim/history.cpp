#include "app/sim/history.hpp"

#include <algorithm>

#include <fmt/format.h>

namespace millrace::app {
namespace {

constexpr std::string_view durable = "acknowledged means durable";
constexpr std::string_view atomic = "a transaction commits whole or not at all";
constexpr std::string_view isolated = "transactions run one after another";
constexpr std::string_view one_log = "a position always holds the same change";

bool same_image(const std::optional<json::value>& a, const std::optional<json::value>& b) {
  return a && b ? json_equal(*a, *b) : !a && !b;
}

// Runs operations on the accounts, and returns each one's result.
struct plain_store {
  accounts& rows;
  std::vector<change>& log;

  json::value operator()(const op::insert& write) const {
    if (!find(write.doc.at("id"))) set(write.doc.at("id"), write.doc);
    return write.doc.at("id");
  }

  json::value operator()(const op::put& write) const {
    set(write.doc.at("id"), write.doc);
    return write.doc.at("id");
  }

  json::value operator()(const op::increment& write) const {
    auto doc = find(write.key);
    if (!doc) return nullptr;
    auto& number = doc->at(write.path.substr(1));
    number = number.as_int64() + write.by.as_int64();
    set(write.key, doc);
    return *doc;
  }

  json::value operator()(const op::remove& write) const {
    const bool found = find(write.key).has_value();
    set(write.key, std::nullopt);
    return found;
  }

  // No workload puts any other operation into the history.
  json::value operator()(const auto&) const { return nullptr; }

  accounts::iterator place_of(const json::value& key) const {
    return std::ranges::find_if(rows, [&](const json::value& row) { return row.at("id") == key; });
  }

  std::optional<json::value> find(const json::value& key) const {
    if (place_of(key) == rows.end()) return std::nullopt;
    return *place_of(key);
  }

  void set(const json::value& key, const std::optional<json::value>& doc) const {
    const auto before = find(key);
    if (same_image(before, doc)) return;
    log.push_back({.collection = "accounts", .key = key, .old_image = before, .new_image = doc});
    if (!doc)
      rows.erase(place_of(key));
    else if (before)
      *place_of(key) = *doc;
    else
      rows.push_back(*doc);
  }
};

}  // namespace

bool same_change(const change& a, const change& b) {
  return a.collection == b.collection && a.key == b.key &&
         a.ends_transaction == b.ends_transaction && same_image(a.old_image, b.old_image) &&
         same_image(a.new_image, b.new_image);
}

std::string brief(const json::value& value) {
  constexpr std::size_t most = 600;
  const auto text = to_json(value);
  return text.size() > most ? text.substr(0, most) + "..." : text;
}

transaction& history::begin() {
  return transactions_.emplace_back(transaction{transactions_.size()});
}

operation history::mark_of(const transaction& one) {
  return op::insert{"marks", json::object{{"transaction", one.id}}};
}

void history::acknowledge(transaction& one, receipt answer) {
  const auto mark = answer.results.back().as_int64();
  last_acknowledged_ = std::max(last_acknowledged_, mark);
  saw_mark(answer.position, mark);
  one.outcome = transaction::fate::acknowledged;
  one.answer = std::move(answer);
}

void history::saw(reading read, std::string what, json::value answer,
                  std::function<json::value(const accounts&)> expected,
                  std::optional<log_position> position) {
  observations_.push_back(
      {read, size(), std::move(what), std::move(answer), std::move(expected), position});
}

void history::saw(const change& one) {
  const auto& first = log_.try_emplace(one.position, one).first->second;
  sim_.check(same_change(first, one), one_log, fmt::format("position {}", one.position));
  if (one.collection == "marks") saw_mark(one.position, one.key.as_int64());
}

void history::saw_mark(log_position position, std::int64_t mark) {
  sim_.check(mark_at_.try_emplace(position, mark).first->second == mark, one_log,
             fmt::format("position {}", position));
}

void history::settle(const store& db) {
  const auto marks = db.collection("marks");
  std::vector<int> times_committed(size());
  for (std::int64_t mark = 1; const auto doc = marks.get(mark); ++mark) {
    const auto id = doc->at("transaction").to_number<std::size_t>();
    ++times_committed.at(id);
    replay(transactions_[id], mark);
  }
  for (const auto& one : transactions_) {
    const auto times = times_committed[one.id];
    const auto detail = fmt::format("transaction {} committed {} times", one.id, times);
    sim_.check(one.outcome != transaction::fate::acknowledged || times > 0, durable, detail);
    sim_.check(times <= (one.outcome == transaction::fate::refused ? 0 : 1), atomic, detail);
  }
  const json::value stored = db.collection("accounts").all().to_array();
  const json::value expected = json::array(final_state().begin(), final_state().end());
  sim_.check(json_equal(stored, expected), atomic,
             fmt::format("the store has {}, and the model {}", brief(stored), brief(expected)));
}

void history::replay(const transaction& one, std::int64_t mark) {
  auto rows = states_.back();
  json::array results;
  for (std::size_t i = 0; i + 1 < one.operations.size(); ++i)
    results.push_back(std::visit(plain_store{rows, changes_}, one.operations[i]));
  results.emplace_back(mark);
  changes_.push_back({.collection = "marks",
                      .key = mark,
                      .new_image = std::get<op::insert>(mark_of(one)).doc,
                      .ends_transaction = true});
  commits_.push_back({mark, one.id});
  states_.push_back(std::move(rows));
  if (one.outcome != transaction::fate::acknowledged || json_equal(one.answer.results, results))
    return;
  sim_.check(false, one.answer.results.back() == results.back() ? isolated : durable,
             fmt::format("transaction {} was answered {}, and the model says {}", one.id,
                         brief(one.answer.results), brief(results)));
}

void history::check_reads() const {
  for (const auto& seen : observations_)
    if (!explains(seen))
      sim_.check(false, "a read shows whole, durable and recent transactions",
                 fmt::format("{} gave {} after mark {}", seen.what, brief(seen.answer),
                             seen.read.least_mark));
  sim_.check(std::ranges::is_sorted(mark_at_, {}, [](const auto& entry) { return entry.second; }),
             "positions follow the order of commit");
}

bool history::explains(const observation& seen) const {
  const auto exact = seen.position ? mark_at_.find(*seen.position) : mark_at_.end();
  for (std::size_t i = 0; i < commits_.size() && (i == 0 || commits_[i].id < seen.begun); ++i) {
    const auto mark = commits_[i].mark;
    if (mark < seen.read.least_mark || (exact != mark_at_.end() && mark != exact->second)) continue;
    if (json_equal(seen.expected(states_[i]), seen.answer)) return true;
  }
  return false;
}

}  // namespace millrace::app
