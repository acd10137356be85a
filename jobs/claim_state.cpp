#include "jobs/claim_state.hpp"

#include <utility>

#include "engine/invariant.hpp"

namespace millrace::jobs {

claim_state::action claim_state::wake() {
  was_woken_ = true;
  return std::exchange(is_waiting_, false) ? action::write : action::wait;
}

claim_state::action claim_state::give_up() {
  gives_up_ = true;
  return std::exchange(is_waiting_, false) ? action::answer : action::wait;
}

claim_state::action claim_state::write_committed(bool got_jobs) {
  INVARIANT(!is_waiting_);
  if (got_jobs || gives_up_) return action::answer;
  if (was_woken_) return action::write;
  is_waiting_ = true;
  return action::wait;
}

}  // namespace millrace::jobs
