#pragma once

#include <map>
#include <set>
#include <unordered_map>

#include "jobs/kinds.hpp"

namespace millrace::jobs {

/// Something in this process that wants jobs: a worker, or a claim that waits.
class claimer {
public:
  virtual ~claimer() = default;

  /// Whether it leaves once it has had jobs. Those that do are woken in turn, and not all at once.
  virtual bool claims_once() const { return false; }

  // These three must not block.

  /// There may be a job for it.
  virtual void wake() = 0;
  /// The count of cancelled running jobs in its kind, as the file now has it.
  virtual void notice_cancels(std::int64_t /*count*/) {}
  virtual void request_stop() = 0;

  /// Returns how many handlers it left running.
  virtual std::size_t stop() { return 0; }
};

using claimer_list = std::vector<std::shared_ptr<claimer>>;

/// A store's claimers, by kind and in order of arrival. It chooses which of them to wake, and its
/// caller wakes them.
class claimer_registry {
public:
  void add(std::shared_ptr<claimer> one, std::vector<std::string> kinds);
  /// Returns the claims to wake in its place. A claim that was woken may have left jobs behind.
  claimer_list remove(const claimer& one);

  /// The kind's workers. If it has work, also its oldest claims: one for each ready job, so that
  /// they share a commit, or just one if a limit may hold those jobs back.
  claimer_list choose(const kind_row& kind, bool has_work);

  claimer_list all() const;

private:
  using arrival = std::uint64_t;
  using kind_index = std::set<std::pair<std::string, arrival>>;
  struct member {
    std::shared_ptr<claimer> self;
    std::vector<std::string> kinds;
    bool was_chosen = false;
  };

  kind_index& index_of(const claimer& one) { return one.claims_once() ? claims_ : workers_; }
  void choose_oldest(const kind_index& among, const std::string& kind, std::size_t most,
                     claimer_list& chosen);

  std::map<arrival, member> members_;
  std::unordered_map<const claimer*, arrival> arrivals_;
  arrival last_arrival_ = 0;
  kind_index workers_;
  kind_index claims_;
};

}  // namespace millrace::jobs
