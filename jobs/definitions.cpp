#include "jobs/definitions.hpp"

#include <algorithm>
#include <set>

#include <boost/json/value_from.hpp>

#include "cdc/delivery/consumer_table.hpp"
#include "jobs/schedule.hpp"
#include "jobs/triggers.hpp"
#include "jobs/upkeep.hpp"

namespace millrace::jobs {
namespace {

definition definition_of(const std::string& name, const job_rules& rules,
                         const std::optional<std::string>& ticks) {
  json::object body{{"maxAttempts", rules.max_attempts},    {"leaseMs", rules.lease.count()},
                    {"baseMs", rules.backoff.base.count()}, {"capMs", rules.backoff.cap.count()},
                    {"jitter", rules.backoff.jitter},       {"keepMs", rules.keep.count()}};
  if (rules.timeout) body["timeoutMs"] = rules.timeout->count();
  if (rules.max_running) body["maxRunning"] = *rules.max_running;
  if (rules.max_per_key) body["maxPerKey"] = *rules.max_per_key;
  if (rules.rate) body["rate"] = json::array{rules.rate->count, rules.rate->period.count()};
  if (rules.keep_dead) body["keepDeadMs"] = rules.keep_dead->count();
  if (ticks) body["schedule"] = *ticks;
  return {name, std::move(body)};
}

// `on` is a trigger, or the definition of the consumer that runs it.
template <class Trigger>
json::object describe(const Trigger& on) {
  const auto as_set = [](const auto& names) {
    return json::value_from(std::set<std::string>{names.begin(), names.end()});
  };
  json::object body{{"enters", on.enters}};
  body["from"] = as_set(on.from);
  body["events"] = as_set(on.events);
  if (on.where) body["where"] = *on.where;
  return body;
}

definition definition_of(const std::string& name, const job_definition& declared) {
  auto recorded = definition_of(
      name, declared.rules,
      declared.schedule ? std::optional{schedule{*declared.schedule}.encode()} : std::nullopt);
  if (declared.on) recorded.body.as_object()["trigger"] = describe(*declared.on);
  return recorded;
}

bool only_lacks_schedule(const definition& wanted, definition stored) {
  return stored.body.as_object().erase("schedule") > 0 && json_equal(stored.body, wanted.body);
}

// Changes the record without marking the old form as replaced, so either may be declared later.
void amend(catalog& records, const definition& stored, const definition& next) {
  records.reinstate(kind::job, next);
  records.define(kind::job, next);
  records.reinstate(kind::job, stored);
}

// A dropped trigger is kept in the record's settings. The definition with that trigger counts as
// replaced only once a declaration leaves the trigger out.
void record(catalog& records, const definition& wanted) {
  auto stored = records.find(kind::job, wanted.name);
  if (stored && !stored->settings.is_null()) {
    definition declared{stored->name, stored->body};
    declared.body.as_object()["trigger"] = stored->settings.at("droppedTrigger");
    amend(records, *stored, declared);
    stored = declared;
  }
  if (stored && only_lacks_schedule(wanted, *stored))
    amend(records, *stored, wanted);
  else
    records.define(kind::job, wanted);
}

}  // namespace

void record_existing(sqlite::connection& db) {
  catalog records{db};
  if (records.fact("unrecorded_kinds").is_null()) return;
  records.set_fact("unrecorded_kinds", nullptr);
  const auto triggered = triggered_kinds(db);
  for (const auto& row : all_kinds(db)) {
    auto recorded = definition_of(row.name, row.rules, row.schedule);
    if (std::ranges::count(triggered, row.name) > 0)
      recorded.body.as_object()["trigger"] =
          describe(consumer_table{db, trigger_name(row.name)}.defined());
    records.define(kind::job, recorded);
  }
}

void declare(sqlite::connection& db, admission& admitted, declarations kinds, timestamp now) {
  catalog records{db};
  std::erase_if(kinds, [&](const auto& entry) {
    const auto wanted = definition_of(entry.first, entry.second);
    const bool is_admitted = admitted.admit(db, kind::job, wanted);
    if (is_admitted) record(records, wanted);
    return !is_admitted;
  });
  define(db, kinds, now);
}

std::vector<definition> unscheduling(sqlite::connection& db, const declarations& kinds) {
  catalog records{db};
  std::vector<definition> found;
  for (const auto& [name, declared] : kinds) {
    const auto wanted = definition_of(name, declared);
    const auto stored = records.find(kind::job, name);
    if (stored && only_lacks_schedule(wanted, *stored) && records.is_replaced(kind::job, wanted))
      found.push_back(wanted);
  }
  return found;
}

void record_drop(sqlite::connection& db, std::string_view name, std::string_view part) {
  catalog records{db};
  const auto stored = records.find(kind::job, name);
  if (!stored || !stored->body.as_object().contains(part)) return;
  auto next = *stored;
  if (part == "trigger") next.settings.emplace_object()["droppedTrigger"] = next.body.at(part);
  next.body.as_object().erase(part);
  amend(records, *stored, next);
}

}  // namespace millrace::jobs
