#include "actors/jobs/waiting_claim.hpp"

#include "engine/require_option.hpp"
#include "jobs/leases.hpp"

namespace millrace {
namespace {

using grants = std::vector<jobs::grant>;

// Claims at once, and again whenever it is woken, until it has a job or its time is up.
class waiting_claim final : public claimer, public std::enable_shared_from_this<waiting_claim> {
public:
  waiting_claim(job_hub& hub, claim_options request, promise<grants> answer)
      : hub_{hub},
        store_{hub.services()},
        pass_{store_.calls.enter_async()},
        request_{std::move(request)},
        answer_{std::move(answer)} {}

  void start() {
    const auto give_up = [weak = weak_from_this()] {
      if (const auto self = weak.lock()) self->request_stop();
    };
    if (store_.writes.in_transaction()) {
      attempt now{shared_from_this()};
      return store_.writes.join(now);
    }
    hub_.add(request_.kinds, shared_from_this());
    if (request_.wait.count() > 0)
      deadline_.emplace(store_.group, give_up).start_within(request_.wait);
    on_stop_.emplace(request_.stop, give_up);
    store_.writes.post(std::make_unique<attempt>(shared_from_this()));
  }

  bool claims_once() const override { return true; }

  void wake() override {
    const std::lock_guard lock{mutex_};
    woken_ = true;
    if (!std::exchange(busy_, true))
      store_.writes.post(std::make_unique<attempt>(shared_from_this()));
  }

  void request_stop() override {
    std::unique_lock lock{mutex_};
    giving_up_ = true;
    if (std::exchange(busy_, true)) return;
    lock.unlock();
    answer({}, nullptr);
  }

private:
  class attempt final : public write_request {
  public:
    explicit attempt(std::shared_ptr<waiting_claim> by) : claim_{std::move(by)} {}

    void run(writer& out) override {
      wait_->extend_leases(out);
      out.atomically([&] {
        claim_->store_.editor.edit([&](auto& queue) { granted_ = claim_->take(queue); });
      });
    }
    void succeed(log_position) noexcept override { claim_->took(std::move(granted_)); }
    void fail(std::exception_ptr failure) noexcept override { claim_->answer({}, failure); }

  private:
    std::shared_ptr<waiting_claim> claim_;
    std::shared_ptr<lease_wait> wait_ = claim_->store_.writes.begin_lease_wait();
    grants granted_;
  };

  // From a random kind on, so that a busy one cannot starve the rest.
  grants take(jobs::job_table& queue) {
    {
      const std::lock_guard lock{mutex_};
      woken_ = false;
    }
    grants all;
    const auto& names = request_.kinds;
    const auto first = queue.random() % names.size();
    for (std::size_t i = 0; i < names.size(); ++i) {
      auto* kind = queue.find_kind(names[(first + i) % names.size()]);
      if (kind == nullptr) continue;
      std::ranges::move(jobs::claim(queue, *kind, request_.max - all.size(), nullptr),
                        std::back_inserter(all));
      if (const auto next = jobs::next_chance(queue.db(), *kind, queue.now()); next > queue.now())
        hub_.expect(*next);
    }
    return all;
  }

  void took(grants granted) {
    std::unique_lock lock{mutex_};
    if (!granted.empty() || giving_up_) {
      lock.unlock();
      return answer(std::move(granted), nullptr);
    }
    busy_ = woken_;
    if (busy_) store_.writes.post(std::make_unique<attempt>(shared_from_this()));
  }

  void answer(grants granted, std::exception_ptr failure) {
    hub_.remove(*this);
    answer_->value = std::move(granted);
    answer_->finish(std::move(failure));
    pass_ = nullptr;
  }

  job_hub& hub_;
  const job_services& store_;
  std::optional<timer> deadline_;
  call_tracker::guard pass_;
  claim_options request_;
  promise<grants> answer_;
  std::optional<std::stop_callback<std::function<void()>>> on_stop_;

  std::mutex mutex_;
  bool busy_ = true;  // A write is in flight, or it has answered.
  bool woken_ = false;
  bool giving_up_ = request_.wait.count() == 0 || store_.writes.in_transaction();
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
