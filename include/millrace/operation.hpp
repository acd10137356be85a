#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "millrace/json.hpp"

namespace millrace {

/// A place in the change log. The first change is 1, and no position is ever used twice.
using log_position = std::uint64_t;

using timestamp = std::chrono::sys_time<std::chrono::milliseconds>;

/// Ids rise in the order of enqueueing, and none is used twice.
using job_id = std::int64_t;

/// The writes, as data. A document's is described by the `collection` method of the same name.
namespace op {

struct insert {
  std::string in;
  json::value doc;
  bool ignore_existing = false;
};

struct put {
  std::string in;
  json::value doc;
  std::optional<json::value> key;
};

struct patch {
  std::string in;
  json::value key;
  json::value steps;
};

struct increment {
  std::string in;
  json::value key;
  std::string path;
  json::value by = 1;
};

struct remove {
  std::string in;
  json::value key;
};

/// Adds a background job.
struct enqueue {
  std::string kind;
  json::value payload;
  /// It waits for one of these.
  std::chrono::milliseconds delay{0};
  std::optional<timestamp> run_at;
  /// Within a kind, the higher goes first.
  std::int32_t priority = 0;
  /// By default, the kind's.
  std::optional<std::int64_t> max_attempts;
  /// A kind's jobs with one key run in order, one at a time, unless it has `max_per_key`.
  std::optional<std::string> key;
  /// If an unfinished job of the kind has this, nothing is added. With `replace`, that job takes
  /// this payload, time, priority and attempts instead, or if it is running is followed by this
  /// one.
  std::optional<std::string> unique;
  bool replace = false;
  /// Its parents: existing jobs, and new ones to enqueue first. It waits until all are done. If one
  /// is dead or cancelled it is dead too, unless it is to run `even_if_failed`.
  std::vector<job_id> after;
  std::vector<enqueue> needs;
  bool even_if_failed = false;
};

}  // namespace op

using operation =
    std::variant<op::insert, op::put, op::patch, op::increment, op::remove, op::enqueue>;

/// Reads one transaction in its JSON form: `{"op", "in", ...}`, or an array of those.
/// Throws MR2003, naming the member at fault.
std::vector<operation> parse_transaction(json::value transaction);

/// The answer to a transaction, given once it is durable.
struct receipt {
  /// The position of its last change, or the log's head if it logged none.
  log_position position = 0;
  /// For each operation: the key for insert and put, the document for patch and increment,
  /// whether there was one for remove, and the id for enqueue.
  json::array results;
};

}  // namespace millrace
