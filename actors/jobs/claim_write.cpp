#include "actors/jobs/claim_write.hpp"

namespace millrace {
namespace {

class claim_write final : public write_request {
public:
  claim_write(std::shared_ptr<const claim_call> call, std::function<void(claim_result)> ended)
      : call_{std::move(call)}, services_{call_->hub.services()}, ended_{std::move(ended)} {}

  void run(writer& out) override {
    wait_->extend_leases(out);
    out.atomically(
        [&] { services_.editor.edit([&](jobs::job_table& queue) { granted_ = take(queue); }); });
  }

  void succeed(log_position) noexcept override { ended_({.granted = std::move(granted_)}); }
  void fail(std::exception_ptr failure) noexcept override { ended_({.failure = failure}); }

private:
  // Starts from a random kind, so that a busy one cannot starve the rest.
  std::vector<jobs::grant> take(jobs::job_table& queue) const {
    std::vector<jobs::grant> all;
    const auto& names = call_->request.kinds;
    const auto first = queue.random() % names.size();
    for (std::size_t i = 0; i < names.size(); ++i) {
      auto* kind = queue.find_kind(names[(first + i) % names.size()]);
      if (kind == nullptr) continue;
      std::ranges::move(jobs::claim(queue, *kind, call_->request.max - all.size(), nullptr),
                        std::back_inserter(all));
      if (const auto next = jobs::next_chance(queue.db(), *kind, queue.now()); next > queue.now())
        call_->hub.scan_by(*next);
    }
    return all;
  }

  std::shared_ptr<const claim_call> call_;
  const job_services& services_;
  std::function<void(claim_result)> ended_;
  std::shared_ptr<lease_wait> wait_ = services_.writes.begin_lease_wait();
  std::vector<jobs::grant> granted_;
};

}  // namespace

void claim_call::finish(claim_result result) {
  answer->value = std::move(result.granted);
  answer->finish(std::move(result.failure));
  in_progress = nullptr;
}

std::unique_ptr<write_request> make_claim_write(std::shared_ptr<const claim_call> call,
                                                std::function<void(claim_result)> ended) {
  return std::make_unique<claim_write>(std::move(call), std::move(ended));
}

}  // namespace millrace
