#include "jobs/definitions.hpp"

#include <algorithm>

#include "cdc/consumer/ledger.hpp"
#include "jobs/schedule.hpp"
#include "jobs/triggers.hpp"
#include "jobs/upkeep.hpp"

namespace millrace::jobs {
namespace {

definition definition_of(const std::string& name, const job_rules& rules,
                         const std::optional<std::string>& ticks, bool is_triggered) {
  json::object body{{"maxAttempts", rules.max_attempts},    {"leaseMs", rules.lease.count()},
                    {"baseMs", rules.backoff.base.count()}, {"capMs", rules.backoff.cap.count()},
                    {"jitter", rules.backoff.jitter},       {"keepMs", rules.keep.count()}};
  if (rules.timeout) body["timeoutMs"] = rules.timeout->count();
  if (rules.max_running) body["maxRunning"] = *rules.max_running;
  if (rules.max_per_key) body["maxPerKey"] = *rules.max_per_key;
  if (rules.rate) body["rate"] = json::array{rules.rate->count, rules.rate->period.count()};
  if (rules.keep_dead) body["keepDeadMs"] = rules.keep_dead->count();
  if (ticks) body["schedule"] = *ticks;
  if (is_triggered) body["triggered"] = true;  // The trigger's own definition is a consumer's.
  return {name, std::move(body)};
}

bool has_trigger(sqlite::connection& db, const std::string& name) {
  return std::ranges::count(triggered_kinds(db), name) > 0;
}

// Triggers are registered with the consumers, before their kinds are found to be out of date.
void undo_trigger(sqlite::connection& db, const std::string& name) {
  const auto current = catalog{db}.find(kind::job, name);
  if (!current->body.as_object().contains("triggered") && has_trigger(db, name))
    ledger{db, trigger_name(name)}.drop(db);
}

// In a file of format 1, only the queue's own table has a kind's rules. There a kind with the
// defaults may never have been declared.
void record_existing(sqlite::connection& db, const std::string& name) {
  if (!installed(db) || catalog{db}.generation(kind::job, name)) return;
  if (const auto row = find_kind(db, name); row && (row->schedule || row->rules != job_rules{}))
    catalog{db}.define(kind::job,
                       definition_of(name, row->rules, row->schedule, has_trigger(db, name)));
}

}  // namespace

void declare(sqlite::connection& db, registration& open,
             std::map<std::string, job_definition> kinds, timestamp now) {
  std::erase_if(kinds, [&](const auto& entry) {
    const auto& [name, wanted] = entry;
    record_existing(db, name);
    const auto ticks =
        wanted.schedule ? std::optional{schedule{*wanted.schedule}.encode()} : std::nullopt;
    const auto recorded = definition_of(name, wanted.rules, ticks, wanted.on.has_value());
    const bool is_admitted = open.admit(db, kind::job, recorded);
    if (is_admitted)
      catalog{db}.define(kind::job, recorded);
    else
      undo_trigger(db, name);
    return !is_admitted;
  });
  define(db, kinds, now);
}

}  // namespace millrace::jobs
