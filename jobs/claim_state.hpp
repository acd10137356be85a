#pragma once

namespace millrace::jobs {

/// A claim that waits for a job. It starts with a write in flight, and writes again whenever it is
/// woken, until it has a job or gives up. It has one write in flight at most, and answers once.
class claim_state {
public:
  /// What the caller must do next.
  enum class action { wait, write, answer };

  action wake();
  action give_up();
  action write_committed(bool got_jobs);

private:
  enum class step { writing, waiting, answered };

  action write();
  action answer();

  step step_ = step::writing;
  bool was_woken_ = false;  // Since the write was posted, which may be too late for it to see why.
  bool gives_up_ = false;
};

}  // namespace millrace::jobs
