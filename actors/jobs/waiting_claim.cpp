#include "actors/jobs/waiting_claim.hpp"

#include "engine/require_option.hpp"
#include "jobs/claim_state.hpp"
#include "jobs/leases.hpp"

namespace millrace {
namespace {

using grants = std::vector<jobs::grant>;

// Carries out what a `claim_state` decides.
class waiting_claim final : public jobs::claimer,
                            public std::enable_shared_from_this<waiting_claim> {
public:
  waiting_claim(job_hub& hub, claim_options request, promise<grants> answer)
      : hub_{hub},
        services_{hub.services()},
        call_{services_.calls.enter_async()},
        request_{std::move(request)},
        answer_{std::move(answer)},
        state_{request_.wait.count() > 0 && !services_.writes.in_transaction()} {}

  void start() {
    if (services_.writes.in_transaction()) {
      claim_write now{shared_from_this()};
      return services_.writes.join(now);
    }
    const auto give_up = [weak = weak_from_this()] {
      if (const auto self = weak.lock()) self->request_stop();
    };
    hub_.add(shared_from_this(), request_.kinds);
    if (request_.wait.count() > 0)
      deadline_.emplace(services_.group, give_up).start_within(request_.wait);
    on_stop_.emplace(request_.stop, give_up);
    perform(action::write);
  }

  bool claims_once() const override { return true; }
  void wake() override { perform(decide(&jobs::claim_state::wake)); }
  void request_stop() override { perform(decide(&jobs::claim_state::give_up)); }

private:
  using action = jobs::claim_state::action;

  class claim_write final : public write_request {
  public:
    explicit claim_write(std::shared_ptr<waiting_claim> by) : claim_{std::move(by)} {}

    void run(writer& out) override {
      wait_->extend_leases(out);
      claim_->decide(&jobs::claim_state::write_began);
      out.atomically([&] {
        claim_->services_.editor.edit([&](auto& queue) { granted_ = claim_->take(queue); });
      });
    }
    void succeed(log_position) noexcept override {
      const auto next = claim_->decide(&jobs::claim_state::write_committed, !granted_.empty());
      claim_->perform(next, std::move(granted_));
    }
    void fail(std::exception_ptr failure) noexcept override { claim_->answer({}, failure); }

  private:
    std::shared_ptr<waiting_claim> claim_;
    std::shared_ptr<lease_wait> wait_ = claim_->services_.writes.begin_lease_wait();
    grants granted_;
  };

  template <class Result, class... Arguments>
  Result decide(Result (jobs::claim_state::*event)(Arguments...), Arguments... arguments) {
    const std::lock_guard lock{mutex_};
    return (state_.*event)(arguments...);
  }

  void perform(action next, grants granted = {}) {
    if (next == action::write)
      services_.writes.post(std::make_unique<claim_write>(shared_from_this()));
    else if (next == action::answer)
      answer(std::move(granted), nullptr);
  }

  // From a random kind on, so that a busy one cannot starve the rest.
  grants take(jobs::job_table& queue) {
    grants all;
    const auto& names = request_.kinds;
    const auto first = queue.random() % names.size();
    for (std::size_t i = 0; i < names.size(); ++i) {
      auto* kind = queue.find_kind(names[(first + i) % names.size()]);
      if (kind == nullptr) continue;
      std::ranges::move(jobs::claim(queue, *kind, request_.max - all.size(), nullptr),
                        std::back_inserter(all));
      if (const auto next = jobs::next_chance(queue.db(), *kind, queue.now()); next > queue.now())
        hub_.scan_by(*next);
    }
    return all;
  }

  void answer(grants granted, std::exception_ptr failure) {
    hub_.remove(*this);
    answer_->value = std::move(granted);
    answer_->finish(std::move(failure));
    call_ = nullptr;
  }

  job_hub& hub_;
  const job_services& services_;
  std::optional<timer> deadline_;
  call_tracker::guard call_;
  claim_options request_;
  promise<grants> answer_;
  std::optional<std::stop_callback<std::function<void()>>> on_stop_;

  // An enqueue wakes the claim on its own thread, so that the two share a commit.
  std::mutex mutex_;
  jobs::claim_state state_;
};

void validate(const claim_options& request) {
  require_option(!request.kinds.empty() && request.kinds.size() <= 1000,
                 "claim from 1 to 1000 kinds");
  require_option(std::ranges::all_of(request.kinds, jobs::is_kind_name), jobs::kind_name_rule);
  require_option(request.max >= 1 && request.max <= 10'000, "claim from 1 to 10000 jobs");
  require_option(request.wait.count() >= 0 && request.wait <= std::chrono::hours{1},
                 "a claim may wait for up to an hour");
}

}  // namespace

future<std::vector<claimed_job>> start_claim(job_hub& hub, claim_options request) {
  const auto answer = hub.services().continuations.make_promise<grants>();
  try {
    validate(request);
    std::make_shared<waiting_claim>(hub, std::move(request), answer)->start();
  } catch (...) {
    answer->finish(std::current_exception());
  }
  return future<grants>{answer}.then([](grants granted) {
    std::vector<claimed_job> claimed;
    for (auto& one : granted) {
      one.unpack();
      claimed.push_back(std::move(one.job));
    }
    return claimed;
  });
}

}  // namespace millrace
