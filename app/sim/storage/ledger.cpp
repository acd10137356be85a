#include "app/sim/storage/ledger.hpp"

#include <fmt/format.h>

namespace millrace::app {

json::value ledger::model() {
  return parse_json(R"({"$model": "0.1", "collections": {"entries": {"key": "/id", "schema": {
      "type": "object", "properties": {"id": {"type": "integer"}, "amount": {"type": "integer"}}}}}})");
}

void ledger::check_at_end() const {
  sim_.eventually("the file is sound", [this](const store& db) {
    check(db);
    for (const auto& problem : db.check().problems) sim_.check(false, "the file is sound", problem);
    return true;
  });
}

// The padding makes some commits longer than one gathered write.
void ledger::append(const store& db, std::int64_t scale, const std::function<void()>& on_turn) {
  const auto id = ++last_id_;
  const std::string padding(sim_.random(sim_.random(8) == 0 ? 50'000 : 9000), 'x');
  const json::object entry{{"id", id}, {"amount", id * scale}, {"padding", padding}};
  expected_.possible.insert(id);
  log_position position = 0;
  db.transaction([&] {
    if (on_turn) on_turn();
    position = db.apply({op::insert{"entries", entry}}).position;
  });
  expected_.certain.insert(id);
  sim_.check(positions_.insert(position).second, "no position is used twice",
             fmt::format("position {}", position));
}

void ledger::check(const store& db, const contents& wanted, std::string_view name) const {
  auto missing = wanted.certain;
  for (const auto& entry : db.collection("entries").all()) {
    const auto id = entry.at("id").as_int64();
    missing.erase(id);
    sim_.check(wanted.possible.contains(id), name, fmt::format("entry {} should not be there", id));
  }
  for (const auto id : missing) sim_.check(false, name, fmt::format("entry {} is missing", id));
}

bool fails_with(errc code, const std::function<void()>& action) {
  try {
    action();
    return false;
  } catch (const error& failure) {
    if (failure.code() != code) throw;
    return true;
  }
}

}  // namespace millrace::app
