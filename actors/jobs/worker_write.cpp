#include "actors/jobs/worker_write.hpp"

#include <spdlog/logger.h>

#include "actors/jobs/worker.hpp"
#include "engine/storage/write_error.hpp"

namespace millrace {
namespace {

bool is_superseded(const std::exception_ptr& failure) {
  try {
    std::rethrow_exception(failure);
  } catch (const error& coded) {
    return coded.code() == errc::superseded;
  } catch (...) {
    return false;
  }
}

class worker_write final : public write_request {
public:
  worker_write(std::shared_ptr<worker> by, bool is_migrated)
      : worker_{std::move(by)}, services_{worker_->services()}, is_migrated_{is_migrated} {}

  bool ignores_migration() const override { return is_migrated_; }

  void run(writer& out) override {
    wait_->extend_leases(out);
    batch_ = worker_->take_batch();
    out.atomically([&] {
      std::vector<std::pair<job_lease, jobs::outcome>> refused;
      for (const auto& one : batch_.ended)
        if (auto instead = complete_with_writes(out, *one))
          refused.emplace_back(one->lease(), *std::move(instead));
      services_.editor.edit([&](jobs::job_table& queue) {
        for (const auto& [lease, instead] : refused) jobs::settle(queue, lease, instead);
        jobs::apply_batch(queue, queue.kind(worker_->kind()), batch_, worker_->hub().quarantine());
      });
    });
  }

  void succeed(log_position) noexcept override {
    if (superseded_) {
      services_.group.logger().error("the worker for {} has stopped: {}", worker_->kind(),
                                     superseded_->what());
      worker_->request_stop();
    }
    worker_->committed(batch_);
  }

  void fail(std::exception_ptr failure) noexcept override {
    const bool meets_migration = !is_migrated_ && is_superseded(failure);
    services_.group.logger().warn("the worker for {} {}: {}", worker_->kind(),
                                  meets_migration ? "has stopped" : "is held up",
                                  message_of(failure));
    auto cause = wait_->end() ? jobs::write_failure::stalled : jobs::write_failure::other;
    if (meets_migration) {
      cause = jobs::write_failure::migrated;
      worker_->request_stop();
    }
    worker_->write_failed(batch_, cause);
  }

private:
  // Completes an attempt that has staged writes. If they are refused, returns its outcome instead.
  std::optional<jobs::outcome> complete_with_writes(writer& out, const jobs::attempt& one) {
    if (one.writes.empty()) return std::nullopt;
    if (is_migrated_) return jobs::handed_back;
    try {
      out.atomically([&] { services_.editor.end_attempt(one.lease(), one.end, one.writes); });
      return std::nullopt;
    } catch (const error& failure) {
      out.require_open(std::current_exception());
      if (blames_write(failure)) return jobs::outcome{jobs::outcome::failed, failure.what()};
      if (failure.code() != errc::superseded) throw;  // The whole batch is tried again.
      // No job's writes can succeed here any more, so they are left to up-to-date workers.
      batch_.max_claims = 0;
      superseded_ = failure;
      return jobs::handed_back;
    } catch (...) {
      out.require_open(std::current_exception());
      return jobs::outcome{jobs::outcome::failed, message_of(std::current_exception())};
    }
  }

  std::shared_ptr<worker> worker_;
  const job_services& services_;
  bool is_migrated_;
  std::shared_ptr<lease_wait> wait_ = services_.writes.begin_lease_wait();
  jobs::worker_batch batch_;
  std::optional<error> superseded_;
};

}  // namespace

std::unique_ptr<write_request> make_worker_write(std::shared_ptr<worker> by, bool is_migrated) {
  return std::make_unique<worker_write>(std::move(by), is_migrated);
}

}  // namespace millrace
