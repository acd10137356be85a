#pragma once

#include <set>

#include "millrace/simulation.hpp"

namespace millrace::app {

/// A store that only gains numbered entries, and the plain model of which it must hold.
class ledger {
public:
  struct contents {
    std::set<std::int64_t> certain;   ///< They have been acknowledged.
    std::set<std::int64_t> possible;  ///< They have been sent.
  };

  static constexpr const char* path = "ledger.db";
  static json::value model();
  static options settings() { return {.path = path, .capture = true}; }

  explicit ledger(const simulation& sim) : sim_{sim} {}

  /// Adds the check that the first process's store ends up sound, and holds what it must.
  void check_at_end() const;

  /// Inserts an entry whose amount is its id times `scale`. `on_turn` runs inside the transaction.
  void append(const store& db, std::int64_t scale = 1, const std::function<void()>& on_turn = {});
  /// How many entries have been sent.
  std::int64_t sent() const { return last_id_; }

  const contents& expected() const { return expected_; }
  /// For when the file has been replaced by one that held `earlier`.
  void set_back(contents earlier) { expected_ = std::move(earlier); }

  /// Fails the check `name` unless `db` holds `wanted`, which may grow meanwhile.
  void check(const store& db, const contents& wanted, std::string_view name) const;
  void check(const store& db) const { check(db, expected_, "acknowledged means durable"); }

private:
  const simulation& sim_;
  std::int64_t last_id_ = 0;
  contents expected_;
  std::set<log_position> positions_;
};

/// Calls `action`, and returns whether it threw an error with `code`. Other errors pass.
bool fails_with(errc code, const std::function<void()>& action);

}  // namespace millrace::app
