#pragma once

#include "cdc/live/answer.hpp"

namespace millrace {

/// Live queries that advance together. Identical ones share an answer, and a change reaches only
/// those that it can touch. For one thread at a time.
class live_engine {
public:
  using answer_id = predicate_index::query_id;
  using clock = decltype(live_workspace::now);

  /// Returns why a query cannot be answered for now, such as the failure of a view that it reads.
  using failure_lookup = query::function_ref<std::optional<error>(const live_plan&)>;

  live_engine(std::size_t max_bytes, clock now);
  live_engine(const live_engine&) = delete;

  /// Each call is undone by one `release`.
  answer_id acquire(std::shared_ptr<const live_plan> plan);
  void release(answer_id id);
  bool empty() const { return answers_.empty(); }

  /// The position of the last change taken, if there is one to go on from.
  std::optional<log_position> position() const { return position_; }
  bool ends_transaction() const { return ends_transaction_; }

  /// Takes those of the chunk's changes that follow `position`.
  void add_changes(const log_chunk& chunk);

  /// Applies the changes taken so far, which must end a transaction. Returns false if some answer
  /// needs the tables, and so needs `settle_from`.
  bool settle();

  /// Takes the changes up to the head of the snapshot `db`, and answers every query there.
  void settle_from(sqlite::connection& db, failure_lookup source_failure);

  /// Makes the chosen queries start again from the tables.
  void restart(query::function_ref<bool(const live_plan&)> chosen);

  /// Visits each answer that has changed since the last call. Call it after settling.
  void take_news(query::function_ref<void(answer_id, const live_news&)> visit);
  live_news snapshot(answer_id id) { return answers_.at(id).answer.snapshot(); }

private:
  struct entry {
    entry(std::shared_ptr<const live_plan> plan, const live_workspace& shared, answer_id id)
        : answer{std::move(plan), shared, static_cast<std::int64_t>(id)} {}

    live_answer answer;
    std::size_t users = 0;
    std::vector<const range_test*> indexed_by;  // By source.
  };

  void add_change(const log_record& record);
  sqlite::connection& scratch();

  std::unique_ptr<sqlite::connection> scratch_;
  live_workspace shared_;
  std::unordered_map<answer_id, entry> answers_;
  std::unordered_map<std::string_view, answer_id> by_identity_;
  // By collection. An entry is an answer's id plus a source's number.
  std::map<std::string, predicate_index, std::less<>> indexes_;
  answer_id last_id_ = 0;

  std::optional<log_position> position_;
  bool ends_transaction_ = true;
  std::set<answer_id> touched_;
  std::vector<answer_id> matches_;  // The entries that the current change matches.
};

}  // namespace millrace
