#pragma once

#include "actors/scheduler.hpp"
#include "actors/worker_pool.hpp"
#include "millrace/options.hpp"

namespace millrace {

class consumer_run;
struct manual_drive;

/// The durable consumers that a store is running.
class consumer_set {
public:
  consumer_set(runtime& store, actor_group& group, const scheduler& timers, const options& settings,
               bool other_writers);

  std::shared_ptr<consumer_run> start(const std::string& name, batch_handler handler,
                                      consume_options settings,
                                      std::shared_ptr<manual_drive> drive = nullptr);
  /// Tells the consumer, if it runs here, that its rows in the file have been changed.
  void refresh(const std::string& name);
  /// Has them start no more batches. It does not wait.
  void ask_all_to_stop();
  void stop_all();

  const log_retention& retention() const { return retention_; }
  timestamp now() const { return group_.host().now(); }

  /// A sentence for each consumer in the file that is abandoned or cut off.
  std::vector<std::string> warnings() const;
  /// Logs those that were not logged last time.
  void warn(std::vector<std::string> current);

  /// Where handlers run. It grows as needed, since each shard has one call in flight.
  worker_pool& pool() { return pool_; }

private:
  runtime& store_;
  actor_group& group_;
  const scheduler& timers_;
  std::map<std::string, consumer_definition> declared_;
  log_retention retention_;
  bool other_writers_;
  worker_pool pool_;

  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<consumer_run>> running_;
  std::vector<std::string> warned_;
};

}  // namespace millrace
