#include "cdc/live/engine.hpp"

#include <algorithm>

#include "cdc/log/log_reads.hpp"
#include "engine/storage/change_log.hpp"
#include "engine/storage/scratch.hpp"

namespace millrace {
namespace {

// Ids are this far apart, so that an id plus the number of a source names both.
constexpr live_engine::answer_id id_step = live_engine::answer_id{1} << 20;

}  // namespace

live_engine::live_engine(std::size_t max_bytes, clock now)
    : shared_{[this]() -> sqlite::connection& { return scratch(); }, std::move(now), max_bytes} {}

sqlite::connection& live_engine::scratch() {
  if (!scratch_) {
    auto db = open_scratch();
    view_storage::install(*db);
    scratch_ = std::move(db);
  }
  return *scratch_;
}

live_engine::answer_id live_engine::acquire(std::shared_ptr<const live_plan> plan) {
  auto known = by_identity_.find(plan->identity);
  if (known != by_identity_.end() && answers_.at(known->second).answer.has_ended()) {
    by_identity_.erase(known);
    known = by_identity_.end();
  }
  if (known == by_identity_.end()) {
    const auto id = last_id_ += id_step;
    auto& added = answers_.try_emplace(id, plan, shared_, id).first->second;
    for (std::size_t source = 0; source < plan->tests.size(); ++source)
      added.indexed_by.push_back(
          indexes_[plan->sources()[source].table->name()].add(id + source, plan->tests[source]));
    known = by_identity_.emplace(plan->identity, id).first;
    touched_.insert(id);
  }
  ++answers_.at(known->second).users;
  return known->second;
}

void live_engine::release(answer_id id) {
  auto& leaving = answers_.at(id);
  if (--leaving.users > 0) return;
  const auto& plan = leaving.answer.plan();
  for (std::size_t source = 0; source < plan.tests.size(); ++source)
    indexes_.at(plan.sources()[source].table->name())
        .remove(id + source, leaving.indexed_by[source]);
  if (const auto known = by_identity_.find(plan.identity);
      known != by_identity_.end() && known->second == id)
    by_identity_.erase(known);
  touched_.erase(id);
  auto removed = answers_.extract(id);
  if (empty()) position_.reset();
  removed.mapped().answer.reset();
}

void live_engine::add_changes(const log_chunk& chunk) {
  if (!position_ || chunk.first > *position_ + 1) return;
  for (record_reader reader{chunk}; const auto* record = reader.next();)
    if (record->position > *position_) add_change(*record);
}

void live_engine::add_change(const log_record& record) {
  position_ = record.position;
  ends_transaction_ = record.ends_transaction;
  const auto index = indexes_.find(record.collection);
  if (index == indexes_.end()) return;
  matches_.clear();
  for (const auto image : {record.old_image, record.new_image})
    if (!image.empty())
      index->second.each_match(image, [&](answer_id match) { matches_.push_back(match); });
  std::ranges::sort(matches_);
  matches_.erase(std::ranges::unique(matches_).begin(), matches_.end());
  for (const auto match : matches_) {
    const auto source = match % id_step;
    touched_.insert(match - source);
    answers_.at(match - source).answer.add_change(source, record);
  }
}

bool live_engine::settle() {
  bool enough = position_.has_value();
  for (const auto id : touched_) {
    auto& answer = answers_.at(id).answer;
    answer.finish_changes();
    enough = enough && !answer.needs_tables();
  }
  return enough;
}

void live_engine::settle_from(sqlite::connection& db, failure_lookup source_failure) {
  const auto head = read_head(db);
  change_log log{db};
  if (position_ && *position_ < head && *position_ < log.trimmed())
    restart([](const live_plan&) { return true; });
  else if (position_ && *position_ < head)
    log.scan(*position_, [&](const log_record& record) {
      add_change(record);
      return true;
    });
  position_ = head;
  ends_transaction_ = true;
  settle();
  for (const auto id : touched_) {
    auto& answer = answers_.at(id).answer;
    if (auto why = source_failure(answer.plan()))
      answer.reset(std::move(why));
    else if (answer.needs_tables())
      answer.start(db);
  }
}

void live_engine::restart(query::function_ref<bool(const live_plan&)> chosen) {
  for (auto& [id, one] : answers_) {
    if (!chosen(one.answer.plan())) continue;
    touched_.insert(id);
    one.answer.reset();
  }
}

void live_engine::take_news(query::function_ref<void(answer_id, const live_news&)> visit) {
  for (const auto id : std::exchange(touched_, {}))
    if (const auto news = answers_.at(id).answer.take_news()) visit(id, *news);
}

}  // namespace millrace
