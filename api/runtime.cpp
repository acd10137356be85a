#include "api/runtime.hpp"

#include <fmt/format.h>
#include <spdlog/logger.h>

#include "engine/require_option.hpp"
#include "jobs/definitions.hpp"
#include "jobs/triggers.hpp"
#include "jobs/upkeep.hpp"

namespace millrace {
namespace {

void validate(const options& settings) {
  using jobs::is_span;
  require_option(settings.max_pending_writes > 0 && settings.max_pending_bytes > 0 &&
                     settings.max_pending_tasks > 0,
                 "max_pending_writes, max_pending_bytes and max_pending_tasks must be at least 1");
  require_option(is_span(settings.busy_timeout) && is_span(settings.queue_timeout) &&
                     is_span(settings.retention.age),
                 "timeouts and the log's retention must be from 0 to 100 years");
  for (const auto& [name, view] : settings.views)
    require_option(is_span(view.throttle),
                   "the throttle of " + name + " must be from 0 to 100 years");
  jobs::validate(settings.jobs);
}

std::shared_ptr<spdlog::logger> make_logger(const options& settings) {
  validate(settings);  // This is the first use of them.
  auto logger = std::make_shared<spdlog::logger>("millrace");
  logger->set_level(settings.log_sink ? spdlog::level::trace : spdlog::level::off);
  if (settings.log_sink) logger->sinks().push_back(settings.log_sink);
  return logger;
}

json::object prepare_file(database_file& file, registration& wanted, const options& settings,
                          actor_host& host) {
  wanted.apply(file, [&](sqlite::connection& db) {
    jobs::record_existing(db);
    // A schedule that is left out stops, even if that goes back to an earlier definition.
    for (const auto& old : jobs::unscheduling(db, settings.jobs))
      catalog{db}.reinstate(kind::job, old);
    jobs::declare(db, wanted, settings.jobs, host.now());
  });
  auto capabilities = file.describe();
  capabilities["validated"] = static_cast<bool>(settings.compile_schema);
  auto& all = capabilities["operators"].emplace_array();
  json::array pushable;
  for (const auto& [name, entry] : settings.operators.operators()) {
    all.emplace_back(name);
    if (entry.pushable) pushable.emplace_back(name);
  }
  capabilities["pushableOperators"] = std::move(pushable);
  return capabilities;
}

options without_replaced_retention(options settings, const registration& opened) {
  for (const auto& old : opened.replaced())
    if (old.kind == kind::retention) settings.retain.erase(old.wanted.name);
  return settings;
}

}  // namespace

runtime::runtime(std::shared_ptr<actor_host> host, const json::value& model,
                 const options& settings) try
    : host_{std::move(host)},
      logger_{make_logger(settings)},
      tables_{parse_model(model), settings.compile_schema, *host_, settings.operators},
      after_fetch_{settings.after_fetch},
      registration_{tables_, jobs::with_triggers(settings), *host_},
      file_{settings, *host_, tables_.names()},
      capabilities_{prepare_file(file_, registration_, settings, *host_)},
      planner_{tables_, settings.profile, static_cast<bool>(settings.compile_schema)},
      max_pending_reads_{settings.max_pending_tasks},
      queue_timeout_{settings.queue_timeout},
      callbacks_{std::make_shared<callbacks>(host_, group_, settings)},
      feed_{timers_, [this](auto task) { log_reader_.post(std::move(task)); },
            [this](const auto& action) {
              read_snapshot([&](sqlite::connection& db) { action(change_log{db}); });
            },
            !file_.in_memory()},
      consumers_{*this, group_, timers_, settings, !file_.in_memory()},
      expiry_{*this, timers_, without_replaced_retention(settings, registration_)},
      owner_{group_,
             timers_,
             *callbacks_,
             file_,
             tables_,
             settings,
             [this](commit_result commit) {
               if (commit.last_chunk) last_logged_ = commit.head;
               host_->committed(commit.last_chunk.get());
               if (commit.warnings) consumers_.warn(*std::move(commit.warnings));
               if (commit.redefined) log_reader_.post([this] { views_.reload(); });
               jobs_.committed();
               expiry_.committed();
               feed_.publish(std::move(commit));
             }},
      views_{*this, settings.views},
      live_{*this, settings.live} {
  owner_.held().restrict_to(planner_.predicates());
  owner_.held().opened_after(registration_.migrations_seen().value_or(0));
  tables_.enqueue_with([this](const op::enqueue& job) { return jobs_.prepare(job); });
  try {
    read_snapshot([&](sqlite::connection& db) { views_.current(db); });
    if (!read_only()) consumers_.warn(consumers_.warnings());
    if (settings.starts_expiry) expiry_.start();
  } catch (...) {
    stop_actors();
    throw;
  }
  for (const auto& old : registration_.replaced()) logger_->warn("{}", old.what());
  logger_->info("opened {}", file_.in_memory() ? "a store in memory" : settings.path.string());
} catch (const error& failure) {
  jobs::blame_trigger(failure);
}

void runtime::require_unrestricted(std::string_view what) const {
  if (!planner_.predicates().empty())
    throw error{errc::profile_refused,
                fmt::format("{} would cover the rows that the profile hides", what)};
}

bool runtime::may_close() const {
  return !group_.runs_caller() && !in_transaction() && !calling_out_.is_set() &&
         !callbacks_->committing().is_set() && !jobs_.handlers().is_set();
}

std::size_t runtime::close() {
  if (!may_close())
    throw error{errc::would_deadlock,
                "a store cannot be closed from code that it is running, such as a handler"};
  const std::lock_guard one_closer{closing_};
  std::size_t left_running = 0;
  if (!std::exchange(closed_, true)) {
    left_running = jobs_.stop();
    consumers_.ask_all_to_stop();
    live_.close();  // A handler may be waiting for a watcher.
    // Before the gate, so that a handler in progress can still use the store.
    cancel_subscribers();
    gate_.close(*host_);
    cancel_subscribers();
    views_.catch_up(last_logged_);
    stop_actors();
    logger_->info("closed");
  }
  return left_running;
}

void runtime::start_read(worker_pool& pool, std::function<void()> task) {
  if (in_transaction()) return task();
  if (!pool.wait_for_room(max_pending_reads_, queue_timeout_))
    throw error{errc::queue_timeout,
                "too many asynchronous reads are waiting; start fewer, or raise the queue timeout"};
  pool.post(std::move(task));
}

bool runtime::is_followed() {
  const std::lock_guard lock{subscribers_mutex_};
  return live_.size() > 0 ||
         !std::ranges::all_of(subscribers_, &std::weak_ptr<subscriber>::expired);
}

void runtime::cancel_subscribers() {
  consumers_.stop_all();
  std::unique_lock lock{subscribers_mutex_};
  const auto all = std::exchange(subscribers_, {});
  lock.unlock();
  for (const auto& known : all)
    if (const auto user = known.lock()) {
      user->cancel();
      user->await_calls();
    }
}

// Each step comes after all that could still send it work.
void runtime::stop_actors() {
  feed_.close();
  views_.close();
  for (auto* pool :
       {&queries_, &view_reads_, &handlers_, &consumers_.pool(), &log_reader_, &callbacks_->pool()})
    pool->drain();
  owner_.close();
  group_.stop_all();
  file_.close();
}

std::shared_ptr<subscriber> runtime::subscribe(change_handler handler, subscribe_options settings) {
  auto user = subscriber::start({group_, timers_, feed_, handlers_, *logger_}, std::move(handler),
                                std::move(settings));
  const std::lock_guard lock{subscribers_mutex_};
  std::erase_if(subscribers_, [](const auto& known) { return known.expired(); });
  subscribers_.push_back(user);
  return user;
}

}  // namespace millrace
