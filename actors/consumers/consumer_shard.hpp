#pragma once

#include <variant>

#include "cdc/delivery/consumer_table.hpp"

namespace millrace {

class consumer_run;

/// The shard's row, as a read found it.
struct shard_seen {
  shard_state row;
  std::shared_ptr<const consumer_origin> origin;
};
/// Someone waits for the checkpoint to reach this position.
struct checkpoint_wanted {
  log_position position = 0;
};
struct stop_requested {};

/// A range of records is for a shard that is fed by hand. An empty one makes any shard look again.
using shard_signal = std::variant<shard_seen, checkpoint_wanted, stop_requested, record_range>;

/// Starts the consumer actor of one shard, and returns how to reach it. Once stopped, it calls
/// `consumer_run::task_ended`.
std::function<void(shard_signal)> start_consumer_shard(std::shared_ptr<consumer_run> run,
                                                       std::size_t shard, shard_seen stored,
                                                       std::uint64_t seed);

}  // namespace millrace
