#pragma once

#include "cdc/delivery/consumer_table.hpp"
#include "cdc/log/shard.hpp"
#include "engine/documents/table_set.hpp"
#include "engine/query/program.hpp"

namespace millrace {

/// Which changes a consumer gets. It never changes, and any thread may use it.
class selection {
public:
  /// Throws, naming the member at fault, for a definition that is invalid.
  selection(const std::string& name, consumer_definition defined, const table_set& tables);

  /// Throws JD2004 unless each source is a collection, or a view in the file.
  void require_sources(sqlite::connection& db, starting_position start) const;

  /// The collections and views that it reads.
  const std::vector<std::string>& sources() const { return sources_; }
  shard_filter filter_of(std::size_t shard) const;

  /// The records of a shard's batch that the consumer wants, less those that `origin` says were
  /// handled under an earlier shard count.
  record_range pick(const std::shared_ptr<const change_batch>& batch,
                    const consumer_origin& origin) const;

  /// The next step of a shard's snapshot. It first takes the logged changes to rows already
  /// scanned. Once it reaches the head of the log, it scans more rows. So each row's changes start
  /// exactly where its snapshot record ends.
  record_range continue_snapshot(sqlite::connection& db, std::size_t shard, checkpoint from,
                                 const consumer_origin& origin, timestamp now) const;

  /// The error that `where` raises for a record, if any. `pick` keeps such a record, so that it can
  /// become a dead letter.
  std::optional<std::string> error_for(const change& candidate) const;

private:
  void add(record_range& to, change_record record, const checkpoint& before) const;
  /// Nothing if the condition fails with an error.
  std::optional<bool> satisfies_where(const change& candidate) const;
  bool evaluate_where(const change& candidate) const;
  bool may_enter(const change& candidate) const;
  void scan_rows(sqlite::connection& db, const shard_filter& filter,
                 const std::vector<std::string>& sources, timestamp now, record_range& to) const;

  std::string name_;
  consumer_definition defined_;
  const table_set& tables_;
  std::vector<std::string> sources_;
  std::optional<query::program> where_;
};

}  // namespace millrace
