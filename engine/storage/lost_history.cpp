#include "engine/storage/lost_history.hpp"

#include <algorithm>

#include "engine/catalog/catalog.hpp"
#include "engine/storage/change_log.hpp"

namespace millrace {
namespace {

constexpr std::string_view copy_label = "copy";

// The microseconds since 1970. No store makes a million changes a second for long, so they are
// ahead of every lost history, and however many gaps there are they stay below 2^53, which JSON
// holds exactly. A clock that is wrong still gives a gap, whose size is unlikely to repeat.
log_position end_of_gap(log_position highest_known, timestamp now) {
  constexpr std::int64_t latest = std::int64_t{7} << 50;  // In the year 2219.
  constexpr log_position spread = 1 << 28;
  const auto micros = std::chrono::microseconds{now.time_since_epoch()}.count();
  const auto clock = static_cast<log_position>(std::clamp<std::int64_t>(micros, 0, latest));
  return clock > highest_known
             ? clock
             : highest_known + spread + static_cast<log_position>(micros) % spread;
}

}  // namespace

void label_as_copy(sqlite::connection& copy) {
  catalog{copy}.set_fact(copy_label, 1);
}

void skip_lost_history(database_file& file, const std::optional<high_water_mark::reading>& mark,
                       bool had_mark, timestamp now) {
  auto& db = file.writer();
  catalog facts{db};
  change_log log{db};
  const auto identity = to_json(facts.fact("identity"));
  const bool is_intact =
      mark && !mark->is_copy && mark->identity == identity && mark->position <= log.head();
  if (is_intact || file.high_water() == nullptr) return;

  const bool is_set_back = had_mark || mark || !facts.fact(copy_label).is_null();
  facts.set_fact(copy_label, nullptr);  // A write, so the mark is reset only under the lock.
  // The mark may be left from a removed store of this name, whose readers will come to this one.
  const auto given_out = file.high_water()->read().value_or(high_water_mark::reading{}).position;
  if (is_set_back || given_out > 0) {
    log.skip_to(end_of_gap(std::max(log.head(), given_out), now), now);
    db.run("UPDATE _millrace_meta SET value = ?1 WHERE name = 'pruned_job' AND value < ?1",
           log.head());
  }
  // Before the commit: if that is lost, the next open finds the file behind its mark.
  file.high_water()->reset(identity, log.head());
}

}  // namespace millrace
