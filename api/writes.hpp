#pragma once

#include "api/runtime.hpp"

// The one way from a public call to the owner, for both faces of the API.
namespace millrace {

enum class call_mode { async, blocking };

/// How a transaction takes its place in the write queue.
struct queueing {
  std::string caller;  ///< As `write_request::caller`.
  bool alone = false;  ///< Whether it needs a commit to itself.
};

/// A caller's transaction, and the promise of its answer.
template <class T>
class caller_write final : public write_request {
public:
  using results = std::vector<write_result>;
  using answer_maker = T (*)(results&, log_position);

  caller_write(call_counter::guard pass, std::vector<row_write> writes, promise<T> answer,
               answer_maker make, queueing place = {})
      : pass_{std::move(pass)},
        writes_{std::move(writes)},
        answer_{std::move(answer)},
        make_{make},
        place_{std::move(place)} {
    for (const auto& write : writes_) bytes_ += sizeof(write) + write.bytes;
  }

  void run(writer& out) override {
    if (writes_.size() > 1) return out.atomically([&] { run_alone(out); });
    run_alone(out);  // One write is one statement, which SQLite undoes by itself.
  }

  // One write of `instead` can stand for many.
  bool is_large() const override {
    return place_.alone || writes_.size() >= 256 ||
           (bytes_ >= large_request_bytes && writes_.front().instead);
  }

  void run_alone(writer& out) override {
    results_.reserve(writes_.size());
    for (const auto& write : writes_) results_.push_back(out.apply(write));
  }

  void succeed(log_position position) noexcept override {
    answer_->settle([&] { return make_(results_, position); });
  }
  void fail(std::exception_ptr failure) noexcept override { answer_->finish(std::move(failure)); }
  std::size_t bytes() const override { return bytes_; }
  std::string_view caller() const override { return place_.caller; }

private:
  call_counter::guard pass_;
  std::vector<row_write> writes_;
  results results_;
  promise<T> answer_;
  answer_maker make_;
  queueing place_;
  std::size_t bytes_ = 0;
};

/// Runs the request in this thread's transaction, or else hands it to the owner.
inline void send_write(runtime& store, call_mode mode, std::unique_ptr<write_request> request) {
  if (store.in_transaction())
    store.writes().join(*request);
  else if (mode == call_mode::blocking)
    store.writes().submit_blocking(std::move(request));
  else
    store.writes().submit(std::move(request));
}

/// Calls `prepare` on this thread for the transaction's writes, and sends them on their way.
template <class T, class Prepare>
future<T> start_write(runtime& store, call_mode mode, const Prepare& prepare,
                      typename caller_write<T>::answer_maker make, queueing place = {}) {
  const auto answer = store.make_promise<T>();
  std::unique_ptr<write_request> request;
  try {
    if (mode == call_mode::blocking && !store.in_transaction()) store.require_may_block();
    auto pass = mode == call_mode::blocking ? store.enter() : store.enter_async();
    const auto inside = store.calling_out();
    request = std::make_unique<caller_write<T>>(std::move(pass), prepare(), answer, make,
                                                std::move(place));
  } catch (...) {
    answer->finish(std::current_exception());
    return future<T>{answer};
  }
  send_write(store, mode, std::move(request));
  return future<T>{answer};
}

}  // namespace millrace
