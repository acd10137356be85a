#pragma once

#include "actors/caf.hpp"
#include "actors/log/log_feed.hpp"
#include "cdc/log/shard.hpp"

// The protocol between a shard and its consumer. The consumer asks for each batch, so one is in
// flight at a time, and the log is the only buffer.
namespace millrace {

/// The answer to a `demand`. A consumer that has since moved elsewhere ignores it.
struct delivery {
  log_position after = 0;
  std::shared_ptr<const change_batch> batch;  ///< Null if there is a failure.
  std::exception_ptr failure;
};

}  // namespace millrace

MILLRACE_MESSAGE(delivery)

namespace millrace {

using consumer_handle = accepts<delivery>;

/// Asks for the batch that follows `after`. It replaces a demand that is still open.
struct demand {
  log_position after = 0;
  consumer_handle consumer;
};

}  // namespace millrace

MILLRACE_MESSAGE(demand)

namespace millrace {

using shard_handle = accepts<demand>;

shard_handle spawn_shard(actor_group& group, log_feed& feed, shard_filter filter);

}  // namespace millrace
