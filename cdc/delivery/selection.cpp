#include "cdc/delivery/selection.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "engine/invariant.hpp"
#include "engine/json/writer.hpp"
#include "engine/query/sql/condition.hpp"
#include "engine/query/sql/key.hpp"
#include "engine/storage/change_log.hpp"
#include "engine/storage/sqlite/jsonb.hpp"
#include "engine/text.hpp"

namespace millrace {
namespace {

using namespace std::chrono_literals;

// These bound the memory of one step of a snapshot, and how long it reads.
constexpr std::size_t max_step_rows = 10'000;
constexpr std::size_t max_step_bytes = 4 * log_chunk_bytes;

void validate(const std::string& name, const consumer_definition& defined) {
  const auto require = [&](bool holds, std::string_view member, std::string_view rule) {
    if (!holds)
      throw error{errc::bad_option,
                  std::string{rule},
                  {.doc_path = fmt::format("/consumers/{}{}", valid_utf8(name), member)}};
  };
  const auto is_name_part = [](char c) {
    return c == '-' || c == '.' || is_identifier(std::string{'_', c});
  };
  require(!name.empty() && std::ranges::all_of(name, is_name_part), "",
          "a consumer's name must be letters, digits, underscores, hyphens and points");
  for (const auto& event : defined.events)
    require(event == "INSERT" || event == "MODIFY" || event == "REMOVE", "/events",
            "an event must be INSERT, MODIFY or REMOVE");
  require(defined.shard_count >= 1 && defined.shard_count <= 1024, "/shardCount",
          "a consumer must have from 1 to 1024 shards");
  require(defined.batch_size >= 1 && defined.batch_size <= 10'000, "/batchSize",
          "a batch must hold from 1 to 10000 records");
  require(defined.backoff.base >= 0ms && defined.backoff.base <= defined.backoff.cap &&
              defined.backoff.cap <= std::chrono::years{1},
          "/backoff", "a backoff must have 0 <= base <= cap <= 1 year");
  require(defined.lease >= 100ms && defined.lease <= 24h, "/leaseMs",
          "a lease must last from 100 ms to 24 hours");
  require(defined.max_retries || defined.backoff.base > 0ms, "/backoff",
          "retrying for ever needs a backoff above 0");
}

template <class Step>
void at_member(const std::string& name, std::string_view member, const Step& step) {
  try {
    step();
  } catch (const error& failure) {
    auto details = failure.details();
    const auto inside = details.doc_path.value_or("");
    // Otherwise it is a place in SQL text.
    const bool is_pointer = inside.empty() || inside.starts_with('/');
    details.doc_path =
        fmt::format("/consumers/{}/{}{}{}", name, member, is_pointer ? "" : ", ", inside);
    throw error{failure.code(), failure.reason(), std::move(details)};
  }
}

// Empty if one of the sources is a view that has yet to be defined.
std::vector<const collection_model*> models_of(const std::vector<std::string>& sources,
                                               const table_set& tables) {
  std::vector<const collection_model*> models;
  for (const auto& source : sources) {
    const auto* table = tables.find(source);
    if (table == nullptr) return {};
    models.push_back(&table->model());
  }
  return models;
}

bool was_handled(const log_record& record, const consumer_origin& origin) {
  return std::ranges::any_of(origin.handled, [&](const auto& checkpoints) {
    return record.position <= checkpoints[shard_of(record.key, checkpoints.size())];
  });
}

bool is_scanned(const log_record& record, const std::vector<std::string>& sources,
                const scan_cursor& cursor) {
  const std::size_t source = std::ranges::find(sources, record.collection) - sources.begin();
  return source == sources.size() || scan_cursor{source, record.rowid} < cursor;
}

}  // namespace

selection::selection(const std::string& name, consumer_definition defined, const table_set& tables)
    : name_{name},
      defined_{std::move(defined)},
      tables_{tables},
      sources_{defined_.from.empty() ? tables.without_views().names() : defined_.from} {
  validate(name, defined_);
  std::ranges::sort(sources_);
  sources_.erase(std::unique(sources_.begin(), sources_.end()), sources_.end());

  if (!defined_.where) return;
  at_member(name, "where", [&] {
    where_ = select::compile_condition(
        *defined_.where,
        {.tables = models_of(sources_, tables), .of_change = true, .has_key = true});
  });
}

void selection::require_sources(sqlite::connection& db, starting_position start) const {
  at_member(name_, "from", [&] {
    for (const auto& source : sources_) {
      if (!catalog{db}.generation(kind::view, source))
        tables_.at(source);
      else if (start == starting_position::snapshot)
        throw error{errc::bad_option,
                    fmt::format("a snapshot reads only collections, and \"{}\" is a view", source)};
    }
  });
}

shard_filter selection::filter_of(std::size_t shard) const {
  return {defined_.from, shard, defined_.shard_count, defined_.batch_size};
}

record_range selection::pick(const std::shared_ptr<const change_batch>& batch,
                             const consumer_origin& origin) const {
  record_range picked{.through = checkpoint{batch->through}};
  picked.records.reserve(batch->records.size());
  for (const auto& record : batch->records) {
    if (was_handled(record, origin)) continue;
    const checkpoint before{record.position - 1};
    if (defined_.where || !defined_.events.empty())
      add(picked, to_record(to_change(record)), before);
    else
      picked.records.push_back(
          {held_record{std::shared_ptr<const log_record>{batch, &record}}, before});
  }
  return picked;
}

void selection::add(record_range& to, change_record record, const checkpoint& before) const {
  const auto& events = defined_.events;
  if (!events.empty() && std::ranges::find(events, event_name(record)) == events.end()) return;
  // A record for which `where` raises an error is kept: see `error_for`.
  if (satisfies_where(record) != false && (!defined_.enters || may_enter(record)))
    to.records.push_back({held_record{std::move(record)}, before});
}

bool selection::may_enter(const change& candidate) const {
  return candidate.new_image &&
         (!candidate.old_image ||
          satisfies_where({.key = candidate.key, .new_image = candidate.old_image}) != true);
}

std::optional<bool> selection::satisfies_where(const change& candidate) const {
  try {
    return evaluate_where(candidate);
  } catch (const error&) {
    return std::nullopt;
  }
}

std::optional<std::string> selection::error_for(const change& candidate) const {
  try {
    evaluate_where(candidate);
    return std::nullopt;
  } catch (const error& failure) {
    return fmt::format("its where failed: {}", failure.what());
  }
}

bool selection::evaluate_where(const change& candidate) const {
  if (!where_) return true;
  json::object images;
  for (const auto& used : where_->externals) {
    const bool is_old = used.name == "old" || (used.name == "it" && !candidate.new_image);
    const auto& image = is_old ? candidate.old_image : candidate.new_image;
    images[used.name] = used.name == select::key_column ? candidate.key : image.value_or(nullptr);
  }
  return select::holds(*where_, images);
}

record_range selection::continue_snapshot(sqlite::connection& db, std::size_t shard,
                                          checkpoint from, const consumer_origin& origin,
                                          timestamp now) const {
  INVARIANT(from.snapshot.has_value());
  const auto filter = filter_of(shard);
  const auto enough = from.position + max_step_rows;
  record_range step;
  std::size_t bytes = 0;
  change_log log{db};
  log.scan(from.position, [&](const log_record& record) {
    if (filter.accepts(record) && is_scanned(record, origin.snapshot_sources, *from.snapshot)) {
      add(step, to_record(to_change(record)), from);
      bytes += record.old_image.size() + record.new_image.size();
    }
    from.position = record.position;
    return from.position < enough && bytes < max_step_bytes;
  });
  step.through = from;
  if (from.position == log.head()) scan_rows(db, filter, origin.snapshot_sources, now, step);
  return step;
}

void selection::scan_rows(sqlite::connection& db, const shard_filter& filter,
                          const std::vector<std::string>& sources, timestamp now,
                          record_range& to) const {
  auto& cursor = *to.through->snapshot;
  std::size_t rows = 0;
  std::size_t bytes = 0;
  for (; cursor.source < sources.size(); cursor = {cursor.source + 1, first_rowid}) {
    const auto& table = tables_.at(sources[cursor.source]);
    for (auto row = table.scan(db, cursor.rowid); row.step(); ++rows) {
      cursor.rowid = row.integer(1);
      if (rows == max_step_rows || bytes >= max_step_bytes) return;
      auto key = table.scanned_key(row);
      if (shard_of(partition_key(key), filter.count) != filter.index) continue;
      auto record = to_record({.position = to.through->position,
                               .time = now,
                               .collection = table.name(),
                               .key = std::move(key),
                               .new_image = jsonb::decode(row.bytes(0)),
                               .ends_transaction = true});
      record.snapshot = true;
      add(to, std::move(record), *to.through);
      bytes += row.bytes(0).size();
    }
  }
  to.through->snapshot.reset();
}

}  // namespace millrace
