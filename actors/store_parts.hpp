#pragma once

#include "actors/consumers/consumer_set.hpp"
#include "actors/jobs/hub.hpp"
#include "actors/live/live_set.hpp"
#include "actors/log/subscriber.hpp"
#include "actors/reads/query_pool.hpp"
#include "actors/writes/expirer.hpp"
#include "setup/registration.hpp"

namespace millrace {

/// The parts of one open store. This only wires them together, and closes them in order. The public
/// handles share it, and no part knows of it: each is given the few others that it uses.
class store_parts {
public:
  store_parts(std::shared_ptr<actor_host> on, const json::value& written, const options& settings);

  /// Throws MR2006 from code that the store is running, which it would wait for. Returns how many
  /// job handlers it left running.
  std::size_t close();

  // In the order of opening. All that can refuse the open comes before the first actor.
  const std::shared_ptr<actor_host> host;
  const std::shared_ptr<spdlog::logger> logger;
  const table_set model;
  const std::vector<fetch_hook> after_fetch;

private:
  std::optional<registration> wanted_;  // Only while opening.
  database_file file_;
  const opened_file opened_;

public:
  const json::object capabilities;
  catalog_versions catalog;

  actor_group actors;
  const std::shared_ptr<continuation_pool> continuations;  // Futures may outlive the store.
  owner writes;
  store_reader reads;
  call_tracker calls;
  query_pool queries;
  notifier commits;
  log_feed feed;
  subscriber_set subscribers;
  view_set views;
  live_set live;
  job_editor job_writes;
  consumer_set consumers;
  job_hub jobs;
  expirer expiry;

private:
  void stop_handlers();
  void stop_actors();

  task_mutex closing_{*host};
  bool closed_ = false;
};

/// Opens a store that `host` closes if its process crashes.
std::shared_ptr<store_parts> open_parts(const std::shared_ptr<actor_host>& host,
                                        const json::value& model, const options& settings);

}  // namespace millrace
