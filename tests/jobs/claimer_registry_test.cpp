#include "jobs/claimer_registry.hpp"

#include <catch2/catch.hpp>

using namespace millrace::jobs;

namespace {

struct idle_claimer final : claimer {
  explicit idle_claimer(bool once) : is_claim{once} {}

  bool claims_once() const override { return is_claim; }
  void wake() override {}
  void request_stop() override {}

  bool is_claim;
};

// For "mail": a worker, and three claims. For "other": one claim, which is the oldest.
struct claimers {
  claimer_registry registry;
  std::shared_ptr<claimer> other = add(true, "other");
  std::shared_ptr<claimer> first = add(true, "mail");
  std::shared_ptr<claimer> worker = add(false, "mail");
  std::shared_ptr<claimer> second = add(true, "mail");
  std::shared_ptr<claimer> third = add(true, "mail");

  std::shared_ptr<claimer> add(bool once, const std::string& kind) {
    auto one = std::make_shared<idle_claimer>(once);
    registry.add(one, {kind});
    return one;
  }
};

kind_row mail_with(std::int64_t ready) {
  kind_row kind{.name = "mail"};
  kind.counts.at(number(phase::ready)) = ready;
  return kind;
}

}  // namespace

TEST_CASE_METHOD(claimers, "claimer_registry: workers are chosen, and a claim for each ready job") {
  CHECK(registry.choose(mail_with(0), false) == claimer_list{worker});
  CHECK(registry.choose(mail_with(0), true) == claimer_list{worker, first});
  CHECK(registry.choose(mail_with(2), true) == claimer_list{worker, first, second});
  CHECK(registry.choose(mail_with(9), true) == claimer_list{worker, first, second, third});
}

TEST_CASE_METHOD(claimers, "claimer_registry: a kind with a limit gets one claim at a time") {
  auto kind = mail_with(9);
  kind.rules.max_running = 5;
  CHECK(registry.choose(kind, true) == claimer_list{worker, first});
}

TEST_CASE_METHOD(claimers, "claimer_registry: only a chosen claim wakes the next as it leaves") {
  registry.choose(mail_with(1), true);
  CHECK(registry.remove(*third).empty());
  CHECK(registry.remove(*worker).empty());
  CHECK(registry.remove(*first) == claimer_list{second});
  CHECK(registry.remove(*first).empty());
  CHECK(registry.all() == claimer_list{other, second});
}
