#include "jobs/claim_state.hpp"

#include "engine/invariant.hpp"

namespace millrace::jobs {

claim_state::action claim_state::wake() {
  was_woken_ = true;
  return step_ == step::waiting ? write() : action::wait;
}

claim_state::action claim_state::give_up() {
  gives_up_ = true;
  return step_ == step::waiting ? answer() : action::wait;
}

claim_state::action claim_state::write_committed(bool got_jobs) {
  INVARIANT(step_ == step::writing);
  if (got_jobs || gives_up_) return answer();
  if (was_woken_) return write();
  step_ = step::waiting;
  return action::wait;
}

claim_state::action claim_state::write() {
  step_ = step::writing;
  was_woken_ = false;
  return action::write;
}

claim_state::action claim_state::answer() {
  step_ = step::answered;
  return action::answer;
}

}  // namespace millrace::jobs
