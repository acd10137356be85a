#pragma once

#include "engine/storage/sqlite/connection.hpp"
#include "millrace/options.hpp"

// A trigger is a durable consumer, whose handler stages one job for each record.
namespace millrace::jobs {

std::string trigger_name(std::string_view kind);

/// `settings`, with a consumer for each trigger. Throws MR0001.
options with_triggers(options settings);

/// If `failure` is about a trigger's consumer, throws it again with the trigger's path in the
/// options. Otherwise it returns.
void blame_trigger(const error& failure);

/// The kinds that have a trigger in the file.
std::vector<std::string> triggered_kinds(sqlite::connection& db);

batch_handler trigger_handler(std::string kind);

}  // namespace millrace::jobs
