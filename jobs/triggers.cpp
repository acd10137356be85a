#include "jobs/triggers.hpp"

#include "cdc/delivery/consumer_table.hpp"

namespace millrace::jobs {
namespace {

const std::string prefix = "job.";

}  // namespace

std::string trigger_name(std::string_view kind) {
  return prefix + std::string{kind};
}

options with_triggers(options settings) {
  for (const auto& [name, consumer] : settings.consumers)
    if (name.starts_with(prefix))
      throw error{errc::bad_option,
                  "the consumer \"" + name + "\" needs another name: \"job.\" is for triggers",
                  {.doc_path = "/consumers"}};
  for (const auto& [kind, defined] : settings.jobs) {
    if (!defined.on) continue;
    const auto& [from, events, where, enters] = *defined.on;
    if (from.empty() || (enters && !where))
      throw error{errc::bad_option,
                  from.empty() ? "a trigger needs a source, in from" : "enters needs a where",
                  {.doc_path = "/jobs/" + kind + "/on"}};
    settings.consumers[trigger_name(kind)] = {
        .from = from,
        .events = events,
        .where = where,
        .enters = enters,
        .shard_count = 1,
        .start = starting_position::latest,
        .batch_size = 1000,
        .max_retries = std::nullopt,
        .lease = std::min(defined.rules.lease, consumer_definition{}.lease)};
  }
  return settings;
}

void blame_trigger(const error& failure) {
  const auto consumers = "/consumers/" + prefix;
  auto details = failure.details();
  if (!details.doc_path || !details.doc_path->starts_with(consumers)) return;
  auto rest = details.doc_path->substr(consumers.size());
  details.doc_path = "/jobs/" + rest.insert(std::min(rest.find('/'), rest.size()), "/on");
  throw error{failure.code(), failure.reason(), std::move(details)};
}

std::vector<std::string> triggered_kinds(sqlite::connection& db) {
  std::vector<std::string> kinds;
  for (const auto& name : consumer_table::names(db))
    if (name.starts_with(prefix)) kinds.push_back(name.substr(prefix.size()));
  return kinds;
}

batch_handler trigger_handler(std::string kind) {
  return [kind = std::move(kind)](record_batch& batch) {
    for (const auto& record : batch) batch.stage(record, op::enqueue{kind, to_event(record)});
  };
}

}  // namespace millrace::jobs
