#pragma once

#include "actors/consumers/consumer_set.hpp"
#include "actors/views/view_set.hpp"

namespace millrace {

/// The parts of a store that its jobs use.
struct job_services {
  actor_group& group;
  call_tracker& calls;
  continuation_pool& continuations;
  owner& writes;
  store_reader& reads;
  log_feed& feed;
  notifier& commits;
  view_set& views;
  consumer_set& consumers;
  job_editor& editor;
  const table_set& model;
};

}  // namespace millrace
