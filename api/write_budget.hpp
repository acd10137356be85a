#pragma once

#include "actors/actor_host.hpp"
#include "engine/query/function_ref.hpp"
#include "jobs/prepared_write.hpp"
#include "millrace/apply_options.hpp"

namespace millrace {

/// What is left to one transaction of its time under the write lock, and of its bytes. A budget
/// with no limits never runs out. Each refusal is MR2002.
class write_budget {
public:
  /// The time counts from here, on this thread.
  write_budget(actor_host& clock, std::optional<transaction_limits> limits);

  bool has_time() const;
  void require_time() const;

  void spend(const std::optional<json::value>& document);

  /// Tries a patch that may be costly on a copy, since the real one cannot be stopped midway.
  void rehearse(const row_write& write, const json::value& document) const;

  /// Runs a write that SQLite is to stop once the time is up. That rolls back the whole commit, so
  /// the transaction must have one to itself.
  write_result interrupting(sqlite::connection& db, query::function_ref<write_result()> write);

private:
  std::chrono::nanoseconds now() const;
  void require_room(std::size_t bytes) const;

  actor_host& clock_;
  std::optional<transaction_limits> limits_;
  std::chrono::nanoseconds began_{};
  std::size_t spent_ = 0;
};

/// Throws MR2002 if one operation has more jobs or links than a budget could stop in time.
void require_few_rows(const operation& one, const prepared_write& write,
                      const transaction_limits& limits);

}  // namespace millrace
