#pragma once

#include <csignal>
#include <stop_token>
#include <thread>

#include <pthread.h>

namespace millrace::app {

/// Turns SIGTERM and SIGINT into a request to stop. Make it before any thread, so before the store.
class stop_signal {
public:
  stop_signal() {
    sigemptyset(&signals_);
    for (const int number : {SIGTERM, SIGINT}) sigaddset(&signals_, number);
    pthread_sigmask(SIG_BLOCK, &signals_, nullptr);
    listener_ = std::thread{[this] {
      int number = 0;
      sigwait(&signals_, &number);
      source_.request_stop();
    }};
  }
  stop_signal(const stop_signal&) = delete;
  stop_signal& operator=(const stop_signal&) = delete;
  ~stop_signal() {
    pthread_kill(listener_.native_handle(), SIGINT);
    listener_.join();
  }

  std::stop_token token() const { return source_.get_token(); }

private:
  sigset_t signals_{};
  std::stop_source source_;
  std::thread listener_;
};

}  // namespace millrace::app
