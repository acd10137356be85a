#pragma once

#include "actors/store_parts.hpp"

// The one way from a public call to the owner, for the blocking and the asynchronous API alike.
namespace millrace {

enum class call_mode { async, blocking };

/// A public call's write, which keeps the store open until the caller has its answer.
template <class T>
class caller_request : public write_request {
public:
  void fail(std::exception_ptr failure) noexcept final { answer->finish(std::move(failure)); }

  // `start_write` sets these.
  call_tracker::guard call;
  promise<T> answer;
};

/// A transaction of operations.
template <class T>
class operations_request final : public caller_request<T> {
public:
  using results = std::vector<write_result>;
  using answer_maker = T (*)(results&, log_position);

  operations_request(job_editor& editor, std::vector<prepared_write> writes, answer_maker make)
      : editor_{editor}, writes_{std::move(writes)}, make_{make}, bytes_{bytes_of(writes_)} {}

  void run(writer& out) override {
    if (writes_.size() > 1) return out.atomically([&] { run_alone(out); });
    run_alone(out);  // One write is one statement, which SQLite undoes by itself.
  }

  void run_alone(writer& /*out*/) override {
    results_.reserve(writes_.size());
    for (const auto& write : writes_) results_.push_back(editor_.apply(write));
  }

  void succeed(log_position position) noexcept override {
    this->answer->settle([&] { return make_(results_, position); });
  }
  bool is_large() const override { return writes_.size() >= 256; }
  std::size_t bytes() const override { return bytes_; }

private:
  job_editor& editor_;
  std::vector<prepared_write> writes_;
  results results_;
  answer_maker make_;
  std::size_t bytes_;
};

/// How a request takes its place in the write queue.
struct queueing {
  std::size_t bytes = 0;  ///< As `write_request::bytes`.
  std::string caller;     ///< As `write_request::caller`.
  bool alone = false;     ///< Whether it needs a commit to itself, however small it is.
};

/// A transaction that the library's own code carries out, in a savepoint.
template <class T>
class action_request final : public caller_request<T> {
public:
  explicit action_request(std::function<T(writer&)> action, queueing place = {})
      : action_{std::move(action)}, place_{std::move(place)} {}

  void run(writer& out) override {
    out.atomically([&] { result_.emplace(action_(out)); });
  }

  void succeed(log_position /*position*/) noexcept override {
    this->answer->settle([&] { return *std::move(result_); });
  }
  bool is_large() const override { return place_.alone || place_.bytes >= large_request_bytes; }
  std::size_t bytes() const override { return place_.bytes; }
  std::string_view caller() const override { return place_.caller; }

private:
  std::function<T(writer&)> action_;
  queueing place_;
  std::optional<T> result_;
};

/// Runs the request in this thread's transaction, or else hands it to the owner.
inline void send_write(owner& writes, call_mode mode, std::unique_ptr<write_request> request) {
  if (writes.in_transaction())
    writes.join(*request);
  else if (mode == call_mode::blocking)
    writes.submit_blocking(std::move(request));
  else
    writes.submit(std::move(request));
}

/// Calls `prepare` on this thread for a `caller_request<T>`, and sends that on its way.
template <class T, class Prepare>
future<T> start_write(store_parts& store, call_mode mode, const Prepare& prepare) {
  const auto answer = store.continuations->make_promise<T>();
  const bool blocks = mode == call_mode::blocking;
  std::unique_ptr<caller_request<T>> request;
  try {
    if (blocks && !store.writes.in_transaction()) store.calls.require_may_block();
    auto call = blocks ? store.calls.enter() : store.calls.enter_async();
    const auto validating = store.calls.run_user_code();
    request = prepare();
    request->call = std::move(call);
    request->answer = answer;
  } catch (...) {
    answer->finish(std::current_exception());
    return future<T>{answer};
  }
  send_write(store.writes, mode, std::move(request));
  return future<T>{answer};
}

/// As `start_write`, where `prepare` gives one `prepared_write`.
template <class T, class Prepare>
future<T> start_operation(store_parts& store, call_mode mode, const Prepare& prepare,
                          typename operations_request<T>::answer_maker make) {
  return start_write<T>(store, mode, [&] {
    std::vector<prepared_write> writes;
    writes.emplace_back(prepare());
    return std::make_unique<operations_request<T>>(store.job_writes, std::move(writes), make);
  });
}

inline json::value first_value(std::vector<write_result>& results, log_position /*position*/) {
  return std::move(results.front().value);
}

}  // namespace millrace
