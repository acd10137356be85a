#pragma once

#include "actors/consumers/consumer_run.hpp"

namespace millrace {

/// The consumer's table. Throws JD0011 if the store's profile may hide some of its changes, since
/// withholding those would move the checkpoint past them for everyone.
consumer_table find_unbound(const catalog_snapshot& pinned, sqlite::connection& db,
                            std::string_view name);

/// The durable consumers that a store is running.
class consumer_set {
public:
  consumer_set(consumer_services services, const options& settings);

  /// `catalog` has the tables that the consumer reads.
  std::shared_ptr<consumer_run> start(const pinned_catalog& catalog, const std::string& name,
                                      batch_handler handler, consume_options settings,
                                      std::shared_ptr<manual_drive> drive = nullptr);
  /// Tells the consumer, if it runs here, that its rows in the file have been changed.
  void refresh(const std::string& name);
  /// Has them start no more batches. It does not wait.
  void ask_all_to_stop();
  void stop_all();

  consumer_status status(sqlite::connection& db, std::string_view name) const;
  /// A sentence for each consumer in the file that is abandoned or cut off.
  std::vector<std::string> warnings() const;

  /// Where handlers run. It grows as needed, since each shard has one call in flight.
  worker_pool& pool() { return pool_; }

private:
  consumer_services services_;
  std::map<std::string, consumer_definition> declared_;
  log_retention retention_;
  worker_pool pool_;

  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<consumer_run>> running_;
};

}  // namespace millrace
