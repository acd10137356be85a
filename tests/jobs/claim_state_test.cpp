#include "jobs/claim_state.hpp"

#include <catch2/catch.hpp>

using millrace::jobs::claim_state;
using action = claim_state::action;

TEST_CASE("claim_state: a claim writes each time that it is woken, until it has a job") {
  claim_state claim;
  CHECK(claim.write_committed(false) == action::wait);
  CHECK(claim.wake() == action::write);
  CHECK(claim.write_committed(false) == action::wait);
  CHECK(claim.wake() == action::write);
  CHECK(claim.write_committed(true) == action::answer);
  CHECK(claim.wake() == action::wait);
  CHECK(claim.give_up() == action::wait);
}

TEST_CASE("claim_state: wakes during a write lead to one more write") {
  claim_state claim;
  CHECK(claim.wake() == action::wait);
  CHECK(claim.wake() == action::wait);
  CHECK(claim.write_committed(false) == action::write);
  CHECK(claim.write_committed(false) == action::wait);
}

TEST_CASE("claim_state: a claim that gives up answers once, and only after its write") {
  claim_state claim;
  SECTION("while it writes") {
    CHECK(claim.give_up() == action::wait);
    CHECK(claim.wake() == action::wait);
    CHECK(claim.write_committed(false) == action::answer);
  }
  SECTION("while it waits") {
    CHECK(claim.write_committed(false) == action::wait);
    CHECK(claim.give_up() == action::answer);
  }
  CHECK(claim.give_up() == action::wait);
}
