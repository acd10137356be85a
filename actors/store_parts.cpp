#include "actors/store_parts.hpp"

#include <fmt/format.h>
#include <spdlog/logger.h>

#include "engine/require_option.hpp"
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

json::object capabilities_of(database_file& file, const options& settings) {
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

auto retention_in_force(std::map<std::string, retention_rule> rules, const opened_file& opened) {
  for (const auto& old : opened.replaced)
    if (old.kind == kind::retention) rules.erase(old.wanted.name);
  return rules;
}

}  // namespace

store_parts::store_parts(std::shared_ptr<actor_host> on, const json::value& written,
                         const options& settings) try
    : host{std::move(on)},
      logger{make_logger(settings)},
      model{parse_model(written), settings.compile_schema, *host, settings.operators},
      after_fetch{settings.after_fetch},
      wanted_{std::in_place, model, settings, *host},
      file_{settings, *host, model.names()},
      opened_{wanted_->apply(file_)},
      capabilities{capabilities_of(file_, settings)},
      catalog{opened_.tables, settings},
      actors{*host, *logger},
      continuations{std::make_shared<continuation_pool>(host, actors, settings)},
      writes{actors,
             *continuations,
             file_,
             model,
             catalog.first().queries.predicates(),
             opened_.migrations.value_or(0),
             settings},
      reads{actors, file_, writes, opened_.migrations},
      calls{actors, writes, *continuations},
      queries{actors, calls, *continuations, settings},
      commits{actors, file_.reopen().path},
      feed{actors, writes, reads, commits},
      subscribers{actors, feed},
      views{actors, *continuations, writes, reads, feed, catalog, settings.views},
      live{{actors, writes, reads, feed, commits, views, catalog},
           *continuations,
           after_fetch,
           settings.live},
      job_writes{*host, writes},
      consumers{{actors, calls, writes, reads, feed, commits, job_writes}, settings},
      jobs{{actors, calls, *continuations, writes, reads, feed, commits, views, consumers,
            job_writes, model}},
      expiry{actors, writes, model, retention_in_force(settings.retain, opened_)} {
  wanted_.reset();
  writes.on_commit(
      [this](const commit_result&) { commits.committed(job_writes.take_news_for_others()); });
  try {
    if (!file_.read_only()) reads.read_snapshot([&](auto& db) { writes.warn_of_consumers(db); });
    views.start();
    if (settings.starts_expiry) expiry.start();
  } catch (...) {
    stop_actors();
    throw;
  }
  for (const auto& old : opened_.replaced) logger->warn("{}", old.what());
  logger->info("opened {}", file_.in_memory() ? "a store in memory" : settings.path.string());
} catch (const error& failure) {
  jobs::blame_trigger(failure);
}

std::size_t store_parts::close() {
  if (!calls.may_wait_for_store())
    throw error{errc::would_deadlock,
                "a store cannot be closed from code that it is running, such as a handler"};
  const std::lock_guard one_closer{closing_};
  if (std::exchange(closed_, true)) return 0;
  const auto left_running = jobs.stop();
  consumers.ask_all_to_stop();
  live.close();  // A handler may be waiting for a watcher.
  // Handlers in progress can still use the store. Calls in progress can still start more.
  stop_handlers();
  calls.close();
  stop_handlers();
  views.catch_up(writes.last_logged());
  stop_actors();
  logger->info("closed");
  return left_running;
}

void store_parts::stop_handlers() {
  consumers.stop_all();
  subscribers.cancel_all();
}

// Each step comes after all that could still send it work.
void store_parts::stop_actors() {
  feed.close();
  views.close();
  queries.drain();
  subscribers.drain();
  consumers.pool().drain();
  continuations->pool().drain();
  writes.close();
  commits.close();
  actors.stop_all();
  file_.close();
}

std::shared_ptr<store_parts> open_parts(const std::shared_ptr<actor_host>& host,
                                        const json::value& model, const options& settings) {
  auto parts = std::make_shared<store_parts>(host, model, settings);
  host->on_crash([weak = std::weak_ptr{parts}] {
    if (const auto open = weak.lock()) open->close();
  });
  return parts;
}

}  // namespace millrace
