#pragma once

#include <deque>

#include "millrace/simulation.hpp"

// The plain model. Every transaction changes some accounts, and ends by inserting a mark with its
// id. The marks that survive give the order of commit, in which the model runs them all again.
namespace millrace::app {

/// The accounts, in insertion order.
using accounts = std::vector<json::value>;

struct transaction {
  enum class fate { unknown, acknowledged, refused };

  std::size_t id = 0;
  std::vector<operation> operations;  ///< Those that it means to keep, ending with its mark.
  fate outcome = fate::unknown;
  receipt answer;  ///< If it was acknowledged.
};

/// What was asked of the store and what was seen of it, to be compared with the model at the end.
/// Judging it then also shows that nobody saw what a later crash undid.
class history {
public:
  explicit history(const simulation& sim) : sim_{sim} {}

  /// The collections that it models.
  static std::vector<std::string> sources() { return {"accounts", "marks"}; }

  /// A read in progress. It must include every transaction that was acknowledged before it.
  struct reading {
    std::int64_t least_mark = 0;
  };

  transaction& begin();
  static operation mark_of(const transaction& one);
  void acknowledge(transaction& one, receipt answer);
  std::size_t size() const { return transactions_.size(); }

  reading begin_read() const { return {last_acknowledged_}; }

  /// Records a read's `answer`, which must be what `expected` makes of one state that the store had
  /// during it: the one at `position`, if that is given.
  void saw(reading read, std::string what, json::value answer,
           std::function<json::value(const accounts&)> expected,
           std::optional<log_position> position = std::nullopt);

  /// Records a change, which must be the only one ever seen at its position.
  void saw(const change& one);

  /// Once writes have ended: runs the model, and checks each transaction's fate against it.
  void settle(const store& db);

  // These follow `settle`.
  const accounts& final_state() const { return states_.back(); }
  /// Every change to accounts and marks, without positions or times.
  const std::vector<change>& changes() const { return changes_; }
  void check_reads() const;

private:
  struct observation {
    reading read;
    std::size_t begun = 0;  // How many transactions had, by its end.
    std::string what;
    json::value answer;
    std::function<json::value(const accounts&)> expected;
    std::optional<log_position> position;
  };
  struct commit {
    std::int64_t mark = 0;
    std::size_t id = 0;
  };

  void replay(const transaction& one, std::int64_t mark);
  void saw_mark(log_position position, std::int64_t mark);
  bool explains(const observation& seen) const;

  const simulation& sim_;
  std::deque<transaction> transactions_;
  std::int64_t last_acknowledged_ = 0;
  std::vector<observation> observations_;
  std::map<log_position, change> log_;
  std::map<log_position, std::int64_t> mark_at_;

  std::vector<commit> commits_{commit{}};  // The first of each is for the empty store.
  std::vector<accounts> states_{accounts{}};
  std::vector<change> changes_;
};

/// Equality apart from positions and times.
bool same_change(const change& a, const change& b);

/// JSON text, cut short if it is long.
std::string brief(const json::value& value);

}  // namespace millrace::app
