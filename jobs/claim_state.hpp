#pragma once

namespace millrace::jobs {

/// A claim that may wait for a job. It writes at once, and again whenever it is woken, until it has
/// a job or gives up. It has one write in flight at most, and answers exactly once.
class claim_state {
public:
  /// What the caller must do next.
  enum class action { wait, write, answer };

  /// The first write is already in flight.
  explicit claim_state(bool may_wait) : gives_up_{!may_wait} {}

  action wake();
  action give_up();

  /// The write has the write lock, so it sees every job that the claim has been woken for.
  void write_began() { was_woken_ = false; }
  action write_committed(bool got_jobs);

private:
  bool is_waiting_ = false;
  bool was_woken_ = false;
  bool gives_up_;
};

}  // namespace millrace::jobs
