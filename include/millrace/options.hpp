#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "millrace/consumer.hpp"
#include "millrace/job_definition.hpp"
#include "millrace/live.hpp"
#include "millrace/operators.hpp"
#include "millrace/query.hpp"
#include "millrace/validation.hpp"
#include "millrace/view.hpp"

namespace spdlog::sinks {
class sink;
}

namespace millrace {

/// Stands for "for ever", and can be added to a clock's reading without overflow.
inline constexpr std::chrono::milliseconds longest_span = std::chrono::years{100};

enum class durability {
  full,    ///< An acknowledged write survives a power cut.
  normal,  ///< It survives a crash of the process. A power cut can undo the latest commits.
};

enum class journal_mode { wal, rollback };

/// How much of the change log is kept once every view and consumer has read it: whichever is less.
struct log_retention {
  std::chrono::milliseconds age = std::chrono::hours{24};
  std::uint64_t bytes = std::uint64_t{256} << 20;
};

/// How long a collection's documents are kept.
struct retention_rule {
  std::string path;    ///< The JSONPath of a document's time, such as "$.placedAt".
  std::string period;  ///< An ISO 8601 duration, such as "P30D".
  /// "seconds" or "milliseconds" for a number that counts from 1970. Empty for RFC 3339 text.
  std::string unit;
};

/// Steps that `migrate` runs once on each file. docs/migrations.md describes them.
struct migration {
  std::string name;
  json::array steps;
};

/// Whether a call may destroy what cannot be worked out again. A refusal is MR0006.
enum class data_loss { refuse, allow };

/// Sees a document that an `entity` has read, and may change it. Returning false leaves it out.
using fetch_hook = std::function<bool(std::string_view entity, json::object& document)>;

struct options {
  /// The database file, created if it is missing. Empty, or ":memory:", keeps the store in memory.
  std::filesystem::path path;
  bool read_only = false;
  /// Without this, a file that holds neither a store nor a table of the model is MR2004.
  bool creates = true;
  millrace::durability durability = millrace::durability::full;
  millrace::journal_mode journal_mode = millrace::journal_mode::wal;

  /// Makes each collection's validator. Empty turns validation off.
  schema_compiler compile_schema = json_schema();

  /// Additions to the query language, for queries, views and an entity's defaults.
  operator_registry operators;
  /// Bounds for every query, and predicates for every read and write.
  std::optional<millrace::profile> profile;
  /// Run in turn on each document, included ones too. They may be called from several threads.
  std::vector<fetch_hook> after_fetch;

  /// Which collections write to the change log: all, none, or those named. A view's source always
  /// does, and so does any collection that the file already captures.
  std::variant<bool, std::vector<std::string>> capture = false;
  log_retention retention;

  /// Views to register in the file. A changed one is rebuilt, and one left out is kept.
  std::map<std::string, view_definition> views;
  /// Durable consumers to register in the file. One left out is kept, until it is dropped.
  std::map<std::string, consumer_definition> consumers;
  /// Kinds of job to register in the file, with their rules. One left out is kept.
  std::map<std::string, job_definition> jobs;

  /// By collection, which documents expire. One left out stays in the file, until it is dropped,
  /// but this store does not act on it.
  std::map<std::string, retention_rule> retain;
  /// Whether opening calls `store::start_expiry`.
  bool starts_expiry = true;
  /// In order. A new file counts as having had them all, and any other opens only once it has.
  std::vector<migration> migrations;

  live_limits live;

  /// How long a write waits for another process's lock before JD2005.
  std::chrono::milliseconds busy_timeout{5000};
  /// How long a call waits behind another caller's transaction, or for a permit, before JD0012.
  std::chrono::milliseconds queue_timeout{5000};
  /// How many writes may be in flight, and how much JSON they may hold. Past either, a write waits
  /// for a permit, which is a place within both limits.
  std::size_t max_pending_writes = 4096;
  std::size_t max_pending_bytes = std::size_t{64} << 20;
  /// How many asynchronous reads may wait for a thread, and how many continuations for theirs.
  std::size_t max_pending_tasks = 1024;
  /// The limit on each connection's page cache.
  std::size_t cache_bytes = std::size_t{64} << 20;
  /// The limit on the store's cache of the columns that SQL scans again and again.
  std::size_t column_cache_bytes = std::size_t{256} << 20;

  /// Receives the store's log messages, filtered by its own level. Without one, nothing is logged.
  std::shared_ptr<spdlog::sinks::sink> log_sink;
};

}  // namespace millrace
