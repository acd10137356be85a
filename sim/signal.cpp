#include "sim/signal.hpp"

namespace millrace::sim {

class signal_registry::endpoint final : public shared_signal {
public:
  endpoint(actor_host& host, counters& shared) : host_{host}, shared_{shared} {}

  void raise(bool changed_jobs) override {
    for (auto* counted : {&shared_, &heard_}) {
      ++counted->commits;
      if (changed_jobs) ++counted->job_changes;
    }
  }

  file_news wait() override {
    std::unique_lock lock{mutex_};
    host_.wait(lock, unused_, [&] { return interrupted_ || shared_.commits != heard_.commits; });
    if (interrupted_) return {};
    const auto before = std::exchange(heard_, shared_);
    return {.committed = true, .changed_jobs = before.job_changes != heard_.job_changes};
  }

  void interrupt() override { interrupted_ = true; }

private:
  actor_host& host_;
  counters& shared_;
  counters heard_;
  bool interrupted_ = false;
  std::mutex mutex_;
  std::condition_variable unused_;  // A simulation tests the condition of each wait by itself.
};

std::unique_ptr<shared_signal> signal_registry::open(actor_host& host,
                                                     const std::string& database) {
  return std::make_unique<endpoint>(host, by_database_[database]);
}

}  // namespace millrace::sim
