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
struct lane_stop {};

/// A stretch is for a lane that is fed by hand. An empty one makes any lane look again.
using lane_signal = std::variant<shard_seen, checkpoint_wanted, lane_stop, record_range>;

/// Starts the consumer actor of one shard, and returns how to reach it. Once stopped, it calls
/// `consumer_run::task_ended`.
std::function<void(lane_signal)> start_lane(std::shared_ptr<consumer_run> run, std::size_t shard,
                                            shard_seen stored, std::uint64_t seed);

}  // namespace millrace
