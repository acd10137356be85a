#include "actors/consumers/consumer_run.hpp"

#include <spdlog/logger.h>

#include "actors/consumers/delivery_hook.hpp"
#include "cdc/log/log_reads.hpp"

namespace millrace {
namespace {

// Another store's commit may be a handover, a reset or a redrive. Most are not, so one reload
// covers all the commits in this span.
constexpr std::chrono::milliseconds reload_interval{250};

bool has_code(const std::exception_ptr& failure, errc code) {
  try {
    std::rethrow_exception(failure);
  } catch (const error& coded) {
    return coded.code() == code;
  } catch (...) {
    return false;
  }
}

bool injects(const delivery_faults& faults) {
  return faults.duplicate > 0 || faults.reorder || faults.delay.max.count() > 0 ||
         faults.drop_then_redeliver > 0 || faults.partial_batch_failure > 0;
}

record_batch decode(const std::vector<held_record>& records, std::size_t shard,
                    std::size_t shard_count) {
  std::vector<change_record> decoded;
  decoded.reserve(records.size());
  for (const auto& record : records)
    decoded.emplace_back(record.decode()).shard_count = shard_count;
  return record_batch{std::move(decoded), shard};
}

// A record for which `where` raises an error becomes a dead letter, and no handler sees it. Returns
// whether the batch has one. A batch that has others too is halved, which spends no retries.
bool fail_undecided(record_batch& batch, const selection& wanted) {
  for (const auto& record : batch)
    if (auto reason = wanted.error_for(record)) batch.give_up(record, *std::move(reason));
  const auto& failed = batch.failures();
  if (failed.empty()) return false;
  if (failed.size() < batch.records().size()) batch.fail_all(failed.begin()->second);
  return true;
}

void prepare_staged(handled_batch& outcome, const table_set& tables) {
  auto& batch = outcome.batch;
  for (const auto& [record, write] : batch.staged()) {
    auto& prepared = outcome.writes.emplace_back();
    try {
      prepared = prepare_writes(tables, {&write, 1});
    } catch (const error& failure) {
      record ? batch.fail(batch.records()[*record], failure.what())
             : batch.fail_all(failure.what());
    }
  }
}

}  // namespace

consumer_run::consumer_run(consumer_services services, worker_pool& pool, pinned_catalog catalog,
                           consumer_table table, batch_handler handler, consume_options settings,
                           std::shared_ptr<manual_drive> drive)
    : services_{services},
      pool_{pool},
      catalog_{std::move(catalog)},
      table_{std::move(table)},
      wanted_{table_.name(), table_.defined(), catalog_->tables},
      holder_{random_uuid(host())},
      handler_{std::move(handler)},
      settings_{std::move(settings)},
      drive_{std::move(drive)} {
  if (!handler_) throw error{errc::bad_option, "a consumer needs a handler"};
  validate(settings_.faults);
}

void consumer_run::start() {
  const auto shards = read_shards();
  feed().advance_to(reads().read(read_head));
  std::mt19937_64 seeds{drive_ || injects(settings_.faults) ? settings_.fault_seed
                                                            : random_seed(host())};
  const std::lock_guard lock{mutex_};
  if (stopping_) return;
  for (const auto& stored : shards) {
    shard_actors_.push_back(
        start_consumer_shard(shared_from_this(), shard_actors_.size(), stored, seeds()));
    seen_versions_.push_back(stored.row.version);
    ++tasks_;
  }
  if (!drive_) follow_other_stores();
}

// It reads the checkpoints from the file, since another process may be running some of the shards.
void consumer_run::drain() {
  const auto head = reads().read(read_head);
  feed().advance_to(head);
  std::unique_lock lock{mutex_};
  held_up_ = nullptr;
  for (const auto& shard : shard_actors_) shard(checkpoint_wanted{head});
  for (;;) {
    if (ended_by_ || held_up_) std::rethrow_exception(ended_by_ ? ended_by_ : held_up_);
    if (stopping_) throw error{errc::cancelled, "the consumer has been stopped"};
    const auto events = events_;
    lock.unlock();
    const auto shards = read_shards();
    if (std::ranges::all_of(shards, [&](const shard_seen& one) {
          const auto& reached = one.row.reached;
          return reached.position >= head && !reached.snapshot && !one.row.has_redrives;
        }))
      return;
    lock.lock();
    host().wait(lock, changed_, [&] { return events_ != events; });
  }
}

void consumer_run::ask_to_stop() {
  const std::lock_guard lock{mutex_};
  stop_shards();
}

void consumer_run::stop() {
  ask_to_stop();
  if (!services_.calls.may_wait_for_store()) return;
  std::unique_lock lock{mutex_};
  host().wait(lock, changed_, [&] { return tasks_ == 0; });
  const std::pair released{std::exchange(handler_, {}), std::exchange(settings_.on_error, {})};
  lock.unlock();
}

bool consumer_run::is_stopping() {
  const std::lock_guard lock{mutex_};
  return stopping_;
}

void consumer_run::stop_shards() {
  stopping_ = true;
  foreign_commits_ = nullptr;
  for (const auto& shard : std::exchange(shard_actors_, {})) shard(stop_requested{});
  announce();
}

void consumer_run::announce() {
  ++events_;
  changed_.notify_all();
}

std::vector<shard_seen> consumer_run::read_shards() const {
  std::vector<shard_seen> shards;
  reads().read_snapshot([&](sqlite::connection& db) {
    const auto origin = std::make_shared<const consumer_origin>(table_.origin(db));
    for (auto& row : table_.shards(db)) shards.push_back({std::move(row), origin});
  });
  return shards;
}

void consumer_run::reload_shards() {
  try {
    pass_on(read_shards());
  } catch (const error&) {
    shard_row_failed(std::current_exception());
  }
}

void consumer_run::pass_on(const std::vector<shard_seen>& shards) {
  const std::lock_guard lock{mutex_};
  for (std::size_t i = 0; i < shard_actors_.size(); ++i) {
    const auto& row = shards[i].row;
    if (std::exchange(seen_versions_[i], row.version) != row.version || row.has_redrives)
      shard_actors_[i](shards[i]);
  }
  announce();
}

void consumer_run::follow_other_stores() {
  reload_timer_.emplace(group(), [alive = weak_from_this()] {
    if (const auto self = alive.lock()) self->post([run = self.get()] { run->reload_shards(); });
  });
  foreign_commits_ = services_.commits.listen(topic::foreign_commit, [alive = weak_from_this()] {
    if (const auto self = alive.lock()) self->reload_timer_->start_within(reload_interval);
  });
}

void consumer_run::signal(std::size_t shard, shard_signal next) {
  const std::lock_guard lock{mutex_};
  if (shard < shard_actors_.size()) shard_actors_[shard](std::move(next));
}

std::uint64_t consumer_run::times_fired(delivery_fault fault) const {
  return fired_.at(static_cast<std::size_t>(fault));
}

delivery_policy consumer_run::policy() const {
  const auto& defined = table_.defined();
  return {defined.batch_size, defined.max_retries, defined.backoff, drive_ && drive_->failed_only};
}

fault_plan consumer_run::faults() {
  const auto& own = drive_ ? drive_->faults : settings_.faults;
  auto* hook = drive_ || injects(own) ? nullptr : dynamic_cast<delivery_hook*>(&host());
  return {hook != nullptr ? hook->faults_for(table_.name()) : own, hook == nullptr,
          [this, hook](delivery_fault fault, log_position position) {
            if (hook != nullptr && !hook->fires(fault, table_.name(), position)) return false;
            ++fired_.at(static_cast<std::size_t>(fault));
            return true;
          }};
}

void consumer_run::post(std::function<void()> task) {
  {
    const std::lock_guard lock{mutex_};
    if (tasks_ == 0) return;  // It has stopped for good, and the store may be closing.
    ++tasks_;
  }
  pool_.post([self = shared_from_this(), task = std::move(task)] {
    task();
    self->task_ended();
  });
}

void consumer_run::task_ended() {
  const std::lock_guard lock{mutex_};
  if (--tasks_ == 0) announce();
}

void consumer_run::call(std::vector<held_record> records, std::size_t shard,
                        std::function<void(std::shared_ptr<handled_batch>)> done) {
  if (drive_) --drive_->batches_allowed;
  post([this, records = std::move(records), shard, done = std::move(done)] {
    std::shared_ptr<handled_batch> outcome;
    try {
      outcome = std::make_shared<handled_batch>(
          handled_batch{decode(records, shard, table_.defined().shard_count)});
      if (!fail_undecided(outcome->batch, wanted_)) handler_(outcome->batch);
      prepare_staged(*outcome, catalog_->tables);
    } catch (...) {
      outcome ? outcome->batch.fail_all(message_of(std::current_exception()))
              : end_with(std::current_exception());
    }
    done(std::move(outcome));
  });
}

void consumer_run::committed(const verdict& outcome, const record_batch* batch) {
  auto& logger = group().logger();
  for (const auto& [source, attempts, reason] : outcome.deaths)
    logger.warn(
        "the consumer \"{}\" gave up on change {} after {} attempt{}, and keeps it as a "
        "dead letter: {}",
        table_.name(), source.record.position(), attempts, attempts == 1 ? "" : "s", reason);
  if (batch != nullptr && outcome.deaths.empty() && !outcome.bisects && !outcome.deferral &&
      (batch->whole_failure() || !batch->failures().empty()))
    logger.warn(
        "the consumer \"{}\" will retry: {}", table_.name(),
        batch->whole_failure() ? *batch->whole_failure() : batch->failures().begin()->second);
  const std::lock_guard lock{mutex_};
  announce();
}

bool consumer_run::shard_row_failed(const std::exception_ptr& failure) {
  const bool is_final = has_code(failure, errc::superseded) || has_code(failure, errc::log_trimmed);
  if (is_final)
    end_with(failure);
  else
    held_up_by(failure);
  return is_final;
}

// A shard finds the log trimmed only if it was reset, handed over or cut off. Its row says which.
void consumer_run::read_failed(const std::exception_ptr& failure) {
  if (has_code(failure, errc::log_trimmed)) return post([this] { reload_shards(); });
  const bool is_final =
      has_code(failure, errc::corrupt_log) || has_code(failure, errc::unknown_collection);
  if (is_final)
    end_with(failure);
  else
    held_up_by(failure);
}

void consumer_run::held_up_by(const std::exception_ptr& failure) {
  group().logger().warn("the consumer \"{}\" is held up: {}", table_.name(), message_of(failure));
  const std::lock_guard lock{mutex_};
  held_up_ = failure;
  announce();
}

void consumer_run::end_with(const std::exception_ptr& failure) {
  {
    const std::lock_guard lock{mutex_};
    if (stopping_) return;
    ended_by_ = failure;
    ++tasks_;  // Makes `stop` wait for the report below.
    stop_shards();
  }
  group().logger().error("the consumer \"{}\" has stopped: {}", table_.name(), message_of(failure));
  post([this, failure] {
    try {
      if (settings_.on_error) settings_.on_error(failure);
    } catch (...) {
      group().logger().error("its on_error threw too: {}", message_of(std::current_exception()));
    }
  });
  task_ended();
}

}  // namespace millrace
