#include "millrace/emulator.hpp"

#include <numeric>

#include "actors/consumers/consumer_run.hpp"
#include "actors/store_parts.hpp"
#include "cdc/delivery/selection.hpp"
#include "engine/catalog/catalog.hpp"
#include "sim/node.hpp"

namespace millrace {
namespace {

using namespace std::chrono_literals;

constexpr timestamp epoch = std::chrono::sys_days{std::chrono::year{2020} / 1 / 1};
constexpr std::size_t no_limit = std::numeric_limits<std::size_t>::max();
constexpr const char* consumer_name = "emulator";

void require(bool holds, const char* rule) {
  if (!holds) throw error{errc::bad_option, rule};
}

bool has_real_clock(const emulator_options& settings) {
  return settings.clock ? settings.clock == emulator_clock::real
                        : settings.mode != emulator_mode::queued;
}

std::shared_ptr<sim::machine> machine_for(const emulator_options& settings) {
  auto world = std::make_shared<sim::machine>(settings.seed);
  world->tells_real_time = has_real_clock(settings);
  return world;
}

const options& store_options(const emulator_options& settings) {
  require(settings.store.path.empty() || settings.store.path == ":memory:",
          "an emulator's store is in memory; leave its path out");
  require(settings.start != starting_position::snapshot,
          "an emulator starts from trim_horizon or latest");
  return settings.store;
}

consumer_definition consumer_for(const emulator_options& settings) {
  return {.from = settings.models,
          .shard_count = settings.shard_count,
          .batch_size = settings.batch_size,
          .max_retries = settings.max_retries,
          .backoff = {0ms, 0ms}};
}

}  // namespace

// Feeds a consumer's shards by hand, from a subscription or from a recorded log.
class emulator::impl {
public:
  impl(const json::value& model, const emulator_options& wanted)
      : settings{wanted},
        world{machine_for(wanted)},
        db{std::make_shared<store_parts>(std::make_shared<sim::node>(world, nullptr), model,
                                         store_options(wanted))} {
    attach();
    clear();
    if (settings.models.empty()) return;
    capture_ = db.subscribe([this](std::span<const change> changes) { captured(changes); },
                            {.from = settings.models, .batch_size = no_limit});
  }

  void require_in_charge() const {
    if (world->loop.running() != nullptr)
      throw error{errc::would_deadlock, "a handler cannot drive the emulator that is calling it"};
    if (closed_) throw error{errc::closed, "the emulator has been closed"};
  }

  // Runs the actors until none has work. Their timers keep up with a real clock.
  void catch_up() const {
    auto& loop = world->loop;
    if (loop.running() != nullptr) return;
    const auto behind = std::chrono::steady_clock::now() - started_ - loop.elapsed();
    loop.sleep(world->tells_real_time ? std::max(behind, 0ns) : 0ns);
  }

  void subscribe(batch_handler next) {
    catch_up();
    stop();
    fed_ = db.consumer(consumer_name).status().checkpoints;
    run_ = parts_of(db).consumers.start(
        parts_of(db).catalog.pin(), consumer_name,
        [this, next](record_batch& batch) { race(batch), next(batch); },
        {.fault_seed = settings.seed}, drive);
    handler = std::move(next);
    if (settings.start == starting_position::latest) return;
    for (const auto& event : log.events)
      if (event.position > fed_[shard_of(event, settings.shard_count)]) stream(event);
  }

  void stop() {
    handler = nullptr;
    if (const auto ending = std::exchange(run_, nullptr)) ending->stop();
  }

  /// Lets no shard deliver by itself while the result lives.
  auto hold_delivery() const {
    return on_exit{[this, usual = std::exchange(drive->batches_allowed, 0)] {
      drive->batches_allowed = usual;
    }};
  }

  // One batch at a time, so that the seed alone orders the shards, whatever the actors did before.
  void pump(std::size_t max_batches) {
    catch_up();
    if (!run_) return;
    const auto held = hold_delivery();
    while (max_batches > 0 && deliver_any()) --max_batches;
  }

  void replay(std::vector<change_record> events, const replay_options& chaos) {
    require(run_ != nullptr, "nobody would get the replay; subscribe first");
    validate(delivery_faults{.duplicate = chaos.duplicate});
    std::ranges::stable_sort(events, {}, &change_record::sequence_number);
    catch_up();
    const auto held = hold_delivery();
    std::map<std::size_t, std::deque<change_record>> shards;
    for (auto& event : events)
      shards[shard_of(event, settings.shard_count)].push_back(std::move(event));
    while (!shards.empty()) {
      auto next = shards.begin();
      if (chaos.shuffle) std::advance(next, random_() % shards.size());
      auto& left = next->second;
      const auto slice =
          chaos.shuffle ? 1 + random_() % std::min(left.size(), settings.batch_size) : left.size();
      for (std::size_t i = 0; i < slice; ++i, left.pop_front())
        feed_replayed(std::move(left.front()), happens(chaos.duplicate, random_));
      if (left.empty()) shards.erase(next);
      pump(no_limit);
    }
  }

  void clear() {
    auto& store = parts_of(db);
    store.writes.transaction([&] {
      auto& file = store.writes.held().db();
      const consumer_table table{file, consumer_name};
      table.reset(file, checkpoint{});
      table.discard(file, std::nullopt);
    });
    *drive = {.failed_only = settings.redelivery == redelivery::failed_only,
              .batches_allowed = settings.mode == emulator_mode::immediate ? no_limit : 0};
    log = {settings.seed};
    random_.seed(settings.seed);
    raced.reset();
    recompute = nullptr;
    world->clock_error += epoch - world->now();
  }

  void close() {
    stop();
    capture_.reset();
    closed_ = true;
  }

  void stop_capturing() {
    catch_up();  // Lets the emulator's own subscription end.
    auto& store = parts_of(db);
    if (captured_.empty() || store.live.size() > 0 || !store.subscribers.empty()) return;
    parts_of(db).writes.redefine([&](sqlite::connection& file) {
      for (const auto& name : captured_) catalog{file}.remove(kind::capture, name);
    });
    captured_.clear();
  }

  emulator_options settings;
  std::shared_ptr<sim::machine> world;
  store db;
  std::shared_ptr<manual_drive> drive = std::make_shared<manual_drive>();
  event_log log;
  batch_handler handler;
  std::optional<std::string> raced;
  recompute_hook recompute;

private:
  // The consumer is not declared in the store's options. That would capture its collections for
  // good, and all collections if it names none.
  void attach() {
    const auto pinned = parts_of(db).catalog.pin();
    const auto& tables = pinned->tables;
    const auto defined = consumer_for(settings);
    const selection wanted{consumer_name, defined, tables};
    parts_of(db).writes.redefine([&](sqlite::connection& file) {
      for (const auto& name : settings.models)
        if (!tables.at(name).model().is_view() && catalog{file}.define(kind::capture, {name, true}))
          captured_.push_back(name);
      consumer_table::define(file, consumer_name, defined, wanted.sources());
    });
  }

  bool deliver_any() {
    std::vector<std::size_t> untried(settings.shard_count);
    std::iota(untried.begin(), untried.end(), 0);
    for (drive->batches_allowed = 1; !untried.empty(); untried.pop_back()) {
      std::swap(untried[random_() % untried.size()], untried.back());
      run_->signal(untried.back(), record_range{});
      catch_up();
      if (drive->batches_allowed == 0) return true;
    }
    return false;
  }

  void captured(std::span<const change> changes) {
    for (const auto& next : changes) {
      log.events.emplace_back(to_record(next)).shard_count = settings.shard_count;
      stream(log.events.back());
    }
  }

  bool streams() const {
    return settings.mode == emulator_mode::immediate || settings.mode == emulator_mode::queued;
  }

  void stream(const change_record& event) {
    if (streams()) feed(event, event.position, false);
  }

  // While the emulator streams, checkpoints are positions in its own store. A recorded event's
  // position is from another store, so it must not move them.
  void feed_replayed(change_record event, bool duplicated) {
    const auto through = streams() ? fed_[shard_of(event, settings.shard_count)] : event.position;
    feed(std::move(event), through, duplicated);
  }

  // The emulator's checkpoint is the position of a record in that shard. A durable consumer's can
  // be any position in the log.
  void feed(change_record event, log_position through, bool duplicated) {
    if (!run_) return;
    const auto shard = shard_of(event, settings.shard_count);
    const checkpoint before{std::exchange(fed_[shard], through)};
    record_range one{.through = checkpoint{through}};
    one.records.push_back(
        {.record = held_record{std::move(event)}, .before = before, .duplicated = duplicated});
    run_->signal(shard, std::move(one));
  }

  void race(const record_batch& batch) const {
    for (const auto& record : batch)
      if (raced && recompute) recompute(*raced, record);
  }

  std::shared_ptr<consumer_run> run_;
  std::vector<log_position> fed_;  // By shard.
  std::mt19937_64 random_;
  std::optional<subscription> capture_;
  std::vector<std::string> captured_;  // The models that only the emulator captures.
  steady_time started_ = std::chrono::steady_clock::now();
  bool closed_ = false;
};

emulator::emulator(const json::value& model, const emulator_options& settings)
    : impl_{std::make_unique<impl>(model, settings)} {}

emulator::~emulator() {
  impl_->drive->batches_allowed = 0;
  impl_->close();
}

const store& emulator::db() const {
  return impl_->db;
}

void emulator::subscribe(batch_handler handler) const {
  impl_->require_in_charge();
  require(handler != nullptr, "subscribe needs a handler");
  impl_->subscribe(std::move(handler));
}

void emulator::unsubscribe() const {
  impl_->require_in_charge();
  impl_->catch_up();
  impl_->stop();
}

void emulator::flush() const {
  impl_->require_in_charge();
  impl_->catch_up();
}

void emulator::pump(std::size_t max_batches) const {
  impl_->require_in_charge();
  impl_->pump(max_batches);
}

void emulator::advance_clock(std::chrono::milliseconds span) const {
  impl_->require_in_charge();
  require(!impl_->world->tells_real_time, "only a simulated clock can be advanced");
  require(span >= 0ms && span <= std::chrono::years{100}, "a clock advances by 0 to 100 years");
  impl_->world->loop.sleep(span);
  impl_->pump(no_limit);
}

std::chrono::milliseconds emulator::now() const {
  return impl_->world->now() - epoch;
}

void emulator::fault(const fault_spec& changes) const {
  const auto& old = impl_->drive->faults;
  const delivery_faults merged{changes.duplicate.value_or(old.duplicate),
                               changes.reorder.value_or(old.reorder),
                               changes.delay.value_or(old.delay),
                               changes.drop_then_redeliver.value_or(old.drop_then_redeliver),
                               changes.partial_batch_failure.value_or(old.partial_batch_failure)};
  validate(merged);
  require(merged.delay.max == 0ms || impl_->settings.mode == emulator_mode::queued,
          "a delay needs queued mode");
  impl_->catch_up();
  impl_->drive->faults = merged;
}

void emulator::inject_concurrent_recompute(std::string ref) const {
  impl_->catch_up();
  impl_->raced = std::move(ref);
}

void emulator::on_concurrent_recompute(recompute_hook hook) const {
  impl_->require_in_charge();
  impl_->catch_up();
  impl_->recompute = std::move(hook);
}

event_log emulator::record() const {
  impl_->catch_up();
  return impl_->log;
}

void emulator::replay(const event_log& log, const replay_options& settings) const {
  impl_->require_in_charge();
  impl_->replay(log.events, settings);
}

std::map<std::string, std::string> emulator::checkpoints() const {
  impl_->catch_up();
  const auto positions = impl_->db.consumer(consumer_name).status().checkpoints;
  std::map<std::string, std::string> reached;
  for (std::size_t shard = 0; shard < positions.size(); ++shard)
    if (positions[shard] > 0)
      reached[std::to_string(shard)] = to_record({.position = positions[shard]}).sequence_number;
  return reached;
}

std::vector<dead_letter> emulator::dead_letters() const {
  impl_->catch_up();
  const auto source = impl_->db.consumer(consumer_name);
  std::vector<dead_letter> all;
  for (auto page = source.dead_letters(); !page.empty(); page = source.dead_letters(all.back().id))
    all.insert(all.end(), page.begin(), page.end());
  return all;
}

void emulator::reset() const {
  auto kept = impl_->handler;
  unsubscribe();
  impl_->clear();
  if (kept) impl_->subscribe(std::move(kept));
}

void emulator::close() const {
  impl_->catch_up();
  impl_->close();
  impl_->stop_capturing();
}

}  // namespace millrace
